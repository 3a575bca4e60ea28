#pragma once

// The kernels that only a draft head has.

#include "backend/gpu/params/rows.h"

namespace ridge::gpu::params {

struct Join {
  struct Constants {
    uint32_t quads;  // of a stream
    Flag joins;
    Flag moves_slot;
    Flag from_draft;
    Flag own_norm;
  } constants;
  struct Buffers {
    In spans;
    In rows;
    In embedded_sources;
    In hidden_sources;
    In norm_weights;  // of the embedding's norm, the hidden row's own, and the one after that
    InOut slots;
    Out results;
  } buffers;
  struct Arguments {
    View embedded;
    View hidden;
    View result;
    float embedding_epsilon;
    float own_epsilon;
    float hidden_epsilon;
  } arguments;
};

struct ScoreListed {
  TableConstants constants;
  struct Buffers {
    In bank;
    In outputs;
    In listed;
    In input_scales;
    In all_tables;
    In sources;
    In norm_weights;
    Out results;
  } buffers;
  struct Arguments {
    Bank bank;
    View source;
    View result;
    Flag normed;
    float epsilon;
  } arguments;
};

}  // namespace ridge::gpu::params
