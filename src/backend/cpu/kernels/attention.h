#pragma once

// Flash attention, a page at a time. For each cache head a page holds keys as [value][token] and then values as
// [token][value], so both products broadcast from their left matrix and run along the rows of their right one.
// A quantised page is expanded to that form, in the processor's cache, once for a tile of queries.

#include <algorithm>
#include <limits>
#include <utility>

#include "backend/cpu/kernels/coded_page.h"
#include "backend/cpu/kernels/vectors.h"
#include "backend/host/kv_rows.h"
#include "base/arithmetic.h"
#include "graph/image_runs.h"

HWY_BEFORE_NAMESPACE();
namespace ridge::cpu::HWY_NAMESPACE {

inline constexpr uint32_t kQueriesAtOnce = 4;

// One cache head's share of a span's pages, in 16-bit units.
struct CacheHead {
  const AttentionSpan& source;
  uint32_t kv_head;
  const KvModeInfo& mode = info(source.op.kv_mode);
  uint32_t key_units = mode.key_bytes(source.op.head_size) / sizeof(uint16_t);
  uint32_t value_units = mode.value_bytes(source.op.head_size) / sizeof(uint16_t);

  uint16_t* keys(uint32_t page) const {
    auto* first = source.step.cache.page(source.span, page);
    return first + size_t{kv_head} * kPageTokens * (key_units + value_units);
  }
  uint16_t* values(uint32_t page) const { return keys(page) + kPageTokens * key_units; }
};

inline float* turns_of(const AttentionSpan& source, uint32_t token) {
  return source.turns + size_t{token} * 2 * source.op.rope.frequencies.size();
}

// Copies a query or key head, normalised, turned and rotated.
inline void prepare_head(const Attention& op, const float* input, const std::optional<Norm>& norm, const float* turns,
                         float* head) {
  std::copy_n(input, op.head_size, head);
  if (norm) normalise_head(head, op.head_size, *norm);
  const size_t pairs = op.rope.frequencies.size();
  const size_t step = op.rope.pairing == RopePairing::Halves ? 1 : 2;
  const size_t gap = op.rope.pairing == RopePairing::Halves ? pairs : 1;
  for (size_t m = 0; m < pairs; ++m) {
    const float x = head[m * step];
    const float y = head[m * step + gap];
    head[m * step] = x * turns[m] - y * turns[pairs + m];
    head[m * step + gap] = x * turns[pairs + m] + y * turns[m];
  }
  rotate_head(op.kv_mode, {head, op.head_size});
}

inline void store_halves(const float* head, uint32_t size, uint16_t* halves) {
  const hn::Rebind<hwy::float16_t, decltype(kUpTo8)> narrow;
  const hn::Rebind<uint16_t, decltype(kUpTo8)> units;
  for (uint32_t i = 0; i < size; i += hn::Lanes(kUpTo8)) {
    hn::StoreU(hn::BitCast(units, hn::DemoteTo(narrow, hn::LoadU(kUpTo8, head + i))), units, halves + i);
  }
}

inline void append_token(const AttentionSpan& source, uint32_t token) {
  const Attention& op = source.op;
  const uint32_t position = source.span.position + token;
  const size_t pairs = op.rope.frequencies.size();
  float* turns = turns_of(source, token);
  for_each_angle(op.rope, source.span.images, position, [&](size_t m, float angle) {
    turns[m] = std::cos(angle) * op.rope.magnitude;
    turns[pairs + m] = std::sin(angle) * op.rope.magnitude;
  });

  if (!op.appends()) return;

  const float* keys = source.step.memory.rows(op.key)[source.first_row + token];
  const float* values = source.step.memory.rows(op.value)[source.first_row + token];
  const uint32_t size = op.head_size;
  const uint32_t page = position / kPageTokens;
  const uint32_t entry = position % kPageTokens;
  for (uint32_t head = 0; head < op.kv_heads; ++head) {
    const CacheHead cache{source, head};
    float key[kMaxHeadSize];
    float value[kMaxHeadSize];
    uint16_t row[kMaxHeadSize];
    uint16_t* value_row = cache.values(page) + entry * cache.value_units;
    prepare_head(op, keys + head * size, op.key_norm, turns, key);
    std::copy_n(values + head * size, size, value);
    if (op.value_epsilon)
      scale_head(value, size, 1 / std::sqrt(sum_of_squares(value, size) / size + *op.value_epsilon));
    if (op.kv_mode == KvMode::F16) {
      store_halves(key, size, row);
      store_halves(value, size, value_row);
    } else {
      encode_key(op.kv_mode, {key, size}, row);
      encode_value(op.kv_mode, {value, size}, value_row);
    }
    uint16_t* column = cache.keys(page) + entry;
    for (uint32_t i = 0; i < cache.key_units; ++i) column[i * kPageTokens] = row[i];
  }
}

// result += left * right, for kQueriesAtOnce rows. `right` and `result` have `width` columns.
struct SmallProduct {
  const float* left;
  size_t left_stride;
  const uint16_t* right;
  uint32_t depth;
  uint32_t width;
  float* result;
  const uint16_t* next_right;  // of the product that follows

  template <uint32_t kVectors, class D>
  HWY_INLINE void add_columns(D d, uint32_t first) const {
    constexpr uint32_t kStep = hn::MaxLanes(D());
    hn::Vec<D> sums[kQueriesAtOnce * kVectors];
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kQueriesAtOnce * kVectors; ++i) {
      sums[i] = hn::LoadU(d, result + i / kVectors * width + first + i % kVectors * kStep);
    }
    for (size_t k = 0; k < depth; ++k) {
      prefetch(next_right + k * width + first, kVectors * kStep * sizeof *right);
      RIDGE_UNROLL
      for (uint32_t v = 0; v < kVectors; ++v) {
        const auto values = load_halves(d, right + k * width + first + v * kStep);
        RIDGE_UNROLL
        for (uint32_t row = 0; row < kQueriesAtOnce; ++row) {
          auto& sum = sums[row * kVectors + v];
          sum = hn::MulAdd(hn::Set(d, left[row * left_stride + k]), values, sum);
        }
      }
    }
    RIDGE_UNROLL
    for (uint32_t i = 0; i < kQueriesAtOnce * kVectors; ++i) {
      hn::StoreU(sums[i], d, result + i / kVectors * width + first + i % kVectors * kStep);
    }
  }

  void add() const {
    constexpr uint32_t kVectors = kHas32Registers ? 4 : 2;
    uint32_t column = 0;
    for (; column + kVectors * kLanes <= width; column += kVectors * kLanes) add_columns<kVectors>(kF32, column);
    for (; column < width; column += hn::Lanes(kUpTo8)) add_columns<1>(kUpTo8, column);
  }
};

// Replaces a query's scores for a page by weights, and rescales what it has gathered if its peak rises. It sees keys
// `oldest` to `visible` - 1; later scores may come from memory that nothing wrote.
inline void weigh_scores(float* scores, int32_t oldest, int32_t visible, uint32_t query, uint32_t size,
                         PartialAttention& partial) {
  Floats peaks = splat(partial.peaks[query]);
  for (uint32_t i = 0; i < kPageTokens; i += kLanes) {
    const auto key = hn::Iota(kI32, i);
    const auto seen =
        hn::RebindMask(kF32, hn::AndNot(hn::Lt(key, hn::Set(kI32, oldest)), hn::Lt(key, hn::Set(kI32, visible))));
    const Floats score =
        hn::IfThenElse(seen, hn::Load(kF32, scores + i), splat(-std::numeric_limits<float>::infinity()));
    hn::Store(score, kF32, scores + i);
    peaks = hn::Max(peaks, score);
  }
  const float peak = hn::ReduceMax(kF32, peaks);
  if (peak > partial.peaks[query]) {
    const float factor = hn::GetLane(exponential(splat(partial.peaks[query] - peak)));
    scale_head(partial.values + query * size, size, factor);
    partial.totals[query] *= factor;
    partial.peaks[query] = peak;
  }
  Floats totals = hn::Zero(kF32);
  for (uint32_t i = 0; i < kPageTokens; i += kLanes) {
    const Floats weights = exponential(hn::Sub(hn::Load(kF32, scores + i), splat(peak)));
    hn::Store(weights, kF32, scores + i);
    totals = hn::Add(totals, weights);
  }
  partial.totals[query] += hn::ReduceSum(kF32, totals);
}

// A query's head among the op's queries, or among its gates.
inline const float* head_in(Slice slice, const QueryTile& tile, uint32_t query) {
  const float* row = tile.source.step.memory.rows(slice)[tile.source.first_row + tile.token(query)];
  return row + tile.head(query) * tile.source.op.head_stride();
}

inline void attend_pages(const QueryTile& tile, uint32_t first_page, uint32_t end_page, PartialAttention& partial) {
  const AttentionSpan& source = tile.source;
  const uint32_t size = source.op.head_size;
  const uint32_t padded = round_up(tile.count, kQueriesAtOnce);
  HWY_ALIGN float queries[kTileQueries * kMaxHeadSize];
  int32_t oldest[kTileQueries];
  int32_t visible[kTileQueries];
  for (uint32_t query = 0; query < tile.count; ++query) {
    float* head = queries + query * size;
    prepare_head(source.op, head_in(source.op.query, tile, query), source.op.query_norm,
                 turns_of(source, tile.token(query)), head);
    scale_head(head, size,
               source.op.growth.at(source.span.position + tile.token(query)) / std::sqrt(static_cast<float>(size)));
    oldest[query] = static_cast<int32_t>(tile.first_key(query));
    visible[query] = static_cast<int32_t>(tile.visible_keys(query));
  }
  std::fill(queries + tile.count * size, queries + padded * size, 0.0F);
  std::fill_n(partial.peaks, padded, std::numeric_limits<float>::lowest());
  std::fill_n(partial.totals, padded, 0.0F);
  std::fill_n(partial.values, padded * size, 0.0F);

  const CacheHead cache{source, tile.kv_head};
  HWY_ALIGN uint16_t expanded[2][kPageTokens * kMaxHeadSize];
  for (uint32_t page = first_page; page < end_page; ++page) {
    const uint16_t* keys = cache.keys(page);
    const uint16_t* values = cache.values(page);
    const uint16_t* upcoming = cache.keys(std::min(page + 1, end_page - 1));
    // Each product fetches ahead as many bytes as it reads.
    const uint16_t* after_keys = values;
    if (cache.mode.mode != KvMode::F16) {
      expand_keys(cache.mode, std::exchange(keys, expanded[0]), size, expanded[0]);
      expand_values(std::exchange(values, expanded[1]), size, expanded[1]);
      after_keys = upcoming;
      upcoming += kPageTokens * (std::max(cache.key_units + cache.value_units, size) - size);
    }
    const auto earlier = static_cast<int32_t>(page * kPageTokens);
    for (uint32_t first = 0; first < tile.count; first += kQueriesAtOnce) {
      const uint32_t end = std::min(first + kQueriesAtOnce, tile.count);
      if (visible[end - 1] <= earlier) continue;
      HWY_ALIGN float scores[kQueriesAtOnce * kPageTokens] = {};
      SmallProduct{queries + first * size, size, keys, size, kPageTokens, scores, after_keys}.add();
      for (uint32_t query = first; query < end; ++query) {
        weigh_scores(scores + (query - first) * kPageTokens, oldest[query] - earlier, visible[query] - earlier, query,
                     size, partial);
      }
      const uint32_t written = std::min<uint32_t>(visible[end - 1] - earlier, kPageTokens);
      SmallProduct{scores, kPageTokens, values, written, size, partial.values + first * size, upcoming}.add();
    }
  }
}

inline void store_attention(const QueryTile& tile, std::span<const PartialAttention> partials) {
  const Attention& op = tile.source.op;
  const uint32_t size = op.head_size;
  for (uint32_t query = 0; query < tile.count; ++query) {
    float peak = op.sinks.empty() ? std::numeric_limits<float>::lowest() : op.sinks[tile.head(query)];
    for (const PartialAttention& partial : partials) peak = std::max(peak, partial.peaks[query]);

    float* output = tile.source.step.memory.rows(op.output)[tile.source.first_row + tile.token(query)];
    output += tile.head(query) * size;
    std::fill_n(output, size, 0.0F);
    float total = op.sinks.empty() ? 0 : std::exp(op.sinks[tile.head(query)] - peak);
    for (const PartialAttention& partial : partials) {
      const Floats factor = exponential(splat(partial.peaks[query] - peak));
      total += partial.totals[query] * hn::GetLane(factor);
      for (uint32_t i = 0; i < size; i += kLanes) {
        const Floats values = load_head(partial.values + query * size, i, size);
        store_head(hn::MulAdd(values, factor, load_head(output, i, size)), output, i, size);
      }
    }
    const float* gate = head_in(op.gates(), tile, query);
    for (uint32_t i = 0; i < size; i += kLanes) {
      const Floats mean = hn::Mul(load_head(output, i, size), splat(1 / total));
      store_head(op.has_gate() ? gated(mean, load_head(gate, i, size)) : mean, output, i, size);
    }
  }
}

}  // namespace ridge::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
