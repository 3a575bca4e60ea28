#pragma once

// A device whose results are the reference's, and whose variants take made-up times or misbehave as a test asks.

#include <algorithm>
#include <csignal>
#include <limits>
#include <map>
#include <set>

#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "graph/instruments.h"

namespace ridge::test {

enum class Fault {
  None,
  Wrong,
  NotFinite,
  WritesNothing,
  RaisesSignal,
  LosesDevice,
  KillsCompiler,
  IsRefused,
  RoundsAKeyTheOtherWay
};

struct FakeVariant {
  VariantInfo info;
  std::string kernel;
  double fixed_ms = 0;  // for the weights that one row reads
  double ms_per_row = 0;
  Fault fault = Fault::None;
  uint32_t faulty_rows = 0;     // the one batch size at which it shows, or 0 for all
  uint32_t faulty_columns = 0;  // likewise, of a wrong result
  uint32_t slow_columns = 0;    // a projection to so many takes `slowdown` times as long
  uint32_t faulty_depth = 0;    // the fault shows only in batches that start at least so deep
  uint32_t slow_rows = 0;       // a batch of this size takes `slowdown` times as long
  double slowdown = 25;
  int signal = 9;  // of RaisesSignal and KillsCompiler: SIGKILL, which Windows does not name
};

class FakeGpu final : public Backend, public Instruments {
 public:
  // Every op that is tuned has these.
  std::vector<FakeVariant> table{{{"vector"}, "matvec", 1, 1},
                                 {{"vector_b"}, "matvec", 1.5, 1.2},
                                 {{"tiles"}, "tiles", 6, 0.1},
                                 {{"tiles_b"}, "tiles", 7, 0.12},
                                 {{"plain"}, "plain", 8, 0.5}};
  std::string backend = "fake";
  std::string driver = "Fake 1.0";
  std::string kernels = "build";
  DeviceKind kind = DeviceKind::SoftwareGpu;
  std::vector<DeviceOption> device_options;
  std::function<void(const CompileRequest&)> on_compile = [](const CompileRequest&) {};
  double speed = 1;
  uint32_t most_rows = UINT32_MAX;
  double offloaded = 0;
  double copy_wait = 0;         // of each run, as a share of its kernels' time
  std::set<std::string> tried;  // variants that have run

  FakeVariant& variant(const std::string& name) {
    return *std::ranges::find(table, name, [](const FakeVariant& each) { return each.info.name; });
  }

  DeviceInfo device() const override { return {"Fake GPU", driver, kind, uint64_t{1} << 40}; }
  DeviceDetails details() const override {
    return {
        .backend = backend, .hardware = "Fake GPU", .driver = driver, .kernels = kernels, .options = device_options};
  }
  Instruments* instruments() override { return this; }

  std::vector<VariantInfo> variants(const Op& /*op*/) const override {
    std::vector<VariantInfo> infos(table.size());
    std::ranges::transform(table, infos.begin(), &FakeVariant::info);
    return infos;
  }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    MemoryNeed need = reference_->memory_need(plan, options);
    need.within_limits = options.capacity.rows <= most_rows;
    return need;
  }
  uint64_t memory_wanted(const Plan& plan, const LoadOptions& options) const override {
    return memory_need(plan, options).total();
  }

  double offloaded_share(const Plan& /*plan*/, const LoadOptions& /*options*/) const override { return offloaded; }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::move(load_candidates(plan, {&options, 1})[0]);
  }

  std::vector<std::unique_ptr<Program>> load_candidates(const Plan& plan,
                                                        std::span<const LoadOptions> options) override {
    const std::shared_ptr<Program> shared = reference_->load(plan, options[0]);
    std::vector<std::unique_ptr<Program>> programs;
    for (const LoadOptions& each : options)
      programs.push_back(std::make_unique<FakeProgram>(*this, plan, forced(each), shared));
    return programs;
  }

  std::vector<std::string> compile(std::span<const CompileRequest> requests, const Progress& progress) override {
    std::vector<std::string> errors;
    for (const CompileRequest& request : requests) {
      on_compile(request);
      if (forced(request.options).fault == Fault::KillsCompiler) std::raise(forced(request.options).signal);
      errors.emplace_back(forced(request.options).fault == Fault::IsRefused ? "no registers" : "");
    }
    progress(1);
    return errors;
  }

  VariantNames variants_used(const CompileRequest& /*request*/) const override { return {}; }

  std::vector<CompiledKernel> audit(std::span<const CompileRequest> /*requests*/,
                                    const Progress& /*progress*/) override {
    return {};
  }

  DeviceTime clock(const std::function<void()>& work) override {
    const double before = seconds_;
    work();
    return {seconds_ - before, copy_wait * (seconds_ - before)};
  }

  Probe probe(ProbeKind probed) override {
    return {1000, [probed] { return probed == ProbeKind::TimedDispatches ? 0.003 : 0.002; }};
  }

 private:
  const FakeVariant& forced(const LoadOptions& options) {
    return options.forced_variants.empty() ? table[0] : variant(options.forced_variants.begin()->second);
  }

  struct FakeProgram final : BlockingProgram {
    FakeProgram(FakeGpu& device, const Plan& ops, FakeVariant fake, std::shared_ptr<Program> program)
        : gpu(device), plan(ops), variant(std::move(fake)), inner(std::move(program)) {}

    std::vector<Candidates> execute(const Batch& batch) override {
      const auto rows = static_cast<uint32_t>(batch.tokens.size());
      const bool deep = variant.faulty_depth == 0 || batch.spans[0].position >= variant.faulty_depth;
      const Fault fault =
          deep && (variant.faulty_rows == 0 || variant.faulty_rows == rows) ? variant.fault : Fault::None;
      run_timed(batch);
      if (fault == Fault::RaisesSignal) std::raise(variant.signal);
      if (fault == Fault::LosesDevice) throw Error("the GPU stopped responding");
      if (fault == Fault::WritesNothing) return {};
      std::vector<Candidates> picked = inner->run(batch);
      if (fault == Fault::Wrong || (fault == Fault::RoundsAKeyTheOtherWay && has_its_first_key())) spoil(batch, 1.2F);
      if (fault == Fault::NotFinite) spoil(batch, std::numeric_limits<float>::quiet_NaN());
      return picked;
    }

    bool has_its_first_key() {
      const Slice keys = std::get<Attention>(plan.ops[0]).key;
      std::vector<float> key(keys.width);
      read(keys, 0, key);
      if (first_key.empty()) first_key = key;
      return key == first_key;
    }

    // Scales the last row of each result.
    void spoil(const Batch& batch, float factor) {
      for (const Op& op : plan.ops) {
        std::visit(
            [&](const auto& specific) {
              if constexpr (requires { specific.output; }) {
                const bool head = plan.buffers[specific.output.buffer].rows == Rows::Outputs;
                const size_t rows = head ? batch.outputs.size() : batch.tokens.size();
                if (rows == 0 || (variant.faulty_columns != 0 && variant.faulty_columns != specific.output.width))
                  return;
                std::vector<float> row(specific.output.width);
                read(specific.output, rows - 1, row);
                for (float& value : row) value *= factor;
                write(specific.output, rows - 1, row);
              }
            },
            op);
      }
    }

    // Each op's time carries the 1 us that the probes say a timestamp costs.
    std::vector<KernelTime> run_timed(const Batch& batch) override {
      gpu.tried.insert(variant.info.name);
      std::vector<KernelTime> times;
      for (uint32_t op = 0; op < (batch.outputs.empty() ? plan.trunk() : plan.ops).size(); ++op) {
        const auto* project = std::get_if<Project>(&plan.ops[op]);
        const size_t rows = batch.tokens.size();
        const bool is_slow =
            rows == variant.slow_rows || (project != nullptr && project->output.width == variant.slow_columns);
        const double cliff = is_slow ? variant.slowdown : 1;
        const Op& each = plan.ops[op];
        const double weights =
            std::holds_alternative<Mixture>(each) ? weight_work(each, rows).bytes / weight_work(each, 1).bytes : 1;
        const double seconds = 1e-3 * cliff * (variant.fixed_ms * weights + variant.ms_per_row * rows) / gpu.speed;
        times.push_back({op, variant.info.name, variant.kernel, seconds + 1e-6});
        gpu.seconds_ += seconds;
      }
      return times;
    }

    void read(Slice slice, uint32_t row, std::span<float> values) override { inner->read(slice, row, values); }
    void write(Slice slice, uint32_t row, std::span<const float> values) override { inner->write(slice, row, values); }
    void copy_slot(uint32_t from, uint32_t to) override { inner->copy_slot(from, to); }
    void copy_page(uint32_t from, uint32_t to) override { inner->copy_page(from, to); }
    size_t state_bytes(StatePart part) const override { return inner->state_bytes(part); }
    void read_state(StatePart part, uint32_t index, std::byte* bytes) override {
      inner->read_state(part, index, bytes);
    }
    void write_state(StatePart part, uint32_t index, const std::byte* bytes) override {
      inner->write_state(part, index, bytes);
    }
    void poison() override { inner->poison(); }

    FakeGpu& gpu;
    const Plan& plan;
    FakeVariant variant;
    std::shared_ptr<Program> inner;
    std::vector<float> first_key;
  };

  std::unique_ptr<Backend> reference_ = make_reference_backend();
  double seconds_ = 0;
};

}  // namespace ridge::test
