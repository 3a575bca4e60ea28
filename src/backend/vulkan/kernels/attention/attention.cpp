#include "backend/vulkan/kernels/kernel.h"
#include "base/arithmetic.h"
#include "graph/kv_modes.h"

namespace ridge::vulkan {
namespace {

constexpr uint32_t kKeysPerStep = 32;
constexpr uint32_t kLargestHead = 256;
constexpr uint32_t kMostTileRows = 128;
constexpr uint32_t kMostRowLanes = 8;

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
    if (row_lanes >= 1 && row_lanes <= kMostRowLanes && variant.threads <= 256 &&
        shared_bytes <= features.shared_bytes) {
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
  std::vector<float> constants(3 * kLargestHead);
  if (op.query_norm) std::ranges::copy(op.query_norm->weight, constants.begin());
  if (op.key_norm) std::ranges::copy(op.key_norm->weight, constants.begin() + kLargestHead);
  std::ranges::copy(rotation_factors(op.head_size), constants.begin() + 2 * kLargestHead);
  constants.insert(constants.end(), op.rope.frequencies.begin(), op.rope.frequencies.end());
  return constants;
}

// The most cache heads whose values fit one buffer; keys take no more.
uint32_t heads_in_buffer(const Attention& op, const Context& context) {
  const uint64_t head_bytes =
      uint64_t{context.options.capacity.pages} * kPageTokens * info(op.kv_mode).value_bytes(padded_head(op));
  uint32_t heads = op.kv_heads;
  while (heads > 1 && (op.kv_heads % heads != 0 || heads * head_bytes > context.features.buffer_bytes)) --heads;
  return heads;
}

// A cache that is too large for one buffer is cut into shards of whole heads, which run one after another.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const Attention& op, Context& context);

  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  bool coded() const { return op_.kv_mode != KvMode::F16; }
  Words codes() const { return {mode_.key_bits, float_word(mode_.bend)}; }
  Words view(Slice slice, uint32_t shard) const;
  Dispatch input(const BatchShape& shape, uint32_t shard) const;
  Dispatch flash(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant, uint32_t splits) const;
  Dispatch output(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant, uint32_t splits) const;

  const Attention& op_;
  const Context& context_;
  const KvModeInfo& mode_;
  uint32_t group_;
  uint32_t kv_heads_;  // of a shard
  uint32_t query_rows_;
  Words layout_;
  VariantsByWidth<AttentionVariant> variants_;
  BufferId constants_;
  std::vector<BufferId> keys_;  // by shard
  std::vector<BufferId> values_;
  BufferId queries_;
  BufferId partials_;
  BufferId statistics_;
  BufferId lane_sums_;
};

AttentionKernel::AttentionKernel(const Attention& op, Context& context)
    : op_(op),
      context_(context),
      mode_(info(op.kv_mode)),
      group_(op.heads / op.kv_heads),
      kv_heads_(heads_in_buffer(op, context)),
      query_rows_(context.options.capacity.rows * group_ + kMostTileRows),
      layout_{op.head_size, group_, kv_heads_},
      variants_(context.choose(op, offered_variants(op, context.features), default_variants(group_))) {
  const Capacity& capacity = context.options.capacity;
  const uint32_t padded = padded_head(op);
  const uint64_t cached_heads = uint64_t{capacity.pages} * kPageTokens * kv_heads_;
  // Ragged spans can leave as many tiles unused as they fill.
  const uint32_t tile_rows = std::ranges::max(variants_.all(), {}, &AttentionVariant::rows).rows;
  const uint64_t unsplit = uint64_t{kv_heads_} * (capacity.rows * group_ + capacity.spans * kMostTileRows);
  const uint64_t results = std::max<uint64_t>(unsplit, uint64_t{2} * kWantedWorkgroups * std::max(tile_rows, 16U));
  Resources& resources = context.resources;
  constants_ = resources.add_constants(joined_constants(op));
  // In this order, a saved page is the same however many shards there are.
  keys_.resize(op.kv_heads / kv_heads_);
  values_.resize(keys_.size());
  for (BufferId& keys : keys_) keys = resources.add({Content::Pages, cached_heads * mode_.key_bytes(padded)});
  for (BufferId& values : values_) values = resources.add({Content::Pages, cached_heads * mode_.value_bytes(padded)});
  partials_ = resources.scratch(0, results * padded * sizeof(float));
  statistics_ = resources.scratch(1, results * 2 * sizeof(float));
  queries_ = resources.scratch(2, uint64_t{kv_heads_} * query_rows_ * padded * sizeof(uint16_t));
  lane_sums_ = resources.scratch(3, results * kMostRowLanes * sizeof(float));
}

Words AttentionKernel::view(Slice slice, uint32_t shard) const {
  slice.offset += slice.width / keys_.size() * shard;
  return context_.view(slice);
}

Dispatch AttentionKernel::input(const BatchShape& shape, uint32_t shard) const {
  const BatchBuffers& batch = context_.batch;
  const Words rope{static_cast<uint32_t>(op_.rope.frequencies.size()), op_.rope.pairing == RopePairing::Adjacent};
  const Words rounding{float_word(mode_.reach), rotation_run(op_.head_size)};
  const auto epsilon = [](const std::optional<Norm>& norm) { return float_word(norm ? norm->epsilon : 0); };
  return {
      .pipeline = {coded() ? "attention_input_coded" : "attention_input", 64,
                   layout_ + codes() + Words{op_.query_norm.has_value(), op_.key_norm.has_value()} + rope + rounding},
      .bindings = {reads(batch.spans), reads(batch.rows), reads(batch.pages), reads(constants_),
                   reads(context_.buffer(op_.query)), reads(context_.buffer(op_.key)),
                   reads(context_.buffer(op_.value)), writes(queries_), writes(keys_[shard]), writes(values_[shard])},
      .arguments = view(op_.query, shard) + view(op_.key, shard) + view(op_.value, shard) +
                   Words{op_.head_size * (op_.gated ? 2 : 1), query_rows_, batch.table_pages, epsilon(op_.query_norm),
                         epsilon(op_.key_norm), float_word(op_.rope.magnitude)},
      .groups = {(group_ + 1) * kv_heads_, shape.rows, 1}};
}

Dispatch AttentionKernel::flash(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  const std::string_view shader = variant.matrix ? (coded() ? "flash_matrix_coded" : "flash_matrix")
                                                 : (coded() ? "flash_plain_coded" : "flash_plain");
  const Words tile{variant.rows, variant.parts, context_.features.f16_matrix.size};
  // A tile costs the same however few of its rows hold queries.
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const double rows = std::min(tiles * shape.spans, shape.rows * group_ / variant.rows + shape.spans) * variant.rows;
  return {.pipeline = {shader, variant.threads, layout_ + codes() + tile, variant.subgroup},
          .bindings = {reads(batch.spans), reads(batch.pages), reads(queries_), reads(keys_[shard]),
                       reads(values_[shard]), writes(partials_), writes(statistics_), writes(lane_sums_)},
          .arguments = {query_rows_, batch.table_pages, splits, 0, 1},
          .groups = {kv_heads_ * splits, tiles, shape.spans},
          .operations = 4 * rows * shape.depth * kv_heads_ * op_.head_size,
          .divisible = true};
}

Dispatch AttentionKernel::output(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                 uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  return {.pipeline = {"attention_output", splits >= 8 ? 512U : 64U, layout_ + Words{variant.rows, op_.gated}},
          .bindings = {reads(batch.spans), reads(batch.rows), reads(partials_), reads(statistics_),
                       reads(context_.buffer(op_.query)), writes(context_.buffer(op_.output))},
          .arguments = view(op_.query, shard) + view(op_.output, shard) + Words{splits},
          .groups = {group_ * kv_heads_, shape.rows, 1}};
}

void AttentionKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const AttentionVariant& variant = variants_.at(shape.longest_span);
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const uint32_t splits =
      std::clamp(kWantedWorkgroups / (tiles * shape.spans * kv_heads_), 1U, shape.depth / kKeysPerStep);
  const auto add = [&](Dispatch step) { dispatches.emplace_back(std::move(step)).variant = variant.info.name; };
  for (uint32_t shard = 0; shard < keys_.size(); ++shard) {
    add(input(shape, shard));
    if (shape.only_appends) continue;
    add(flash(shape, shard, variant, splits));
    add(output(shape, shard, variant, splits));
  }
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Attention& op, Context& context) {
  return std::make_unique<AttentionKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Attention& op, const Features& features) {
  return infos_of(offered_variants(op, features));
}

}  // namespace ridge::vulkan
