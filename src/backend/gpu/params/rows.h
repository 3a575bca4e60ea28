#pragma once

// The kernels of the ops that multiply by no matrix: embed, gather and add.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

// For decoding single rows of a table.
struct TableConstants {
  BankConstants bank;
  Flag prerotated;
  Flag scaled;  // by AWQ's input scales
};

struct Embed {
  TableConstants constants;
  struct Buffers {
    In bank;
    In rows;
    Out results;
    In input_scales;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    float scale;
  } arguments;
};

struct Gather {
  struct Buffers {
    In outputs;
    In sources;
    Out results;
  } buffers;
  struct Arguments {
    View source;
    View result;
    uint32_t width;
  } arguments;
};

struct AddNormed {
  struct Constants {
    uint32_t quads;  // of a row
    Flag pair;
    Flag gated;
    Flag clears;
  } constants;
  struct Buffers {
    In weights;  // of the norm, and then of the pair's two
    In sources;
    In seconds;
    In bases;
    InOut results;
    Out zeros;
  } buffers;
  struct Arguments {
    View source;
    View second;
    View base;
    View result;
    View cleared;
    float scale;
    float epsilon;
    float first_epsilon;
    float second_epsilon;
  } arguments;
};

}  // namespace ridge::gpu::params
