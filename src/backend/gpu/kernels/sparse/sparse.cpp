// Sparse attention: append, then for a round of rows at a time score, select, attend and join.
//
// If the cache lies in the host's memory, a few rows fetch what they select into a working set. More would between them
// select nearly everything, so they work on a mirror of one layer's cache, which all layers share.

#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"
#include "graph/kv_modes.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kTileRows = 16;
constexpr uint32_t kHeadRoom = 256;  // for each vector of constants
constexpr uint32_t kScoreThreads = 128;
constexpr uint32_t kScoredQueries = 32;  // by one thread
constexpr uint32_t kMostRoundRows = 1024;
constexpr uint64_t kMostScoreBytes = uint64_t{64} << 20;
constexpr uint32_t kWantedWorkgroups = 256;
constexpr uint32_t kFewestSplitKeys = 64;
constexpr uint32_t kMostSplits = 64;
constexpr uint32_t kMostFetchingRows = kMaxVerifiedRows;

// The large ones share the buffers that are large for experts.
enum Scratch : uint8_t { Queries, Statistics, Mirror, Scores, Partials, Selection, IndexQueries, Claims };

struct SparseVariant : Variant {
  std::string_view shader;
  uint32_t parts;
  uint32_t threads;
};

std::vector<SparseVariant> offered_variants(const Features& features) {
  std::vector<SparseVariant> offered;
  const uint32_t threads = features.f16_matrix ? kTileRows / features.f16_matrix.size * 4 * features.subgroup : 0;
  // A row's softmax takes at most eight lanes.
  if (threads > 0 && threads <= kTileRows * 8) offered.push_back({{{"flash_16x4"}}, "sparse_flash_matrix", 4, threads});
  offered.push_back({{{"plain_16"}}, "sparse_flash_plain", 1, kTileRows * 8});
  return offered;
}

// In the order of sparse_input.comp.
std::vector<float> joined_constants(const SparseAttention& op) {
  const Attention& inner = op.attention;
  std::vector<float> constants;
  for (const std::vector<float>& part : {inner.query_norm->weight, inner.key_norm->weight, op.query_norm.weight,
                                         op.key_norm.weight, rotation_factors(inner.head_size)}) {
    constants.insert(constants.end(), part.begin(), part.end());
    constants.resize(round_up(constants.size(), kHeadRoom));
  }
  constants.insert(constants.end(), inner.rope.frequencies.begin(), inner.rope.frequencies.end());
  return constants;
}

BufferRequest empty_tags(uint32_t lines) {
  const uint64_t bytes = lines * sizeof(uint32_t);
  const auto write = [bytes](uint32_t /*piece*/, std::byte* target) { std::fill_n(target, bytes, std::byte{0xFF}); };
  return {Content::Tags, bytes, {{.piece_bytes = bytes, .write = write}}};
}

class SparseKernel final : public Kernel {
 public:
  SparseKernel(const SparseAttention& op, Context& context);

  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  struct Round {
    const BatchShape& shape;
    uint32_t first = 0;
    uint32_t rows = 0;
    uint32_t lines = 0;  // of the working set, if it is used
    uint32_t splits = 1;
  };

  uint32_t score_pitch(uint32_t depth) const;
  uint32_t most_keys(uint32_t depth) const { return std::min(depth, (op_.budget + 1) * kIndexBlock - 1); }
  Binding in(Scratch use) const { return reads(scratch_.at(use)); }
  Binding out(Scratch use) const { return writes(scratch_.at(use)); }
  Dispatch step(const Round& round, PipelineKey pipeline, std::vector<Binding> bindings,
                std::array<uint32_t, 3> groups) const;
  Dispatch input(const Round& all, BufferId cells) const;
  Dispatch copy(const Round& all, BufferId from, BufferId to, bool own) const;
  Dispatch score(const Round& round) const;
  void add_round(const Round& round, BufferId cells, Dispatches& dispatches) const;

  const SparseAttention& op_;
  const Attention& inner_;
  const Context& context_;
  VariantsByWidth<SparseVariant> variants_;
  uint32_t group_;
  uint32_t query_rows_;
  uint32_t lines_ = 0;
  uint64_t score_bytes_ = 0;
  BufferId constants_;
  BufferId cells_ = 0;
  BufferId block_keys_ = 0;
  BufferId ring_ = 0;
  BufferId working_set_ = 0;
  BufferId tags_ = 0;
  std::array<BufferId, Claims + 1> scratch_{};
};

SparseKernel::SparseKernel(const SparseAttention& op, Context& context)
    : op_(op),
      inner_(op.attention),
      context_(context),
      variants_(context.choose(op, offered_variants(context.features), {{UINT32_MAX, {"flash_16x4", "plain_16"}}})),
      group_(inner_.heads / inner_.kv_heads),
      query_rows_(context.options.capacity.rows * group_ + kTileRows),
      constants_(context.resources.add_constants(joined_constants(op))) {
  const Capacity& capacity = context.options.capacity;
  Resources& resources = context.resources;
  const uint64_t padded = round_up(inner_.head_size, 64);
  const uint64_t block_bytes = uint64_t{2} * kIndexBlock * inner_.kv_heads * info(inner_.kv_mode).value_bytes(padded);
  const uint64_t blocks = uint64_t{capacity.pages} * kPageTokens / kIndexBlock;
  if (op.resident_tokens / kIndexBlock < blocks) lines_ = op.resident_tokens / kIndexBlock;
  cells_ = resources.add({Content::Pages, blocks * block_bytes, {}, lines_ > 0 ? Placement::Host : Placement::Device});
  block_keys_ = resources.add({Content::Pages, blocks * op.index_key.width * sizeof(uint16_t)});
  ring_ = resources.add({Content::Slots, capacity.slots * state_size(op).recurrent_bytes_per_slot});
  working_set_ = resources.add({Content::WorkingSet, lines_ * block_bytes});
  tags_ = resources.add(empty_tags(std::max(lines_, 1U)));

  const uint64_t round_rows = std::min(capacity.rows, kMostRoundRows);
  const uint64_t row_bytes = score_pitch(capacity.context) * sizeof(float);
  const uint64_t results = kTileRows * std::max<uint64_t>(round_rows * inner_.kv_heads, kWantedWorkgroups);
  score_bytes_ = std::min(round_rows * row_bytes, kMostScoreBytes);
  const auto reserve = [&](Scratch use, uint64_t bytes) { scratch_.at(use) = resources.scratch(use, bytes); };
  reserve(Queries, uint64_t{inner_.kv_heads} * query_rows_ * padded * sizeof(uint16_t));
  reserve(Statistics, results * 2 * sizeof(float));
  reserve(Mirror, lines_ > 0 && capacity.rows > kMostFetchingRows ? blocks * block_bytes : 0);
  reserve(Scores, score_bytes_);
  reserve(Partials, results * padded * sizeof(float));
  reserve(Selection, round_rows * (op.budget + 1) * sizeof(uint32_t));
  reserve(IndexQueries, uint64_t{capacity.rows} * op.index_query.width * sizeof(float));
  reserve(Claims, lines_ * sizeof(uint32_t));
}

uint32_t SparseKernel::score_pitch(uint32_t depth) const {
  return round_up(ceil_div(std::min(depth, context_.options.capacity.context), kIndexBlock), 4);
}

// Puts what layout.glsl declares before a step's own.
Dispatch SparseKernel::step(const Round& round, PipelineKey pipeline, std::vector<Binding> bindings,
                            std::array<uint32_t, 3> groups) const {
  const BatchBuffers& batch = context_.batch;
  const Words cache{inner_.head_size, group_, inner_.kv_heads, inner_.kv_mode != KvMode::F16};
  const Words index{op_.index_key.width, op_.index_heads(), op_.budget};
  pipeline.constants = cache + index + Words{round.lines} + pipeline.constants;
  bindings.insert(bindings.begin(), {reads(batch.spans), reads(batch.rows), reads(batch.pages)});
  Words arguments{batch.table_pages, query_rows_, round.first, round.first + round.rows, score_pitch(round.shape.depth),
                  round.splits};
  for (const Slice slice : {inner_.query, inner_.key, inner_.value, op_.index_query, op_.index_key, inner_.output})
    arguments = arguments + context_.view(slice);
  for (const float number : {inner_.query_norm->epsilon, inner_.key_norm->epsilon, op_.query_norm.epsilon,
                             op_.key_norm.epsilon, inner_.rope.magnitude})
    arguments.push_back(float_word(number));
  return {.pipeline = std::move(pipeline),
          .bindings = std::move(bindings),
          .arguments = std::move(arguments),
          .groups = groups,
          .variant = variants_.at(round.shape.longest_span).info.name};
}

Dispatch SparseKernel::input(const Round& all, BufferId cells) const {
  const uint32_t queries = all.shape.only_appends ? 0 : op_.index_heads() + inner_.heads;
  const Words constants{static_cast<uint32_t>(inner_.rope.frequencies.size()), rotation_run(inner_.head_size)};
  return step(all, {"sparse_input", 64, constants},
              {reads(constants_), reads(context_.buffer(inner_.query)), out(Queries), out(IndexQueries), writes(cells),
               writes(block_keys_), writes(ring_), writes(tags_)},
              {inner_.kv_heads + 1 + queries, all.rows, 1});
}

Dispatch SparseKernel::copy(const Round& all, BufferId from, BufferId to, bool own) const {
  const uint32_t pages = own ? all.shape.longest_span / kPageTokens + 2
                             : std::min(all.shape.depth / kPageTokens, context_.batch.table_pages);
  return step(all, {"sparse_copy", 256, {own}}, {reads(from), writes(to)}, {pages, all.shape.spans, 1});
}

Dispatch SparseKernel::score(const Round& round) const {
  const uint32_t longest = std::min(round.rows, round.shape.longest_span);
  const uint32_t tokens = longest <= kMostFetchingRows ? 1 : kScoredQueries / op_.index_heads();
  const uint32_t blocks = score_pitch(round.shape.depth);
  Dispatch dispatch =
      step(round, {"sparse_score", kScoreThreads, {tokens}}, {in(IndexQueries), reads(block_keys_), out(Scores)},
           {ceil_div(blocks, kScoreThreads), ceil_div(longest, tokens), round.shape.spans});
  dispatch.operations = 2.0 * round.rows * blocks * op_.index_query.width;
  return dispatch;
}

void SparseKernel::add_round(const Round& round, BufferId cells, Dispatches& dispatches) const {
  const SparseVariant& variant = variants_.at(round.shape.longest_span);
  const uint32_t keys = most_keys(round.shape.depth);
  if (round.shape.depth / kIndexBlock > op_.budget) dispatches.push_back(score(round));
  dispatches.push_back(
      step(round, {"sparse_select", 512}, {in(Scores), out(Selection), out(Claims)}, {round.rows, 1, 1}));
  if (round.lines > 0) {
    dispatches.push_back(step(round, {"sparse_fetch", 128},
                              {out(Selection), in(Claims), writes(tags_), reads(cells), writes(working_set_)},
                              {ceil_div(keys, kIndexBlock), round.rows, 1}));
  }
  dispatches.push_back(
      step(round, {variant.shader, variant.threads, {variant.parts, context_.features.f16_matrix.size}},
           {in(Queries), in(Selection), reads(cells), reads(working_set_), out(Partials), out(Statistics)},
           {inner_.kv_heads * round.splits, round.rows, 1}));
  dispatches.back().operations = 4.0 * round.rows * inner_.kv_heads * kTileRows * keys * inner_.head_size;
  dispatches.push_back(
      step(round, {"sparse_output", kMostSplits},
           {in(Partials), in(Statistics), reads(context_.buffer(inner_.query)), writes(context_.buffer(inner_.output))},
           {inner_.heads, round.rows, 1}));
}

void SparseKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const bool mirrored = lines_ > 0 && shape.rows > kMostFetchingRows;
  const BufferId cells = mirrored ? scratch_[Mirror] : cells_;
  const Round all{shape, 0, shape.rows, lines_};
  if (mirrored) dispatches.push_back(copy(all, cells_, cells, shape.only_appends));
  dispatches.push_back(input(all, cells));
  if (mirrored) dispatches.push_back(copy(all, cells, cells_, true));
  if (shape.only_appends) return;

  const uint32_t most_rows =
      std::min<uint64_t>(score_bytes_ / sizeof(float) / score_pitch(shape.depth), kMostRoundRows);
  const uint32_t most_splits = std::min(ceil_div(most_keys(shape.depth), kFewestSplitKeys), kMostSplits);
  for (uint32_t first = 0; first < shape.rows; first += most_rows) {
    const uint32_t rows = std::min(most_rows, shape.rows - first);
    const uint32_t splits = std::clamp(kWantedWorkgroups / (rows * inner_.kv_heads), 1U, most_splits);
    add_round({shape, first, rows, mirrored ? 0 : lines_, splits}, cells, dispatches);
  }
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SparseAttention& op, Context& context) {
  return std::make_unique<SparseKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const SparseAttention& /*op*/, const Features& features) {
  return infos_of(offered_variants(features));
}

}  // namespace ridge::gpu
