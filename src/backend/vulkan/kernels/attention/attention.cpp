#include "backend/vulkan/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::vulkan {
namespace {

constexpr uint32_t kKeysPerStep = 32;
constexpr uint32_t kLargestHead = 256;
constexpr uint32_t kMostTileRows = 128;

// With fewer tiles of queries than this, the keys are split between workgroups.
constexpr uint32_t kWantedWorkgroups = 256;

struct AttentionVariant : Variant {
  bool matrix;
  uint32_t rows;   // of queries in a workgroup
  uint32_t parts;  // subgroups that share those rows, each taking a part of the head
  uint32_t threads = 0;
};

uint32_t padded_head(const Attention& op) { return round_up(op.head_size, 64); }

std::vector<AttentionVariant> fitting_variants(const Attention& op, const Features& features) {
  // Rows are for 16x16 instructions.
  std::vector<AttentionVariant> table{{{{"flash_128x1"}}, true, 128, 1}, {{{"flash_64x1"}}, true, 64, 1},
                                      {{{"flash_64x2"}}, true, 64, 2},   {{{"flash_32x2"}}, true, 32, 2},
                                      {{{"flash_16x4"}}, true, 16, 4},   {{{"plain_16"}}, false, 16, 1}};
  std::vector<AttentionVariant> offered;
  for (AttentionVariant& variant : table) {
    if (variant.matrix && !features.f16_matrix) continue;
    variant.threads = variant.matrix ? variant.rows / 16 * variant.parts * features.subgroup : variant.rows * 8;
    if (variant.matrix) variant.rows = variant.rows * features.f16_matrix.size / 16;
    const uint32_t row_lanes = variant.threads / variant.rows;
    const uint32_t shared_bytes = padded_head(op) * 80 + variant.rows * (variant.parts * 144 + 84);
    if (row_lanes >= 1 && row_lanes <= 8 && variant.threads <= 256 && shared_bytes <= features.shared_bytes) {
      offered.push_back(std::move(variant));
    }
  }
  return offered;
}

std::vector<AttentionVariant> offered_variants(const Attention& op, const Features& features) {
  return for_each_subgroup_size(features, [&](const Features& sized) { return fitting_variants(op, sized); });
}

// A token has a row of queries for each head of a group.
std::vector<Preference> default_variants(uint32_t group) {
  return {{std::max(32 / group, 1U), {"flash_32x2", "flash_16x4", "plain_16"}},
          {UINT32_MAX, {"flash_64x1", "flash_64x2", "flash_32x2", "plain_16"}}};
}

std::vector<float> joined_constants(const Attention& op) {
  std::vector<float> constants(2 * kLargestHead);
  if (op.query_norm) std::ranges::copy(op.query_norm->weight, constants.begin());
  if (op.key_norm) std::ranges::copy(op.key_norm->weight, constants.begin() + kLargestHead);
  constants.insert(constants.end(), op.rope.frequencies.begin(), op.rope.frequencies.end());
  return constants;
}

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Attention& op, Context& context);

  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  Dispatch input(const BatchShape& shape) const;

  const Attention& op_;
  const Context& context_;
  uint32_t group_;
  uint32_t query_rows_;
  Words layout_;
  VariantsByWidth<AttentionVariant> variants_;
  BufferId constants_;
  BufferId keys_;
  BufferId values_;
  BufferId queries_;
  BufferId partials_;
  BufferId statistics_;
};

AttentionKernel::AttentionKernel(const Attention& op, Context& context)
    : op_(op),
      context_(context),
      group_(op.heads / op.kv_heads),
      query_rows_(context.options.capacity.rows * group_ + kMostTileRows),
      layout_{op.head_size, group_, op.kv_heads},
      variants_(context.choose(op, offered_variants(op, context.features), default_variants(group_))) {
  const Capacity& capacity = context.options.capacity;
  const uint64_t head_bytes = padded_head(op) * sizeof(uint16_t);
  const uint64_t cache_bytes = uint64_t{capacity.pages} * op.kv_heads * kPageTokens * head_bytes;
  // Ragged spans can leave as many tiles unused as they fill.
  const uint32_t tile_rows = std::ranges::max(variants_.all(), {}, &AttentionVariant::rows).rows;
  const uint64_t unsplit = uint64_t{op.kv_heads} * (capacity.rows * group_ + capacity.spans * kMostTileRows);
  const uint64_t results = std::max<uint64_t>(unsplit, uint64_t{2} * kWantedWorkgroups * std::max(tile_rows, 16U));
  Resources& resources = context.resources;
  constants_ = resources.add_constants(joined_constants(op));
  keys_ = resources.add({Content::Pages, cache_bytes});
  values_ = resources.add({Content::Pages, cache_bytes});
  partials_ = resources.scratch(0, results * padded_head(op) * sizeof(float));
  statistics_ = resources.scratch(1, results * 2 * sizeof(float));
  queries_ = resources.scratch(2, uint64_t{op.kv_heads} * query_rows_ * head_bytes);
}

Dispatch AttentionKernel::input(const BatchShape& shape) const {
  const BatchBuffers& batch = context_.batch;
  const Words rope{static_cast<uint32_t>(op_.rope.frequencies.size()), op_.rope.pairing == RopePairing::Adjacent};
  const auto epsilon = [](const std::optional<Norm>& norm) { return float_word(norm ? norm->epsilon : 0); };
  return {
      .pipeline = {"attention_input", 64, layout_ + Words{op_.query_norm.has_value(), op_.key_norm.has_value()} + rope},
      .bindings = {reads(batch.spans), reads(batch.rows), reads(batch.pages), reads(constants_),
                   reads(context_.buffer(op_.query)), reads(context_.buffer(op_.key)),
                   reads(context_.buffer(op_.value)), writes(queries_), writes(keys_), writes(values_)},
      .arguments = context_.view(op_.query) + context_.view(op_.key) + context_.view(op_.value) +
                   Words{op_.head_size * (op_.gated ? 2 : 1), query_rows_, batch.table_pages, epsilon(op_.query_norm),
                         epsilon(op_.key_norm), float_word(op_.rope.magnitude)},
      .groups = {op_.heads + op_.kv_heads, shape.rows, 1}};
}

void AttentionKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const Features& features = context_.features;
  const BatchBuffers& batch = context_.batch;
  const AttentionVariant& variant = variants_.at(shape.longest_span);
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const uint32_t splits =
      std::clamp(kWantedWorkgroups / (tiles * shape.spans * op_.kv_heads), 1U, shape.depth / kKeysPerStep);

  dispatches.push_back(input(shape));
  dispatches.back().variant = variant.info.name;
  if (shape.only_appends) return;
  dispatches.push_back(
      {.pipeline = {variant.matrix ? "flash_matrix" : "flash_plain", variant.threads,
                    layout_ + Words{variant.rows, variant.parts, features.f16_matrix.size}, variant.subgroup},
       .bindings = {reads(batch.spans), reads(batch.pages), reads(queries_), reads(keys_), reads(values_),
                    writes(partials_), writes(statistics_)},
       .arguments = {query_rows_, batch.table_pages, splits},
       .groups = {op_.kv_heads * splits, tiles, shape.spans},
       .operations = 4.0 * shape.rows * shape.depth * op_.heads * op_.head_size,
       .variant = variant.info.name});
  dispatches.push_back(
      {.pipeline = {"attention_output", splits >= 8 ? 512U : 64U, layout_ + Words{variant.rows, op_.gated}},
       .bindings = {reads(batch.spans), reads(batch.rows), reads(partials_), reads(statistics_),
                    reads(context_.buffer(op_.query)), writes(context_.buffer(op_.output))},
       .arguments = context_.view(op_.query) + context_.view(op_.output) + Words{splits},
       .groups = {op_.heads, shape.rows, 1},
       .variant = variant.info.name});
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Attention& op, Context& context) {
  return std::make_unique<AttentionKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Attention& op, const Features& features) {
  return infos_of(offered_variants(op, features));
}

}  // namespace ridge::vulkan
