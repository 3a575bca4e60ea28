#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"
#include "graph/kv_modes.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kKeysPerStep = 32;
constexpr uint32_t kLargestSlab = 256;
constexpr uint32_t kMostTileRows = 128;
constexpr uint32_t kMostRowLanes = 8;

// With fewer tiles of queries than this, the keys are split between workgroups.
// The tallest tiles are for long prompts, where several rounds of workgroups make the last one matter less.
constexpr uint32_t wanted_workgroups(uint32_t tile_rows) { return tile_rows == kMostTileRows ? 384 : 256; }

// Ragged spans leave tiles of results unused: of short tiles, as many as they fill.
constexpr uint32_t partial_tiles(uint32_t tile_rows) { return tile_rows == kMostTileRows ? 416 : 512; }

enum class Form { Direct, Matrix, Dot2, Plain };

// By Form.
constexpr std::array kShaders{"flash_direct", "flash_matrix", "flash_dot2", "flash_plain"};
constexpr std::array kCodedShaders{"flash_direct_coded", "flash_matrix_coded", "flash_dot2_coded", "flash_plain_coded"};

struct AttentionVariant : Variant {
  Form form;
  uint32_t rows;   // of queries in a workgroup
  uint32_t parts;  // subgroups that share those rows, each taking a part of the head
  uint32_t threads = 0;
};

uint32_t padded_head(const Attention& op) { return round_up(op.head_size, 64); }
uint32_t slabs(const Attention& op) { return ceil_div(op.head_size, kLargestSlab); }
uint32_t slab_size(const Attention& op) { return padded_head(op) / slabs(op); }

std::vector<AttentionVariant> fitting_variants(const Attention& op, const Features& features) {
  // Rows are for 16x16 instructions.
  using enum Form;
  std::vector<AttentionVariant> table{{{{"direct_128"}}, Direct, 128, 1}, {{{"direct_64"}}, Direct, 64, 1},
                                      {{{"flash_64x2"}}, Matrix, 64, 2},  {{{"flash_32x2"}}, Matrix, 32, 2},
                                      {{{"flash_16x4"}}, Matrix, 16, 4},  {{{"dot2_16"}}, Dot2, 16, 1},
                                      {{{"plain_16"}}, Plain, 16, 1}};
  // A subgroup's registers hold no more than a slab.
  std::erase_if(table,
                [&](const AttentionVariant& variant) { return variant.form < Dot2 && variant.parts < slabs(op); });
  if (slabs(op) > 1) table.insert(table.end() - 3, {{{"flash_32x4"}}, Matrix, 32, 4});
  std::vector<AttentionVariant> offered;
  for (AttentionVariant& variant : table) {
    const bool matrix = variant.form < Dot2;
    if ((matrix && !features.f16_matrix) || (variant.form == Direct && !features.layouts.f16)) continue;
    if (variant.form == Dot2 && !features.f16_dot2) continue;
    variant.threads = matrix ? variant.rows / 16 * variant.parts * features.subgroup : variant.rows * 8;
    if (matrix) variant.rows = variant.rows * features.f16_matrix.size / 16;
    const uint32_t row_lanes = variant.threads / variant.rows;
    const uint32_t shared_bytes = variant.form == Direct
                                      ? slab_size(op) * 136 + 2048
                                      : slab_size(op) * 80 + variant.rows * (variant.parts * 144 + 84);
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
std::vector<Preference> default_variants(const Attention& op) {
  const uint32_t group = op.heads / op.kv_heads;
  if (slabs(op) > 1) {
    return {{std::max(32 / group, 1U), {"flash_16x4", "dot2_16", "plain_16"}},
            {UINT32_MAX, {"flash_32x4", "flash_16x4", "dot2_16", "plain_16"}}};
  }
  return {{std::max(32 / group, 1U), {"flash_32x2", "flash_16x4", "dot2_16", "plain_16"}},
          {UINT32_MAX, {"direct_128", "flash_64x2", "flash_32x2", "dot2_16", "plain_16"}}};
}

std::vector<float> joined_constants(const Attention& op) {
  const uint32_t room = slabs(op) * kLargestSlab;
  std::vector<float> constants(3 * room);
  if (op.query_norm) std::ranges::copy(op.query_norm->weight, constants.begin());
  if (op.key_norm) std::ranges::copy(op.key_norm->weight, constants.begin() + room);
  std::ranges::copy(rotation_factors(op.head_size), constants.begin() + 2 * room);
  constants.insert(constants.end(), op.rope.frequencies.begin(), op.rope.frequencies.end());
  return constants;
}

// Of one cache head in a page.
uint64_t key_bytes(const Attention& op) { return kPageTokens * slabs(op) * info(op.kv_mode).key_bytes(slab_size(op)); }
uint64_t value_bytes(const Attention& op) {
  return kPageTokens * slabs(op) * info(op.kv_mode).value_bytes(slab_size(op));
}

uint64_t cache_pages(const Attention& op, const Capacity& capacity) {
  return op.window == 0 ? capacity.pages : capacity.slots * op.ring_pages();
}

// As window.glsl lays them out.
uint64_t copied_pages(const Attention& op, const Capacity& capacity) {
  return op.ring_has_room(capacity.rows) ? 0 : capacity.spans * (op.ring_pages() + 2) + capacity.rows / kPageTokens;
}

// The most cache heads whose values fit one buffer; keys take no more.
uint32_t heads_in_buffer(const Attention& op, const Context& context) {
  const Capacity& capacity = context.options.capacity;
  const uint64_t head_bytes = std::max(cache_pages(op, capacity), copied_pages(op, capacity)) * value_bytes(op);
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
  uint32_t shards() const { return op_.kv_heads / kv_heads_; }
  KvBuffers add_pages(Resources& resources, Content content, uint64_t pages) const;
  bool on_copy(const BatchShape& shape) const { return !op_.ring_has_room(shape.longest_span); }
  const KvBuffers& cache(const BatchShape& shape) const { return on_copy(shape) ? ring_copy_ : cache_; }
  uint32_t depth(const BatchShape& shape) const;
  Words view(Slice slice, uint32_t shard) const;
  Dispatch copy_ring(const BatchShape& shape, uint32_t shard, bool back) const;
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
  KvBuffers cache_;
  KvBuffers ring_copy_;  // shared by layers, so a borrower finds what its owner left there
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
      variants_(context.choose(op, offered_variants(op, context.features), default_variants(op))) {
  const Capacity& capacity = context.options.capacity;
  const uint32_t padded = padded_head(op);
  const uint32_t tile_rows = std::ranges::max(variants_.all(), {}, &AttentionVariant::rows).rows;
  const uint64_t unsplit = uint64_t{kv_heads_} * (capacity.rows * group_ + capacity.spans * kMostTileRows);
  const uint64_t results = std::max<uint64_t>(unsplit, partial_tiles(tile_rows) * std::max(tile_rows, 16U));
  Resources& resources = context.resources;
  constants_ = resources.add_constants(joined_constants(op));
  if (op.lender) {
    cache_ = context.caches.at(attention_of(context.plan.ops[*op.lender]));
  } else {
    cache_ = add_pages(resources, op.window == 0 ? Content::Pages : Content::Slots, cache_pages(op, capacity));
    context.caches[&op] = cache_;
  }
  if (const uint64_t pages = copied_pages(op, capacity); pages > 0) {
    KvBuffers& copy = context.ring_copies[{op.window, shards(), kv_heads_ * value_bytes(op)}];
    if (copy.keys.empty()) copy = add_pages(resources, Content::Scratch, pages);
    ring_copy_ = copy;
  }
  partials_ = resources.scratch(0, results * padded * sizeof(float));
  statistics_ = resources.scratch(1, results * 2 * sizeof(float));
  queries_ = resources.scratch(2, uint64_t{kv_heads_} * query_rows_ * padded * sizeof(uint16_t));
  lane_sums_ = resources.scratch(3, results * kMostRowLanes * sizeof(float));
}

// In this order, a saved page is the same however many shards there are.
KvBuffers AttentionKernel::add_pages(Resources& resources, Content content, uint64_t pages) const {
  KvBuffers buffers{std::vector<BufferId>(shards()), std::vector<BufferId>(shards())};
  for (BufferId& keys : buffers.keys) keys = resources.add({content, pages * kv_heads_ * key_bytes(op_)});
  for (BufferId& values : buffers.values) values = resources.add({content, pages * kv_heads_ * value_bytes(op_)});
  return buffers;
}

// The most keys that a tile of queries reads, roughly.
uint32_t AttentionKernel::depth(const BatchShape& shape) const {
  return op_.window == 0 ? shape.depth : std::min(shape.depth, round_up(op_.window, kKeysPerStep) + kKeysPerStep);
}

Dispatch AttentionKernel::copy_ring(const BatchShape& shape, uint32_t shard, bool back) const {
  constexpr uint32_t kThreads = 256;
  const KvBuffers& from = back ? ring_copy_ : cache_;
  const KvBuffers& to = back ? cache_ : ring_copy_;
  const auto words = [&](uint64_t head_bytes) { return static_cast<uint32_t>(kv_heads_ * head_bytes / 16); };
  return {.pipeline = {"copy_ring", kThreads, {op_.window, back}},
          .bindings = {reads(context_.batch.spans), reads(from.keys[shard]), reads(from.values[shard]),
                       writes(to.keys[shard]), writes(to.values[shard])},
          .arguments = {words(key_bytes(op_)), words(value_bytes(op_))},
          .groups = {ceil_div(words(value_bytes(op_)), kThreads), op_.ring_pages(), shape.spans}};
}

Words AttentionKernel::view(Slice slice, uint32_t shard) const {
  slice.offset += slice.width / shards() * shard;
  return context_.view(slice);
}

Dispatch AttentionKernel::input(const BatchShape& shape, uint32_t shard) const {
  const BatchBuffers& batch = context_.batch;
  const Words rope{static_cast<uint32_t>(op_.rope.frequencies.size()), op_.rope.pairing == RopePairing::Adjacent};
  const Words rounding{float_word(mode_.reach), rotation_run(op_.head_size)};
  const Words window{op_.window, on_copy(shape), float_word(op_.value_epsilon.value_or(-1))};
  const auto epsilon = [](const std::optional<Norm>& norm) { return float_word(norm ? norm->epsilon : 0); };
  return {.pipeline = {coded() ? "attention_input_coded" : "attention_input", 64 * slabs(op_),
                       layout_ + codes() + Words{op_.query_norm.has_value(), op_.key_norm.has_value()} + rope +
                           rounding + window},
          .bindings = {reads(batch.spans), reads(batch.rows), reads(batch.pages), reads(constants_),
                       reads(context_.buffer(op_.query)), reads(context_.buffer(op_.key)),
                       reads(context_.buffer(op_.value)), writes(queries_), writes(cache(shape).keys[shard]),
                       writes(cache(shape).values[shard])},
          .arguments = view(op_.query, shard) + view(op_.key, shard) + view(op_.value, shard) +
                       Words{op_.head_size * (op_.gated ? 2 : 1), query_rows_, batch.table_pages,
                             epsilon(op_.query_norm), epsilon(op_.key_norm), float_word(op_.rope.magnitude)},
          .groups = {(group_ + (op_.lender ? 0 : 1)) * kv_heads_, shape.rows, 1}};
}

Dispatch AttentionKernel::flash(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  const Features& features = context_.features;
  const std::string_view shader = (coded() ? kCodedShaders : kShaders).at(static_cast<size_t>(variant.form));
  const Words tile = Words{variant.rows, op_.window, on_copy(shape)} +
                     (variant.form == Form::Direct ? features.layouts.f16.value_or(MatrixLayout()).constants()
                                                   : Words{variant.parts, features.f16_matrix.size});
  // A tile costs the same however few of its rows hold queries.
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const double rows = std::min(tiles * shape.spans, shape.rows * group_ / variant.rows + shape.spans) * variant.rows;
  return {.pipeline = {shader, variant.threads, layout_ + codes() + tile, variant.subgroup},
          .bindings = {reads(batch.spans), reads(batch.pages), reads(queries_), reads(cache(shape).keys[shard]),
                       reads(cache(shape).values[shard]), writes(partials_), writes(statistics_), writes(lane_sums_)},
          .arguments = {query_rows_, batch.table_pages, splits, 0, 1},
          .groups = {kv_heads_ * splits, tiles, shape.spans},
          .operations = 4 * rows * depth(shape) * kv_heads_ * op_.head_size,
          .divisible = true};
}

Dispatch AttentionKernel::output(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                 uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  return {.pipeline = {"attention_output", splits >= 8 ? 512U : 64U, layout_ + Words{variant.rows, op_.gated}},
          .bindings = {reads(batch.spans), reads(batch.rows), reads(partials_), reads(statistics_),
                       reads(context_.buffer(op_.query)), writes(context_.buffer(op_.output))},
          .arguments = view(op_.query, shard) + view(op_.output, shard) + Words{splits},
          .groups = {group_ * kv_heads_, shape.rows, slabs(op_)}};
}

void AttentionKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const AttentionVariant& variant = variants_.at(shape.longest_span);
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const uint32_t wanted = wanted_workgroups(variant.rows) / (tiles * shape.spans * kv_heads_);
  const uint32_t room = partial_tiles(variant.rows) / ((shape.rows * group_ / variant.rows + shape.spans) * kv_heads_);
  const uint32_t splits = std::clamp(std::min(wanted, room), 1U, depth(shape) / kKeysPerStep);
  const auto add = [&](Dispatch step) { dispatches.emplace_back(std::move(step)).variant = variant.info.name; };
  for (uint32_t shard = 0; shard < shards(); ++shard) {
    const bool copies = on_copy(shape) && !op_.lender;
    if (copies) add(copy_ring(shape, shard, false));
    add(input(shape, shard));
    if (copies) add(copy_ring(shape, shard, true));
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

}  // namespace ridge::gpu
