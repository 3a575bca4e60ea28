#pragma once

// Adds a block drafter's ops to a model's plan. With c = N(merge [the tapped hidden states]; merge_norm), each token
// that the model reads gives each of the drafter's layers the key and the value of c. A block then runs through those
// layers as tokens do through a decoder's, and attends to those keys and to its own.

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/plan.h"

namespace ridge {

// What a drafter is made of, whatever file it came from.
struct BlockNetwork {
  // DFlash2 convolves a branch's normalised input n, and then its result. Both take their changes from projection n.
  struct Convolutions {
    Matrix projection;        // rows by [side][tap][group]
    std::vector<float> base;  // [side][tap][channel]
    uint32_t group = 0;
  };

  // What surrounds attention, or the feed-forward block.
  struct Branch {
    Norm norm;
    Matrix output;
    std::optional<Convolutions> convolutions;
    std::optional<Norm> post_norm;  // of the result; not with convolutions
    float scale = 1;                // of the residual afterwards; only with a post_norm
  };

  struct Layer {
    Branch mixing;
    Project::Part query;
    std::vector<Project::Part> key_and_value;  // or one for both
    Attention attention;                       // without its slices
    Branch feeding_forward;
    Matrix gate;
    Matrix up;
    Epilogue gating = Epilogue::SiluGated;
  };

  // DSpark adds weights table[the token before] to a row's logits.
  struct Markov {
    Matrix table;
    Matrix weights;
  };

  std::vector<uint32_t> taps;  // indices into Plan::hidden
  Matrix merge;
  Norm merge_norm;
  Embed embedding;  // without its slice
  std::vector<Layer> layers;
  Norm output_norm;
  Matrix output;
  float logit_scale = 1;
  float logit_cap = 0;
  std::optional<Project::Part> extras;  // times the normalised rows, for BlockDraft::extras
  std::optional<Markov> markov;
  BlockDraft block;  // without its ops and slices
};

Plan with_block_network(Plan plan, const BlockNetwork& network);

}  // namespace ridge
