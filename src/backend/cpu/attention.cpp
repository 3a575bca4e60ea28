// Attention on the CPU: shares heads, queries and pages out among the threads.

#include <algorithm>

#include "backend/cpu/threaded_ops.h"
#include "base/arithmetic.h"

namespace ridge::cpu {
namespace {

// A cache line of a page holds one value of this many keys.
constexpr uint32_t kAppendTokens = 32;

// With fewer tiles than this a thread, as in decoding, each tile's pages are shared out too.
constexpr uint32_t kTasksPerThread = 2;

size_t partials_bytes(unsigned threads) { return size_t{threads} * kTasksPerThread * sizeof(PartialAttention); }

size_t turns_per_token(const Attention& op) { return 2 * op.rope.frequencies.size(); }

uint32_t first_page(const QueryTile& tile) { return tile.first_key(0) / kPageTokens; }

uint32_t visible_pages(const QueryTile& tile) {
  return ceil_div(tile.visible_keys(tile.count - 1), kPageTokens) - first_page(tile);
}

void append(std::span<const AttentionSpan> spans, const InstructionSet& kernels, ThreadPool& pool) {
  struct Task {
    const AttentionSpan& source;
    uint32_t first;
  };
  std::vector<Task> tasks;
  for (const AttentionSpan& source : spans) {
    for (uint32_t first = 0; first < source.span.rows; first += kAppendTokens) tasks.push_back({source, first});
  }
  pool.for_each(tasks.size(), [&](size_t index, unsigned /*thread*/) {
    const auto& [source, first] = tasks[index];
    const uint32_t end = std::min(first + kAppendTokens, source.span.rows);
    for (uint32_t token = first; token < end; ++token) kernels.append_token(source, token);
  });
}

std::vector<QueryTile> query_tiles(std::span<const AttentionSpan> spans) {
  std::vector<QueryTile> tiles;
  for (const AttentionSpan& source : spans) {
    const uint32_t queries = source.span.rows * source.group();
    for (uint32_t kv_head = 0; kv_head < source.op.kv_heads; ++kv_head) {
      for (uint32_t first = 0; first < queries; first += kTileQueries) {
        tiles.push_back({source, kv_head, first, std::min(kTileQueries, queries - first)});
      }
    }
  }
  return tiles;
}

void attend_in_shares(std::span<const QueryTile> tiles, size_t shares, const InstructionSet& kernels,
                      const Workspace& workspace) {
  auto* partials = workspace.scratch.data<PartialAttention>();
  workspace.pool.for_each(tiles.size() * shares, [&](size_t task, unsigned /*thread*/) {
    const QueryTile& tile = tiles[task / shares];
    const size_t pages = visible_pages(tile);
    const size_t share = task % shares;
    const size_t first = first_page(tile);
    kernels.attend_pages(tile, first + pages * share / shares, first + pages * (share + 1) / shares, partials[task]);
  });
  workspace.pool.for_each(tiles.size(), [&](size_t tile, unsigned /*thread*/) {
    kernels.store_attention(tiles[tile], {partials + tile * shares, shares});
  });
}

}  // namespace

size_t attention_scratch_bytes(const Attention& op, const Capacity& capacity, unsigned threads) {
  return partials_bytes(threads) + capacity.rows * turns_per_token(op) * sizeof(float);
}

void attend(const Attention& op, const Step& step, const InstructionSet& kernels, const Workspace& workspace) {
  ThreadPool& pool = workspace.pool;
  auto* turns = reinterpret_cast<float*>(workspace.scratch.data() + partials_bytes(pool.size()));
  std::vector<AttentionSpan> spans;
  uint32_t row = 0;
  for (const Span& span : step.spans) {
    spans.push_back({op, step, span, row, turns + row * turns_per_token(op)});
    row += span.rows;
  }
  append(spans, kernels, pool);
  if (step.only_appends) return;

  const std::vector<QueryTile> tiles = query_tiles(spans);
  const size_t longest = visible_pages(*std::ranges::max_element(tiles, {}, visible_pages));
  const size_t shares = std::min(longest, size_t{pool.size()} * kTasksPerThread / tiles.size());
  if (shares > 1) {
    attend_in_shares(tiles, shares, kernels, workspace);
    return;
  }
  pool.for_each(tiles.size(), [&](size_t tile, unsigned /*thread*/) {
    PartialAttention whole;
    const uint32_t first = first_page(tiles[tile]);
    kernels.attend_pages(tiles[tile], first, first + visible_pages(tiles[tile]), whole);
    kernels.store_attention(tiles[tile], {&whole, 1});
  });
}

}  // namespace ridge::cpu
