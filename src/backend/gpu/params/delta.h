#pragma once

// The kernels of the gated delta rule.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct DeltaConstants {
  uint32_t key_size;
  uint32_t value_size;
  uint32_t key_heads;
  uint32_t value_heads;
  uint32_t taps;
  Flag grouped_heads;
  Flag sigmoid_gate;
};

struct DeltaBuffers {
  In spans;
  In mixed_sources;
  In gate_sources;
  In alpha_sources;
  In beta_sources;
  In constants;  // the convolution as [tap][channel], the norm's weights, then each head's decay rate and bias
  InOut states;
  InOut results;
};

struct DeltaArguments {
  View mixed;
  View gate;
  View alpha;
  View beta;
  View result;
  uint32_t batch_rows;
  float epsilon;
  Rounding rounding;  // not in the chunked form
};

// The layer, token by token.
struct DeltaRecurrent {
  struct Constants {
    DeltaConstants layer;
    uint32_t tokens;   // that are convolved together
    uint32_t columns;  // of a head, in a workgroup
  } constants;
  struct Buffers {
    DeltaBuffers layer;
    Out journal;  // only when drafts are verified
    RoundingBuffers rounding;
  } buffers;
  DeltaArguments arguments;
};

// The gated norm and the convolution's history, after a DeltaRecurrent whose workgroups share heads.
struct DeltaFinish {
  DeltaConstants constants;
  struct Buffers {
    DeltaBuffers layer;
    RoundingBuffers rounding;
  } buffers;
  DeltaArguments arguments;
};

inline constexpr uint32_t kChunk = 32;  // tokens

struct ChunkBuffers {
  DeltaBuffers layer;
  InOut chunk_values;  // [record][token][value]: V, and then O
  InOut operands;
  InOut chunk_decays;
};

// Makes each chunk's operands, which do not depend on the state.
struct DeltaPrepare {
  struct Constants {
    DeltaConstants layer;
    uint32_t size;  // of a matrix instruction
  } constants;
  ChunkBuffers buffers;
  DeltaArguments arguments;
};

// Carries the state through a span's chunks.
struct DeltaScan {
  struct Constants {
    DeltaConstants layer;
    uint32_t size;     // of a matrix instruction
    uint32_t columns;  // of the state, in a workgroup
  } constants;
  ChunkBuffers buffers;
  DeltaArguments arguments;
};

// The gated norm after DeltaScan.
struct DeltaOutput {
  DeltaConstants constants;
  struct Buffers {
    ChunkBuffers chunks;
    In rows;
  } buffers;
  DeltaArguments arguments;
};

}  // namespace ridge::gpu::params
