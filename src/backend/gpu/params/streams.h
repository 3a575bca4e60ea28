#pragma once

// The kernels of the ops on a residual of several streams.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct Spread {
  struct Constants {
    uint32_t quads;  // of a stream
    Flag branch;
    Flag strengths;
    Flag norm;
  } constants;
  struct Buffers {
    InOut streams;
    In branches;
    In strengths;
    In norm_weights;
    Out results;
  } buffers;
  struct Arguments {
    View stream;
    View branch;
    View strength;
    View result;
    float epsilon;
  } arguments;
};

struct Silu {
  struct Buffers {
    InOut results;
  } buffers;
  struct Arguments {
    View result;
    uint32_t quads;
  } arguments;
};

struct Blend {
  struct Constants {
    uint32_t quads;  // of a stream
    uint32_t streams;
  } constants;
  struct Buffers {
    In streams;
    In gates;
    Out branches;
    Out results;
  } buffers;
  struct Arguments {
    View stream;
    View gate;
    View branch;
    View result;
  } arguments;
};

enum class NgramStep : uint32_t { Agree, Convolve, Remember };

struct NgramMix {
  struct Constants {
    NgramStep step;
    uint32_t quads;  // of a stream
    uint32_t streams;
    uint32_t taps;
    uint32_t dilation;
    uint32_t ring_tokens;
    uint32_t ring_floats;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In constants;  // the product of the key's and the query's norm, and then each tap times the convolution's norm
    In keys;
    In values;
    InOut agreements;  // the gate and the factor
    InOut ring;
    InOut results;
  } buffers;
  struct Arguments {
    View key;
    View value;
    View result;
    float key_epsilon;
    float query_epsilon;
    float convolution_epsilon;
  } arguments;
};

}  // namespace ridge::gpu::params
