#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <map>

#include "backend/cpu/mixture.h"
#include "backend/cpu/threaded_ops.h"
#include "backend/host/host_program.h"
#include "base/resources.h"

namespace ridge {
namespace cpu {
namespace {

struct Variant {
  VariantInfo info;
  const InstructionSet* kernels = nullptr;
};

// The fastest first.
std::vector<Variant> variants_of(const Op& op) {
  if (!std::holds_alternative<Project>(op) && !std::holds_alternative<Attention>(op) &&
      !std::holds_alternative<DeltaNet>(op) && !std::holds_alternative<Mixture>(op) &&
      !std::holds_alternative<Pick>(op) && !std::holds_alternative<LayerNorm>(op) &&
      !std::holds_alternative<Activate>(op) && !std::holds_alternative<FullAttention>(op)) {
    return {{{std::string(HostProgram::kPlain)}}};
  }
  const auto* project = std::get_if<Project>(&op);
  std::vector<Variant> table;
  for (const InstructionSet* kernels : usable_instruction_sets()) {
    const std::string name(kernels->name);
    if ((project != nullptr && has_quantised_part(*project)) || std::holds_alternative<Mixture>(op))
      table.push_back({{name + "-int8", Precision::Fast}, kernels});
    table.push_back({{name, Precision::Exact}, kernels});
  }
  return table;
}

Variant choose_variant(const Plan& plan, uint32_t index, const LoadOptions& options) {
  const Op& op = plan.ops[index];
  const std::vector<Variant> table = variants_of(op);
  if (const auto forced = options.forced_variants.find(op_name(op)); forced != options.forced_variants.end()) {
    const auto found = std::ranges::find_if(table, [&](const Variant& row) { return row.info.name == forced->second; });
    if (found != table.end()) return *found;
  }
  // Rounding in the head goes straight into the logits, and saves little, since the head has few rows. A block's
  // errors only cost drafts.
  const bool may_round =
      options.precision != Precision::Exact && (index < plan.trunk().size() || plan.block.drafts_with(index));
  return *std::ranges::find_if(table,
                               [&](const Variant& row) { return may_round || row.info.precision == Precision::Exact; });
}

// What a program takes beyond its HostMemory.
MemoryNeed own_need(const Plan& plan, const Capacity& capacity, unsigned threads) {
  MemoryNeed need{.weights = TiledWeights::bytes(plan)};
  for (const Op& op : plan.ops) {
    if (const auto* project = std::get_if<Project>(&op)) {
      need.scratch = std::max(need.scratch, Projection::scratch_bytes(*project, capacity, threads));
    } else if (const auto* mixture = std::get_if<Mixture>(&op)) {
      need.weights += RoutedExperts::weight_bytes(*mixture);
      need.scratch = std::max(need.scratch, ExpertProducts::scratch_bytes(*mixture));
    } else if (const auto* attention = std::get_if<Attention>(&op)) {
      need.scratch = std::max(need.scratch, attention_scratch_bytes(*attention, capacity, threads));
    }
  }
  return need;
}

class CpuProgram final : public HostProgram {
 public:
  CpuProgram(const Plan& plan, const LoadOptions& options, const MemoryNeed& need, ThreadPool& pool)
      : HostProgram(plan, options.capacity), weights_(need.weights), workspace_{pool, PageBuffer(need.scratch)} {
    TiledWeights tiled(weights_.data(), pool);
    std::byte* weights = weights_.data() + TiledWeights::bytes(plan);
    for (uint32_t index = 0; index < plan.ops.size(); ++index) {
      const Op& op = plan.ops[index];
      const Variant& variant = variants_.emplace_back(choose_variant(plan, index, options));
      if (const auto* project = std::get_if<Project>(&op)) {
        projections_.try_emplace(index, *project, *variant.kernels, variant.info.precision, tiled);
      } else if (const auto* mixture = std::get_if<Mixture>(&op)) {
        mixtures_.try_emplace(index, *mixture, *variant.kernels, variant.info.precision, weights, pool);
        weights += RoutedExperts::weight_bytes(*mixture);
      } else if (const auto* delta = std::get_if<DeltaNet>(&op)) {
        delta_rules_.try_emplace(index, *delta, *variant.kernels);
      }
    }
  }

  void poison() override {
    HostProgram::poison();
    fill_with_nan(workspace_.scratch);
  }

 private:
  void project(const Project& /*op*/, const Step& step) override { projections_.at(step.op).run(step, workspace_); }

  void attend(const Attention& op, const Step& step) override {
    cpu::attend(op, step, *variants_[step.op].kernels, workspace_);
  }

  void delta_net(const DeltaNet& /*op*/, const Step& step) override {
    delta_rules_.at(step.op).run(step, workspace_.pool);
  }

  void mix_experts(const Mixture& /*op*/, const Step& step) override { mixtures_.at(step.op).run(step, workspace_); }

  void layer_norm(const LayerNorm& op, const Step& step) override {
    cpu::layer_norm(op, step, *variants_[step.op].kernels, workspace_.pool);
  }

  void activate(const Activate& op, const Step& step) override {
    cpu::activate(op, step, *variants_[step.op].kernels, workspace_.pool);
  }

  void attend_fully(const FullAttention& op, const Step& step) override {
    cpu::attend_fully(op, step, *variants_[step.op].kernels, workspace_.pool);
  }

  std::vector<Candidates> pick(const Pick& op, const Step& step) override {
    return cpu::pick(op, step, *variants_[step.op].kernels, workspace_.pool);
  }

  ThreadPool& threads() override { return workspace_.pool; }
  std::string_view variant_of(uint32_t op) const override { return variants_[op].info.name; }

  PageBuffer weights_;
  Workspace workspace_;
  // These are indexed as Plan::ops is.
  std::vector<Variant> variants_;
  std::map<uint32_t, Projection> projections_;
  std::map<uint32_t, DeltaRule> delta_rules_;
  std::map<uint32_t, RoutedExperts> mixtures_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(unsigned threads) : pool_(threads) {}

  DeviceInfo device() const override {
    const std::string threads = std::to_string(pool_.size()) + (pool_.size() == 1 ? " thread" : " threads");
    const std::string driver = std::string(usable_instruction_sets().front()->name) + ", " + threads;
    return {.name = processor_name(), .driver = driver, .free_memory = available_memory(), .state_layout = "cpu 1"};
  }

  std::vector<VariantInfo> variants(const Op& op) const override {
    std::vector<VariantInfo> infos;
    for (const Variant& variant : variants_of(op)) infos.push_back(variant.info);
    return infos;
  }

  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    const MemoryNeed own = own_need(plan, options.capacity, pool_.size());
    const MemoryNeed host = HostMemory::need(plan, options.capacity);
    return {own.weights, host.state, own.scratch + host.scratch};
  }

  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::make_unique<CpuProgram>(plan, options, own_need(plan, options.capacity, pool_.size()), pool_);
  }

 private:
  ThreadPool pool_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(unsigned threads) { return std::make_unique<cpu::CpuBackend>(threads); }

}  // namespace ridge
