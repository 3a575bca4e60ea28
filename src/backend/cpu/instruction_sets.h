#pragma once

// The kernels: each does one thread's piece of an op, and is compiled once for each instruction set.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "backend/cpu/tile_layout.h"
#include "backend/host/host_program.h"
#include "graph/image_runs.h"

namespace ridge::cpu {

inline constexpr uint32_t kMaxHeadSize = 512;
inline constexpr uint32_t kTileQueries = 32;

// An attention op at work on one span.
struct AttentionSpan {
  const Attention& op;
  const Step& step;
  const Span& span;
  uint32_t first_row;
  float* turns;  // for each of the span's tokens, RoPE's cosines and then its sines

  uint32_t group() const { return op.heads / op.kv_heads; }
};

// Queries that read the same cache head, counted through the span token by token and head by head.
struct QueryTile {
  const AttentionSpan& source;
  uint32_t kv_head;
  uint32_t first;
  uint32_t count;

  uint32_t token(uint32_t query) const { return (first + query) / source.group(); }
  uint32_t head(uint32_t query) const { return kv_head * source.group() + (first + query) % source.group(); }
  uint32_t position(uint32_t query) const { return source.span.position + token(query); }
  uint32_t visible_keys(uint32_t query) const { return end_of_visible(source.op, source.span, position(query)); }
  uint32_t first_key(uint32_t query) const { return source.op.first_visible(position(query)); }
};

// What a tile's queries have gathered from some of the pages, each key weighted by exp(score - peak).
struct alignas(64) PartialAttention {
  float peaks[kTileQueries];
  float totals[kTileQueries];
  float values[kTileQueries * kMaxHeadSize];
};

// Up to kTileQueries queries of one head of a full attention op, with their span's keys and values.
struct FullTile {
  RowView queries;
  RowView keys;
  RowView values;
  RowView output;
  uint32_t head_size;
  uint32_t query_count;
  uint32_t key_count;
};

// A delta op at work on one span.
struct DeltaSpan {
  const DeltaNet& op;
  const Step& step;
  const Span& span;
  uint32_t first_row;
  const float* convolution;  // [tap][channel]
};

// Some of a row's logits.
struct PartialPick {
  float peak = 0;
  float total = 0;  // of exp((logit - peak) * inverse temperature)
  uint32_t count = 0;
  Candidate best[kMaxCandidates];  // in no order
};

struct InstructionSet {
  std::string_view name;

  // Normalises a row of the op's input and writes it as one token of the block.
  void (*prepare_operands)(const Project& op, const float* row, const OperandBlock& block, uint32_t token);
  // Adds the products to `sums`, which is [token][kTileRows].
  void (*multiply_tile)(WeightType type, const std::byte* tile, const OperandBlock& block, float* sums);
  // The same for a planar tile. It starts to fetch `next`, which is any such tile.
  void (*multiply_planar_tile)(WeightType type, const std::byte* tile, const std::byte* next, const OperandBlock& block,
                               float* sums);
  // `gates` is read only by the gated epilogues.
  void (*store_tile)(Epilogue epilogue, const float* sums, const float* gates, uint32_t tokens, RowView output);

  // Fills in the token's turns, and its key and value in the cache.
  void (*append_token)(const AttentionSpan& source, uint32_t token);
  void (*attend_pages)(const QueryTile& tile, uint32_t first_page, uint32_t end_page, PartialAttention& partial);
  void (*store_attention)(const QueryTile& tile, std::span<const PartialAttention> partials);

  // Runs a key head and all the value heads that use it.
  void (*run_delta_heads)(const DeltaSpan& source, uint32_t key_head);

  // `branch` may be null.
  void (*layer_norm_row)(const LayerNorm& op, float* input, const float* branch, float* output);
  void (*activate_row)(Activation function, float* values, uint32_t count);
  void (*attend_tile)(const FullTile& tile);

  void (*cap_logits)(float* logits, uint32_t count, float cap);
  PartialPick (*scan_logits)(const float* logits, uint32_t first, uint32_t end, const Output& output);
};

extern const InstructionSet kAvx512;
extern const InstructionSet kAvx2;
extern const InstructionSet kSse2;

// Those that this processor runs, the fastest first.
std::vector<const InstructionSet*> usable_instruction_sets();

}  // namespace ridge::cpu
