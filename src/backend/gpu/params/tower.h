#pragma once

// The kernels of the ops that only vision towers have.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct TurnHeads {
  struct Constants {
    uint32_t heads;
    uint32_t head_size;
    uint32_t gap;
    Flag has_norm;
    Flag has_turns;
  } constants;
  struct Buffers {
    In weights;
    In turns;
    InOut results;
  } buffers;
  struct Arguments {
    View turn;
    View result;
    float epsilon;
  } arguments;
};

struct Clamp {
  struct Constants {
    Flag has_norm;
    Flag gated;
  } constants;
  struct Buffers {
    In weights;
    In sources;
    InOut results;
  } buffers;
  struct Arguments {
    View source;
    View result;
    uint32_t quads;  // of a row
    float lowest;
    float highest;
    float epsilon;
  } arguments;
};

struct MergeRows {
  struct Constants {
    Flag averages;
  } constants;
  struct Buffers {
    In weights;  // the scale, and then the bias
    In sources;
    Out results;
  } buffers;
  struct Arguments {
    View source;
    View result;
    uint32_t quads;  // of an input row
    uint32_t count;
  } arguments;
};

}  // namespace ridge::gpu::params
