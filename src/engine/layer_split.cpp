#include "engine/layer_split.h"

#include <array>
#include <utility>

namespace ridge {
namespace {

// A draft head follows them, and stays on the device.
size_t end_of_layers(const Plan& plan) { return plan.draft().empty() ? plan.trunk().size() : plan.draft().first; }

// A layer starts with the projection that feeds its attention or its delta rule.
std::vector<uint32_t> layer_starts(const Plan& plan) {
  const size_t end = end_of_layers(plan);
  std::vector<uint32_t> starts;
  for (uint32_t op = 1; op < end; ++op) {
    if (attention_of(plan.ops[op]) != nullptr || std::holds_alternative<DeltaNet>(plan.ops[op])) {
      starts.push_back(op - 1);
    }
  }
  return starts;
}

// The first place from `cut` on that parts no op from the cache that it borrows.
size_t after_borrowers(const Plan& plan, const std::vector<uint32_t>& starts, size_t cut) {
  for (size_t layer = 0; layer < starts.size(); ++layer) {
    const uint32_t op = starts[layer] + 1;
    if (op < cut || !std::holds_alternative<Attention>(plan.ops[op]) || plan.cache_owner(op) > cut) continue;
    cut = layer + 1 < starts.size() ? starts[layer + 1] : end_of_layers(plan);
  }
  return cut;
}

// What layers inherit from the ops before them: their first projection's input, and with it either the streams of which
// that is a blend, or the whole buffers that hold each layer's own input.
std::vector<Slice> inherited_slices(const Plan& plan, uint32_t first_projection) {
  const Slice input = std::get<Project>(plan.ops[first_projection]).input;
  const auto whole = [&](Slice slice) { return Slice{slice.buffer, 0, plan.buffers[slice.buffer].stride}; };
  for (const Op& op : plan.ops) {
    const auto* spread = std::get_if<Spread>(&op);
    if (spread != nullptr && spread->strengths) return {input, spread->streams, *spread->branch, *spread->strengths};
    const auto* add = std::get_if<AddNormed>(&op);
    if (add != nullptr && add->gated) return {input, whole(add->input), whole(add->base)};
  }
  return {input};
}

class JoinedProgram final : public Program {
 public:
  JoinedProgram(Backend& host, Backend& device, LayerSplit split, const LoadOptions& options)
      : split_(std::move(split)),
        host_(host.load(split_.host, options)),
        device_(device.load(split_.device, split_.device_options(options))) {}

  std::vector<Candidates> run(const Batch& batch) override {
    if (involves_layers(batch)) host_->run(without_outputs(batch));
    hand_over(batch);
    return device_->run(batch);
  }

  std::vector<Candidates> run_head(std::span<const Output> outputs) override { return device_->run_head(outputs); }

  std::vector<KernelTime> run_timed(const Batch& batch) override {
    std::vector<KernelTime> times;
    if (involves_layers(batch)) times = host_->run_timed(without_outputs(batch));
    hand_over(batch);
    for (KernelTime& time : device_->run_timed(batch)) times.emplace_back(std::move(time)).op += split_.host.ops.size();
    return times;
  }

  void read(Slice slice, uint32_t first_row, std::span<float> values) override {
    device_->read(slice, first_row, values);
  }

  void write(Slice slice, uint32_t first_row, std::span<const float> values) override {
    for (Program* program : programs()) program->write(slice, first_row, values);
  }

  void copy_slot(uint32_t from, uint32_t to) override {
    for (Program* program : programs()) program->copy_slot(from, to);
  }

  void copy_page(uint32_t from, uint32_t to) override {
    for (Program* program : programs()) program->copy_page(from, to);
  }

  size_t state_bytes(StatePart part) const override { return host_->state_bytes(part) + device_->state_bytes(part); }

  void read_state(StatePart part, uint32_t index, std::byte* bytes) override {
    for (Program* program : programs()) {
      if (program->state_bytes(part) > 0) program->read_state(part, index, bytes);
      bytes += program->state_bytes(part);
    }
  }

  void write_state(StatePart part, uint32_t index, const std::byte* bytes) override {
    for (Program* program : programs()) {
      if (program->state_bytes(part) > 0) program->write_state(part, index, bytes);
      bytes += program->state_bytes(part);
    }
  }

  std::optional<OffloadReport> offload() const override { return device_->offload(); }

  void poison() override {
    for (Program* program : programs()) program->poison();
  }

 private:
  std::array<Program*, 2> programs() const { return {host_.get(), device_.get()}; }

  static bool reads_tokens(const Batch& batch) { return batch.pass == Pass::Read || batch.pass == Pass::Verify; }
  static bool involves_layers(const Batch& batch) { return reads_tokens(batch) || batch.pass == Pass::Keep; }

  static Batch without_outputs(Batch batch) {
    batch.outputs.clear();
    return batch;
  }

  void hand_over(const Batch& batch) {
    if (!reads_tokens(batch)) return;
    for (const Slice slice : split_.crossing) {
      rows_.resize(batch.tokens.size() * slice.width);
      host_->read(slice, 0, rows_);
      device_->write(slice, 0, rows_);
    }
  }

  LayerSplit split_;
  std::unique_ptr<Program> host_;
  std::unique_ptr<Program> device_;
  std::vector<float> rows_;
};

class JoinedBackend final : public Backend {
 public:
  JoinedBackend(Backend& host, Backend& device, uint32_t device_layers)
      : host_(host), device_(device), device_layers_(device_layers) {}

  DeviceInfo device() const override { return device_.device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return device_.variants(op); }
  DeviceUsage usage() const override { return device_.usage(); }

  // Of the device's memory.
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    const LayerSplit split(plan, device_layers_);
    return device_.memory_need(split.device, split.device_options(options));
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    if (device_layers_ >= count_layers(plan)) return device_.load(plan, options);
    return std::make_unique<JoinedProgram>(host_, device_, LayerSplit(plan, device_layers_), options);
  }

 private:
  Backend& host_;
  Backend& device_;
  uint32_t device_layers_;
};

}  // namespace

uint32_t count_layers(const Plan& plan) { return layer_starts(plan).size(); }

LayerSplit::LayerSplit(const Plan& plan, uint32_t device_layers) : host{plan.buffers}, device{plan.buffers} {
  const std::vector<uint32_t> starts = layer_starts(plan);
  size_t cut = 0;
  if (device_layers < starts.size()) {
    cut = device_layers == 0 ? end_of_layers(plan) : starts[starts.size() - device_layers];
    cut = after_borrowers(plan, starts, cut);
    crossing = inherited_slices(plan, starts[0]);
  }
  host.ops.assign(plan.ops.begin(), plan.ops.begin() + cut);
  device.ops.assign(plan.ops.begin() + cut, plan.ops.end());
}

LoadOptions LayerSplit::device_options(LoadOptions options) const {
  for (auto& [op, choices] : std::exchange(options.chosen_variants, {})) {
    if (op >= host.ops.size()) options.chosen_variants[op - host.ops.size()] = std::move(choices);
  }
  return options;
}

std::unique_ptr<Backend> join_backends(Backend& host, Backend& device, uint32_t device_layers) {
  return std::make_unique<JoinedBackend>(host, device, device_layers);
}

}  // namespace ridge
