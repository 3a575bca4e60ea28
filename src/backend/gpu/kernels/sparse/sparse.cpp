// Sparse attention: append, then for a round of rows at a time score, select, attend and join.
//
// If the cache lies in the host's memory, a few rows fetch what they select into a working set. More would between them
// select nearly everything, so they work on a mirror of one layer's cache, which all layers share.

#include "backend/gpu/params/sparse.h"
#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"
#include "graph/kv_modes.h"

namespace ridge::gpu {
namespace {

using params::kSparseRows;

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

// In the order of sparse_input.comp.
std::vector<float> joined_constants(const SparseAttention& op) {
  const Attention& inner = op.attention;
  std::vector<float> constants;
  for (const std::vector<float>& part : {inner.query_norm->weight, inner.key_norm->weight, op.query_norm.weight,
                                         op.key_norm.weight, rotation_factors(inner.head_size)}) {
    constants.insert(constants.end(), part.begin(), part.end());
    constants.resize(round_up(constants.size(), kHeadRoom));
  }
  append_rope(inner.rope, constants);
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
  params::SparseConstants layer(const Round& round) const;
  params::BatchListBuffers batch() const;
  params::SparseArguments arguments(const Round& round) const;
  Dispatch input(const Round& all, BufferId cells) const;
  Dispatch copy(const Round& all, BufferId from, BufferId to, bool own) const;
  Dispatch score(const Round& round) const;
  Dispatch select(const Round& round) const;
  Dispatch fetch(const Round& round, BufferId cells) const;
  Dispatch flash(const Round& round, BufferId cells) const;
  Dispatch output(const Round& round) const;
  void add_rounds(const BatchShape& shape, BufferId cells, uint32_t lines, Dispatches& dispatches) const;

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
      variants_(
          context.choose(op, context.library().sparse_variants(context.features), context.library().sparse_defaults())),
      group_(inner_.heads / inner_.kv_heads),
      query_rows_(context.options.capacity.rows * group_ + kSparseRows),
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
  const uint64_t results = kSparseRows * std::max<uint64_t>(round_rows * inner_.kv_heads, kWantedWorkgroups);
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

params::SparseConstants SparseKernel::layer(const Round& round) const {
  return {.head_size = inner_.head_size,
          .group = group_,
          .kv_heads = inner_.kv_heads,
          .coded = inner_.kv_mode != KvMode::F16,
          .index_size = op_.index_key.width,
          .index_heads = op_.index_heads(),
          .budget = op_.budget,
          .lines = round.lines};
}

params::BatchListBuffers SparseKernel::batch() const {
  return {.spans = context_.batch.spans, .rows = context_.batch.rows, .pages = context_.batch.pages};
}

params::SparseArguments SparseKernel::arguments(const Round& round) const {
  return {.table_pages = context_.batch.table_pages,
          .query_rows = query_rows_,
          .first_row = round.first,
          .end_row = round.first + round.rows,
          .score_pitch = score_pitch(round.shape.depth),
          .splits = round.splits,
          .query = context_.view(inner_.query),
          .key = context_.view(inner_.key),
          .value = context_.view(inner_.value),
          .index_query = context_.view(op_.index_query),
          .index_key = context_.view(op_.index_key),
          .result = context_.view(inner_.output),
          .query_epsilon = inner_.query_norm->epsilon,
          .key_epsilon = inner_.key_norm->epsilon,
          .index_query_epsilon = op_.query_norm.epsilon,
          .index_key_epsilon = op_.key_norm.epsilon,
          .magnitude = inner_.rope.magnitude};
}

Dispatch SparseKernel::input(const Round& all, BufferId cells) const {
  const uint32_t queries = all.shape.only_appends ? 0 : op_.index_heads() + inner_.heads;
  const params::SparseInput kernel{.constants = {.layer = layer(all),
                                                 .pairs = static_cast<uint32_t>(inner_.rope.frequencies.size()),
                                                 .rotation_run = rotation_run(inner_.head_size),
                                                 .on_axes = all.shape.has_images && !inner_.rope.axes.empty()},
                                   .buffers = {.batch = batch(),
                                               .places = context_.batch.places,
                                               .constants = constants_,
                                               .sources = context_.buffer(inner_.query),
                                               .queries = scratch_[Queries],
                                               .index_queries = scratch_[IndexQueries],
                                               .cells = cells,
                                               .block_keys = block_keys_,
                                               .ring = ring_,
                                               .tags = tags_},
                                   .arguments = arguments(all)};
  const Launch launch{.shader = "sparse_input", .threads = 64, .groups = {inner_.kv_heads + 1 + queries, all.rows, 1}};
  return dispatch_of(launch, kernel);
}

Dispatch SparseKernel::copy(const Round& all, BufferId from, BufferId to, bool own) const {
  const uint32_t pages = own ? all.shape.longest_span / kPageTokens + 2
                             : std::min(all.shape.depth / kPageTokens, context_.batch.table_pages);
  const params::SparseCopy kernel{.constants = {.layer = layer(all), .own = own},
                                  .buffers = {.batch = batch(), .sources = from, .targets = to},
                                  .arguments = arguments(all)};
  const Launch launch{.shader = "sparse_copy", .threads = 256, .groups = {pages, all.shape.spans, 1}};
  return dispatch_of(launch, kernel);
}

Dispatch SparseKernel::score(const Round& round) const {
  const uint32_t longest = std::min(round.rows, round.shape.longest_span);
  const uint32_t tokens = longest <= kMostFetchingRows ? 1 : kScoredQueries / op_.index_heads();
  const uint32_t blocks = score_pitch(round.shape.depth);
  const params::SparseScore kernel{.constants = {.layer = layer(round), .tokens = tokens},
                                   .buffers = {.batch = batch(),
                                               .index_queries = scratch_[IndexQueries],
                                               .block_keys = block_keys_,
                                               .scores = scratch_[Scores]},
                                   .arguments = arguments(round)};
  const Launch launch{.shader = "sparse_score",
                      .threads = kScoreThreads,
                      .groups = {ceil_div(blocks, kScoreThreads), ceil_div(longest, tokens), round.shape.spans},
                      .operations = 2.0 * round.rows * blocks * op_.index_query.width};
  return dispatch_of(launch, kernel);
}

Dispatch SparseKernel::select(const Round& round) const {
  const params::SparseSelect kernel{.constants = layer(round),
                                    .buffers = {.batch = batch(),
                                                .scores = scratch_[Scores],
                                                .selection = scratch_[Selection],
                                                .claims = scratch_[Claims]},
                                    .arguments = arguments(round)};
  return dispatch_of({.shader = "sparse_select", .threads = 512, .groups = {round.rows, 1, 1}}, kernel);
}

Dispatch SparseKernel::fetch(const Round& round, BufferId cells) const {
  const params::SparseFetch kernel{.constants = layer(round),
                                   .buffers = {.batch = batch(),
                                               .selection = scratch_[Selection],
                                               .claims = scratch_[Claims],
                                               .tags = tags_,
                                               .cells = cells,
                                               .lines = working_set_},
                                   .arguments = arguments(round)};
  const Launch launch{.shader = "sparse_fetch",
                      .threads = 128,
                      .groups = {ceil_div(most_keys(round.shape.depth), kIndexBlock), round.rows, 1}};
  return dispatch_of(launch, kernel);
}

Dispatch SparseKernel::flash(const Round& round, BufferId cells) const {
  const SparseVariant& variant = variants_.at(round.shape.longest_span);
  const params::SparseFlash kernel{
      .constants = {.layer = layer(round), .parts = variant.parts, .size = context_.features.f16_matrix.size},
      .buffers = {.batch = batch(),
                  .queries = scratch_[Queries],
                  .selection = scratch_[Selection],
                  .cells = cells,
                  .lines = working_set_,
                  .partials = scratch_[Partials],
                  .statistics = scratch_[Statistics]},
      .arguments = arguments(round)};
  const Launch launch{
      .shader = variant.shader,
      .threads = variant.threads,
      .groups = {inner_.kv_heads * round.splits, round.rows, 1},
      .operations = 4.0 * round.rows * inner_.kv_heads * kSparseRows * most_keys(round.shape.depth) * inner_.head_size};
  return dispatch_of(launch, kernel);
}

Dispatch SparseKernel::output(const Round& round) const {
  const params::SparseOutput kernel{.constants = layer(round),
                                    .buffers = {.batch = batch(),
                                                .partials = scratch_[Partials],
                                                .statistics = scratch_[Statistics],
                                                .sources = context_.buffer(inner_.query),
                                                .results = context_.buffer(inner_.output)},
                                    .arguments = arguments(round)};
  const Launch launch{.shader = "sparse_output", .threads = kMostSplits, .groups = {inner_.heads, round.rows, 1}};
  return dispatch_of(launch, kernel);
}

void SparseKernel::add_rounds(const BatchShape& shape, BufferId cells, uint32_t lines, Dispatches& dispatches) const {
  const uint32_t most_rows =
      std::min<uint64_t>(score_bytes_ / sizeof(float) / score_pitch(shape.depth), kMostRoundRows);
  const uint32_t most_splits = std::min(ceil_div(most_keys(shape.depth), kFewestSplitKeys), kMostSplits);
  for (uint32_t first = 0; first < shape.rows; first += most_rows) {
    const uint32_t rows = std::min(most_rows, shape.rows - first);
    const uint32_t splits = std::clamp(kWantedWorkgroups / (rows * inner_.kv_heads), 1U, most_splits);
    const Round round{.shape = shape, .first = first, .rows = rows, .lines = lines, .splits = splits};
    if (shape.depth / kIndexBlock > op_.budget) dispatches.push_back(score(round));
    dispatches.push_back(select(round));
    if (lines > 0) dispatches.push_back(fetch(round, cells));
    dispatches.push_back(flash(round, cells));
    dispatches.push_back(output(round));
  }
}

void SparseKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const bool mirrored = lines_ > 0 && shape.rows > kMostFetchingRows;
  const BufferId cells = mirrored ? scratch_[Mirror] : cells_;
  const Round all{.shape = shape, .rows = shape.rows, .lines = lines_};
  const size_t first = dispatches.size();
  if (mirrored) dispatches.push_back(copy(all, cells_, cells, shape.only_appends));
  dispatches.push_back(input(all, cells));
  if (mirrored) dispatches.push_back(copy(all, cells, cells_, true));
  if (!shape.only_appends) add_rounds(shape, cells, mirrored ? 0 : lines_, dispatches);
  for (Dispatch& dispatch : std::span(dispatches).subspan(first))
    dispatch.variant = variants_.at(shape.longest_span).info.name;
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const SparseAttention& op, Context& context) {
  return std::make_unique<SparseKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const SparseAttention& /*op*/, const Features& features) {
  return infos_of(features.kernels->sparse_variants(features));
}

}  // namespace ridge::gpu
