// Attention: append to the cache, attend to splits of the keys, and join the splits.

#include "backend/gpu/params/attention.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"
#include "graph/kv_modes.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kKeysPerStep = 32;

// With fewer tiles of queries than this, the keys are split between workgroups.
// The tallest tiles are for long prompts, where several rounds of workgroups make the last one matter less.
constexpr uint32_t wanted_workgroups(uint32_t tile_rows) { return tile_rows == kMostQueryRows ? 384 : 256; }

// Ragged spans leave tiles of results unused: of short tiles, as many as they fill.
constexpr uint32_t partial_tiles(uint32_t tile_rows) { return tile_rows == kMostQueryRows ? 416 : 512; }

uint32_t padded_head(const Attention& op) { return round_up(op.head_size, 64); }
uint32_t slab_size(const Attention& op) { return padded_head(op) / slabs(op); }

std::vector<float> joined_constants(const Attention& op) {
  const uint32_t room = slabs(op) * kLargestSlab;
  std::vector<float> constants(3 * room);
  if (op.query_norm) std::ranges::copy(op.query_norm->weight, constants.begin());
  if (op.key_norm) std::ranges::copy(op.key_norm->weight, constants.begin() + room);
  std::ranges::copy(rotation_factors(op.head_size), constants.begin() + 2 * room);
  append_rope(op.rope, constants);
  return constants;
}

// Of one cache head in a page.
uint64_t key_bytes(const Attention& op) { return kPageTokens * slabs(op) * info(op.kv_mode).key_bytes(slab_size(op)); }
uint64_t value_bytes(const Attention& op) {
  return kPageTokens * slabs(op) * info(op.kv_mode).value_bytes(slab_size(op));
}

uint64_t cache_pages(const Attention& op, const Capacity& capacity) {
  return op.has_ring() ? capacity.slots * op.ring_pages() : capacity.pages;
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
  // `planned` is the plan's op. For a FullAttention, `op` stands in for it, and the cache is scratch memory.
  template <class PlannedOp>
  AttentionKernel(const Attention& op, const PlannedOp& planned, Context& context);

  bool can_round(const BatchShape& shape, const RoundedInput& wanted) const override;
  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  bool coded() const { return op_.kv_mode != KvMode::F16; }
  params::HeadConstants heads() const { return {.head_size = op_.head_size, .group = group_, .kv_heads = kv_heads_}; }
  params::CodeConstants codes() const { return {.key_bits = mode_.key_bits, .bend = mode_.bend}; }
  params::WindowConstants window(const BatchShape& shape) const {
    return {.window = op_.window,
            .on_copy = on_copy(shape),
            .paged = op_.paged_window,
            .both_ways = !op_.causal,
            .uncached = uncached_};
  }
  bool sees_whole_images(const BatchShape& shape) const { return op_.sees_whole_images && shape.has_given_rows; }
  uint32_t shards() const { return op_.kv_heads / kv_heads_; }
  KvBuffers add_pages(Resources& resources, Content content, uint64_t pages) const;
  bool on_copy(const BatchShape& shape) const { return !op_.ring_has_room(shape.longest_span); }
  const KvBuffers& cache(const BatchShape& shape) const { return uncached_ || on_copy(shape) ? ring_copy_ : cache_; }
  uint32_t depth(const BatchShape& shape) const;
  params::View view(Slice slice, uint32_t shard) const;
  Dispatch copy_ring(const BatchShape& shape, uint32_t shard, bool back) const;
  Dispatch input(const BatchShape& shape, uint32_t shard) const;
  Dispatch flash(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant, uint32_t splits) const;
  Dispatch output(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant, uint32_t splits) const;

  const Attention& op_;
  bool uncached_;
  const Context& context_;
  const KvModeInfo& mode_;
  uint32_t group_;
  uint32_t kv_heads_;  // of a shard
  uint32_t query_rows_;
  VariantsByWidth<AttentionVariant> variants_;
  BufferId constants_;
  BufferId sinks_;
  KvBuffers& cache_;     // which its owner fills in
  KvBuffers ring_copy_;  // shared by layers, so a borrower finds what its owner left there
  BufferId queries_;
  BufferId partials_;
  BufferId statistics_;
  BufferId lane_sums_;
};

template <class PlannedOp>
AttentionKernel::AttentionKernel(const Attention& op, const PlannedOp& planned, Context& context)
    : op_(op),
      uncached_(std::is_same_v<PlannedOp, FullAttention>),
      context_(context),
      mode_(info(op.kv_mode)),
      group_(op.heads / op.kv_heads),
      kv_heads_(heads_in_buffer(op, context)),
      query_rows_(context.options.capacity.rows * group_ + kMostQueryRows),
      variants_(context.choose(planned, context.library().attention_variants(context.features, op),
                               context.library().attention_defaults(op))),
      cache_(context.caches[op.lender ? attention_of(context.plan.ops[*op.lender]) : &op]) {
  const Capacity& capacity = context.options.capacity;
  const uint32_t padded = padded_head(op);
  const uint32_t tile_rows = std::ranges::max(variants_.all(), {}, &AttentionVariant::rows).rows;
  const uint64_t unsplit = uint64_t{kv_heads_} * (capacity.rows * group_ + capacity.spans * kMostQueryRows);
  const uint64_t results = std::max<uint64_t>(unsplit, partial_tiles(tile_rows) * std::max(tile_rows, 16U));
  Resources& resources = context.resources;
  constants_ = resources.add_constants(joined_constants(op));
  sinks_ = op.sinks.empty() ? constants_ : resources.add_constants(op.sinks);
  if (!op.lender && !uncached_)
    cache_ = add_pages(resources, op.has_ring() ? Content::Slots : Content::Pages, cache_pages(op, capacity));
  const uint64_t span_pages = capacity.spans + capacity.rows / kPageTokens;
  if (const uint64_t pages = uncached_ ? span_pages : copied_pages(op, capacity); pages > 0) {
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
  if (op_.window == 0) return shape.depth;
  const uint32_t ahead = sees_whole_images(shape) ? shape.longest_span
                         : op_.causal             ? 0
                                                  : std::min(op_.window, shape.longest_span);
  return std::min(shape.depth, round_up(op_.window + ahead, kKeysPerStep) + kKeysPerStep);
}

Dispatch AttentionKernel::copy_ring(const BatchShape& shape, uint32_t shard, bool back) const {
  constexpr uint32_t kThreads = 256;
  const KvBuffers& from = back ? ring_copy_ : cache_;
  const KvBuffers& to = back ? cache_ : ring_copy_;
  const auto words = [&](uint64_t head_bytes) { return static_cast<uint32_t>(kv_heads_ * head_bytes / 16); };
  const params::CopyRing kernel{
      .constants = {.window = op_.window, .back = back},
      .buffers = {.spans = context_.batch.spans,
                  .key_sources = from.keys[shard],
                  .value_sources = from.values[shard],
                  .keys = to.keys[shard],
                  .values = to.values[shard]},
      .arguments = {.key_words = words(key_bytes(op_)), .value_words = words(value_bytes(op_))}};
  const Launch launch{.shader = "copy_ring",
                      .threads = kThreads,
                      .groups = {ceil_div(words(value_bytes(op_)), kThreads), op_.ring_pages(), shape.spans}};
  return dispatch_of(launch, kernel);
}

params::View AttentionKernel::view(Slice slice, uint32_t shard) const {
  slice.offset += slice.width / shards() * shard;
  return context_.view(slice);
}

Dispatch AttentionKernel::input(const BatchShape& shape, uint32_t shard) const {
  const BatchBuffers& batch = context_.batch;
  const uint32_t first_head = shape.only_appends ? group_ * kv_heads_ : 0;
  const params::AttentionInput kernel{.constants = {.heads = heads(),
                                                    .codes = codes(),
                                                    .window = window(shape),
                                                    .query_norm = op_.query_norm.has_value(),
                                                    .key_norm = op_.key_norm.has_value(),
                                                    .value_epsilon = op_.value_epsilon.value_or(-1),
                                                    .pairs = static_cast<uint32_t>(op_.rope.frequencies.size()),
                                                    .adjacent_pairs = op_.rope.pairing == RopePairing::Adjacent,
                                                    .reach = mode_.reach,
                                                    .rotation_run = rotation_run(op_.head_size),
                                                    .on_axes = shape.has_images && !op_.rope.axes.empty(),
                                                    .growth_rate = op_.growth.rate,
                                                    .growth_period = op_.growth.period},
                                      .buffers = {.spans = batch.spans,
                                                  .rows = batch.rows,
                                                  .pages = batch.pages,
                                                  .places = batch.places,
                                                  .constants = constants_,
                                                  .query_sources = context_.buffer(op_.query),
                                                  .key_sources = context_.buffer(op_.key),
                                                  .value_sources = context_.buffer(op_.value),
                                                  .queries = queries_,
                                                  .keys = cache(shape).keys[shard],
                                                  .values = cache(shape).values[shard]},
                                      .arguments = {.query = view(op_.query, shard),
                                                    .key = view(op_.key, shard),
                                                    .value = view(op_.value, shard),
                                                    .query_head_stride = op_.head_stride(),
                                                    .query_rows = query_rows_,
                                                    .table_pages = batch.table_pages,
                                                    .query_epsilon = epsilon_of(op_.query_norm),
                                                    .key_epsilon = epsilon_of(op_.key_norm),
                                                    .magnitude = op_.rope.magnitude,
                                                    .first_head = first_head}};
  const Launch launch{.shader = coded() ? "attention_input_coded" : "attention_input",
                      .threads = 64 * slabs(op_),
                      .groups = {(group_ + (op_.appends() ? 1 : 0)) * kv_heads_ - first_head, shape.rows, 1}};
  return dispatch_of(launch, kernel);
}

Dispatch AttentionKernel::flash(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  const Features& features = context_.features;
  // A tile costs the same however few of its rows hold queries.
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const double rows = std::min(tiles * shape.spans, shape.rows * group_ / variant.rows + shape.spans) * variant.rows;
  const bool mostly_empty = variant.rows == kMostQueryRows && shape.longest_span * group_ <= variant.rows * 3 / 4;
  const params::Flash kernel{.constants = {.heads = heads(),
                                           .codes = codes(),
                                           .window = window(shape),
                                           .rows = variant.rows,
                                           .parts = variant.parts,
                                           .size = features.f16_matrix.size,
                                           .compact = variant.compact,
                                           .layout = features.layouts.f16.value_or(MatrixLayout()).constants(),
                                           .mostly_empty = mostly_empty,
                                           .whole_images = sees_whole_images(shape)},
                             .buffers = {.spans = batch.spans,
                                         .pages = batch.pages,
                                         .places = batch.places,
                                         .queries = queries_,
                                         .keys = cache(shape).keys[shard],
                                         .values = cache(shape).values[shard],
                                         .partials = partials_,
                                         .statistics = statistics_,
                                         .lane_sums = lane_sums_},
                             .arguments = {.query_rows = query_rows_,
                                           .table_pages = batch.table_pages,
                                           .splits = splits,
                                           .passes = {.index = 0, .count = 1}}};
  const Launch launch{.shader = variant.shader,
                      .threads = variant.threads,
                      .subgroup = variant.subgroup,
                      .groups = {kv_heads_ * splits, tiles, shape.spans},
                      .operations = 4 * rows * depth(shape) * kv_heads_ * op_.head_size};
  return dispatch_of(launch, kernel);
}

Dispatch AttentionKernel::output(const BatchShape& shape, uint32_t shard, const AttentionVariant& variant,
                                 uint32_t splits) const {
  const BatchBuffers& batch = context_.batch;
  const params::AttentionOutput kernel{
      .constants = {.heads = heads(),
                    .rows = variant.rows,
                    .gated = op_.has_gate(),
                    .gate_stride = op_.head_stride(),
                    .has_sinks = !op_.sinks.empty()},
      .buffers = {.spans = batch.spans,
                  .rows = batch.rows,
                  .partials = partials_,
                  .statistics = statistics_,
                  .gate_sources = context_.buffer(op_.gates()),
                  .sinks = sinks_,
                  .results = context_.buffer(op_.output),
                  .rounding = context_.rounding_buffers(shape, context_.buffer(op_.output))},
      .arguments = {.gates = view(op_.gates(), shard),
                    .result = view(op_.output, shard),
                    .first_sink = shard * kv_heads_ * group_,
                    .splits = splits,
                    .rounding = rounding_of(shape)}};
  const Launch launch{.shader = "attention_output",
                      .threads = splits >= 8 ? 512U : 64U,
                      .groups = {group_ * kv_heads_, shape.rows, slabs(op_)}};
  return dispatch_of(launch, kernel);
}

bool AttentionKernel::can_round(const BatchShape& shape, const RoundedInput& wanted) const {
  return wanted.slice == op_.output && !wanted.rows.weights && op_.head_size % kRoundedGroup == 0 && shards() == 1 &&
         !shape.only_appends;
}

void AttentionKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const AttentionVariant& variant = variants_.at(shape.longest_span);
  const uint32_t tiles = ceil_div(shape.longest_span * group_, variant.rows);
  const uint32_t wanted = wanted_workgroups(variant.rows) / (tiles * shape.spans * kv_heads_);
  const uint32_t room = partial_tiles(variant.rows) / ((shape.rows * group_ / variant.rows + shape.spans) * kv_heads_);
  const uint32_t splits = std::clamp(std::min(wanted, room), 1U, depth(shape) / kKeysPerStep);
  const auto add = [&](Dispatch step) { add_dispatch(dispatches, std::move(step), variant.info.name); };
  for (uint32_t shard = 0; shard < shards(); ++shard) {
    const bool copies = on_copy(shape) && op_.appends();
    if (copies) add(copy_ring(shape, shard, false));
    add(input(shape, shard));
    if (copies) add(copy_ring(shape, shard, true));
    if (shape.only_appends) continue;
    add(flash(shape, shard, variant, splits));
    add(output(shape, shard, variant, splits));
  }
}

Attention stand_in_for(const FullAttention& op) {
  return {.query = op.query,
          .key = op.key,
          .value = op.value,
          .heads = op.heads,
          .kv_heads = op.heads,
          .head_size = op.head_size,
          .rope = op.rope,
          .output = op.output,
          .causal = false};
}

class FullAttentionKernel final : public Kernel {
 public:
  FullAttentionKernel(const FullAttention& op, Context& context) : op_(stand_in_for(op)), kernel_(op_, op, context) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override { kernel_.encode(shape, dispatches); }

 private:
  Attention op_;
  AttentionKernel kernel_;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Attention& op, Context& context) {
  return std::make_unique<AttentionKernel>(op, op, context);
}

std::unique_ptr<Kernel> make_kernel(const FullAttention& op, Context& context) {
  return std::make_unique<FullAttentionKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const FullAttention& op, const Features& features) {
  return list_variants(stand_in_for(op), features);
}

std::vector<VariantInfo> list_variants(const Attention& op, const Features& features) {
  return infos_of(features.kernels->attention_variants(features, op));
}

}  // namespace ridge::gpu
