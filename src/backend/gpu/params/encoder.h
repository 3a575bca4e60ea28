#pragma once

// The kernels of an encoder's ops. Its attention uses those of attention.h.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

struct AddPositions {
  struct Constants {
    uint32_t quads;   // of a row
    uint32_t places;  // rows of the positions
    Flag has_separator;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In positions;
    In types;
    InOut results;
  } buffers;
  struct Arguments {
    View result;
    uint32_t separator;
  } arguments;
};

struct LayerNorm {
  struct Constants {
    uint32_t quads;  // of a row
    Flag has_branch;
    Flag keeps_sum;  // in the input, which is then not the output
  } constants;
  struct Buffers {
    In weights;  // and then the biases
    InOut sources;
    In branches;
    Out results;
  } buffers;
  struct Arguments {
    View source;
    View branch;
    View result;
    float epsilon;
  } arguments;
};

enum class Curve : uint32_t { ErfGelu, TanhGelu, Tanh };

struct Activate {
  struct Constants {
    Curve curve;
  } constants;
  struct Buffers {
    InOut results;
  } buffers;
  struct Arguments {
    View result;
    uint32_t quads;
  } arguments;
};

// A workgroup takes so many quads of a row.
inline constexpr uint32_t kMeanQuads = 16;

struct Mean {
  struct Buffers {
    In spans;
    In rows;
    In outputs;
    In sources;
    Out results;
  } buffers;
  struct Arguments {
    View source;
    View result;
    uint32_t quads;
  } arguments;
};

}  // namespace ridge::gpu::params
