// An encoder's ops on the CPU, cut into tasks.

#include <algorithm>
#include <cmath>

#include "backend/cpu/threaded_ops.h"

namespace ridge::cpu {
namespace {

// Of one span.
struct QueryRows {
  uint32_t span_start;
  uint32_t span_rows;
  uint32_t first;  // within the span
  uint32_t count;
};

std::vector<QueryRows> cut_into_tiles(std::span<const Span> spans) {
  std::vector<QueryRows> tiles;
  uint32_t start = 0;
  for (const Span& span : spans) {
    for (uint32_t first = 0; first < span.rows; first += kTileQueries)
      tiles.push_back({start, span.rows, first, std::min(kTileQueries, span.rows - first)});
    start += span.rows;
  }
  return tiles;
}

void turn_heads(const FullAttention& op, float* query, float* key, uint32_t position) {
  const size_t pairs = op.rope.frequencies.size();
  const bool halves = op.rope.pairing == RopePairing::Halves;
  for (size_t pair = 0; pair < pairs; ++pair) {
    const float angle = position * op.rope.frequencies[pair];
    const float cosine = std::cos(angle) * op.rope.magnitude;
    const float sine = std::sin(angle) * op.rope.magnitude;
    for (float* row : {query, key}) {
      for (size_t head = 0; head < op.heads; ++head) {
        float* first = row + head * op.head_size + (halves ? pair : 2 * pair);
        float* second = first + (halves ? pairs : 1);
        const float turned = *first * cosine - *second * sine;
        *second = *first * sine + *second * cosine;
        *first = turned;
      }
    }
  }
}

}  // namespace

void layer_norm(const LayerNorm& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool) {
  const RowView input = step.memory.rows(op.input);
  const RowView branch = op.branch ? step.memory.rows(*op.branch) : RowView();
  const RowView output = step.memory.rows(op.output);
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    kernels.layer_norm_row(op, input[row], branch[row], output[row]);
  });
}

void activate(const Activate& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool) {
  const RowView output = step.memory.rows(op.output);
  pool.for_each(step.rows, [&](size_t row, unsigned /*thread*/) {
    kernels.activate_row(op.function, output[row], op.output.width);
  });
}

void attend_fully(const FullAttention& op, const Step& step, const InstructionSet& kernels, ThreadPool& pool) {
  const std::vector<QueryRows> tiles = cut_into_tiles(step.spans);
  const auto from = [&](Slice slice, uint32_t row, size_t head = 0) {
    const RowView rows = step.memory.rows(slice);
    return RowView{rows[row] + head * op.head_size, rows.stride};
  };
  pool.for_each(op.rope.frequencies.empty() ? 0 : tiles.size(), [&](size_t index, unsigned /*thread*/) {
    const QueryRows& tile = tiles[index];
    for (uint32_t place = tile.first; place < tile.first + tile.count; ++place)
      turn_heads(op, from(op.query, tile.span_start)[place], from(op.key, tile.span_start)[place], place);
  });
  // A thread's next task reads the same keys and values, as a rule.
  pool.for_each(tiles.size() * op.heads, [&](size_t task, unsigned /*thread*/) {
    const QueryRows& tile = tiles[task % tiles.size()];
    const size_t head = task / tiles.size();
    kernels.attend_tile({.queries = from(op.query, tile.span_start + tile.first, head),
                         .keys = from(op.key, tile.span_start, head),
                         .values = from(op.value, tile.span_start, head),
                         .output = from(op.output, tile.span_start + tile.first, head),
                         .head_size = op.head_size,
                         .query_count = tile.count,
                         .key_count = tile.span_rows});
  });
}

}  // namespace ridge::cpu
