#pragma once

// The kernels that only a block drafter has.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct Tap {
  struct Buffers {
    In sources;
    Out results;
  } buffers;
  struct Arguments {
    View source;
    View result;
    uint32_t quads;  // of a stream
    uint32_t streams;
  } arguments;
};

struct BlockConvolution {
  struct Constants {
    uint32_t columns;
    uint32_t taps;
    uint32_t group;
    Flag normed;
    Flag adds;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In sources;
    In changes;
    In weights;  // each tap's base, and then the norm's
    InOut results;
    RoundingBuffers rounding;
  } buffers;
  struct Arguments {
    View source;
    View change;
    View result;
    float epsilon;
    Rounding rounding;
  } arguments;
};

struct ChainLink {
  struct Buffers {
    In spans;
    InOut logits;
    In biases;
    Out results;
  } buffers;
  struct Arguments {
    View logit;
    View bias;
    View result;
    uint32_t columns;
    uint32_t first_row;
    uint32_t draft;
    float cap;
  } arguments;
};

}  // namespace ridge::gpu::params
