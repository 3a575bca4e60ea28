#pragma once

// The kernels that find the best candidates among an output's logits.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

inline constexpr uint32_t kPickParts = 128;  // of an output's logits, at most

// Adjusts one part of the logits, and ranks it.
struct PickParts {
  struct Constants {
    uint32_t own;  // logits of a thread
    float cap;     // 0 for none
  } constants;
  struct Buffers {
    In outputs;
    Out leaders;  // [output][candidate][part]
    Out masses;   // [output][part]: the peak, and the sum of exponentials relative to it
    In adjustments;
    InOut logits;
    In masks;
  } buffers;
  struct Arguments {
    View source;
    uint32_t vocabulary;
    Flag names_row;  // otherwise output i has row i of the logits
  } arguments;
};

// Merges the parts' rankings. Its form for a run of drafts also draws one, and makes that its span's next token.
struct PickMerge {
  struct Buffers {
    In outputs;
    In leaders;
    In masses;
    Out results;
    In fixed_tokens;  // of the draft head's columns, as floats
    In listed;
    InOut rows;
    InOut spans;
  } buffers;
  struct Arguments {
    uint32_t parts;
    uint32_t fixed_columns;
    uint32_t draft;  // which of the run
  } arguments;
};

}  // namespace ridge::gpu::params
