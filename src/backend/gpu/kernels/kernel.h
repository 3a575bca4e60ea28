#pragma once

// The host code of an op, which lists its buffers and turns a batch's shape into dispatches.

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "backend/gpu/batch_layout.h"
#include "backend/gpu/device_features.h"
#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/kernels/common/variant_choice.h"
#include "backend/gpu/kernels/experts/expert_store.h"
#include "backend/gpu/kernels/library.h"
#include "graph/backend.h"

namespace ridge::gpu {

// An attention op's keys and values, each in shards of whole heads.
struct KvBuffers {
  std::vector<BufferId> keys;
  std::vector<BufferId> values;
};

// What the kernels of one program share.
struct Context {
  Context(const Features& device, const Plan& model, const LoadOptions& wishes);

  const Features& features;
  const Plan& plan;
  LoadOptions options;
  Resources resources;
  BankStore banks;
  BufferId code_tables = add_code_tables(resources);
  BatchBuffers batch;
  ExpertStore experts;
  std::vector<BufferId> activations;
  std::map<const Attention*, KvBuffers> caches;                 // by owner, for ops that borrow
  std::map<std::array<uint64_t, 3>, KvBuffers> ring_copies;     // by window, shards and bytes
  std::vector<std::pair<const NgramEmbed*, BufferId>> lookups;  // whose packed rows the host writes for each batch
  std::map<std::vector<Words>, std::vector<ProjectVariant>> project_offers;  // by the banks' constants

  const KernelLibrary& library() const { return *features.kernels; }

  BufferId buffer(Slice slice) const { return activations[slice.buffer]; }
  bool in_head(Slice slice) const { return plan.buffers[slice.buffer].rows == Rows::Outputs; }
  uint32_t most_rows(Slice slice) const { return in_head(slice) ? options.capacity.outputs : options.capacity.rows; }

  params::View view(Slice slice) const { return {.offset = slice.offset, .stride = plan.buffers[slice.buffer].stride}; }

  static Slice output_of(const auto& op) { return op.output; }
  static Slice output_of(const SparseAttention& op) { return op.attention.output; }

  // For a kernel that writes `results`. It binds those again where it has nothing to round.
  params::RoundingBuffers rounding_buffers(const BatchShape& shape, BufferId results) const;

  // `op` must be one of the plan's own.
  template <class SpecificOp>
  size_t index_of(const SpecificOp& op) const {
    const auto held = [](const Op& any) { return std::get_if<SpecificOp>(&any); };
    return std::ranges::find(plan.ops, &op, held) - plan.ops.begin();
  }

  template <class SpecificOp, class Kind>
  VariantsByWidth<Kind> choose(const SpecificOp& op, const std::vector<Kind>& offered,
                               const std::vector<Preference>& defaults) const {
    return {offered,
            settle_variants(plan, index_of(op), options, infos_of(offered), defaults, most_rows(output_of(op)))};
  }
};

params::Rounding rounding_of(const BatchShape& shape);

// Values that share a scale, and so must come from neighbouring lanes.
inline constexpr uint32_t kRoundedGroup = 16;

struct RoundedInput {
  Slice slice;
  RoundedRows rows;
};

// One op of a plan. Its constructor lists the buffers that it needs.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // May ask for more memory, up to `spare`, to run faster.
  virtual void spend(uint64_t& /*spare*/) {}

  // What must run once, after the weights are uploaded.
  virtual void prepare(Dispatches& /*dispatches*/) const {}

  // An op that wants its input rounded saves a dispatch if the op before can do that.
  virtual std::optional<RoundedInput> rounded_input(const BatchShape& /*shape*/) const { return {}; }
  virtual bool can_round(const BatchShape& /*shape*/, const RoundedInput& /*wanted*/) const { return false; }

  virtual void encode(const BatchShape& shape, Dispatches& dispatches) const = 0;
};

inline constexpr std::string_view kOnlyVariant = "plain";

inline void add_dispatch(Dispatches& dispatches, Dispatch dispatch, std::string_view variant = kOnlyVariant) {
  dispatches.emplace_back(std::move(dispatch)).variant = variant;
}

// The kernel of an op whose dispatches differ between batches only in their count of rows, along y.
std::unique_ptr<Kernel> for_each_row(Dispatches steps);

// Its frequencies, and then any axes.
void append_rope(const Rope& rope, std::vector<float>& constants);

inline float epsilon_of(const std::optional<Norm>& norm) { return norm ? norm->epsilon : 0; }

std::unique_ptr<Kernel> make_kernel(const Embed& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Project& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Attention& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const DeltaNet& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Mixture& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const AddNormed& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Gather& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Pick& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Join& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const ScoreListed& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Tap& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const BlockConvolution& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const ChainLink& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Spread& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Silu& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Blend& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const NgramEmbed& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const NgramMix& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const SparseAttention& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const AddPositions& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const LayerNorm& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Activate& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const FullAttention& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Mean& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const TurnHeads& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const Clamp& op, Context& context);
std::unique_ptr<Kernel> make_kernel(const MergeRows& op, Context& context);

std::vector<VariantInfo> list_variants(const Project& op, const Features& features);
std::vector<VariantInfo> list_variants(const Attention& op, const Features& features);
std::vector<VariantInfo> list_variants(const DeltaNet& op, const Features& features);
std::vector<VariantInfo> list_variants(const Mixture& op, const Features& features);
std::vector<VariantInfo> list_variants(const SparseAttention& op, const Features& features);
std::vector<VariantInfo> list_variants(const FullAttention& op, const Features& features);

template <class SimpleOp>
std::vector<VariantInfo> list_variants(const SimpleOp& /*op*/, const Features& /*features*/) {
  return {{std::string(kOnlyVariant)}};
}

}  // namespace ridge::gpu
