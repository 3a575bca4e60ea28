#pragma once

// The kernels of a mixture of experts.

#include "backend/gpu/params/project.h"

namespace ridge::gpu::params {

// A token's routes are its chosen experts, best first, and then the shared ones.
struct Route {
  uint32_t expert;
  float weight;
};

// An expert's place is its first word in the layer's buffer or, with kStreamed, in the buffer of passing experts.
inline constexpr uint32_t kStreamed = 0x80000000;
inline constexpr uint32_t kAbsent = 0xFFFFFFFF;

// A layer that has all its experts on the device needs no table of places.
struct Slots {
  Flag whole;
  uint32_t routed;
  uint32_t first_routed_word;  // the shared experts come first
  uint32_t routed_words;
  uint32_t shared_words;
};

// Sorted rows that go to one expert, and that one workgroup multiplies.
struct Group {
  uint32_t first_row;
  uint32_t end_row;  // 0 if the group is unused
  uint32_t place;
  uint32_t expert;
};

struct RoutingConstants {
  uint32_t routed;  // numbers of experts
  uint32_t shared;
  uint32_t chosen;
  Flag renormalised;
  Flag scaled;  // by a factor for each expert
};

inline constexpr uint32_t kRouterSubgroups = 4;  // that have the same tokens

// Computes the router's logits, and from them perhaps the routes.
struct Router {
  struct Constants {
    RoutingConstants routing;
    uint32_t quads;   // of a row
    uint32_t tokens;  // of a subgroup
    uint32_t rows;
    Flag chooses;
    Flag norm;
    Flag biased;
  } constants;
  struct Buffers {
    In sources;
    In router;  // times the norm's weights
    In biases;
    InOut logits;
    InOut arrivals;  // zeros between dispatches
    Out routes;
    In expert_scales;
    Out host_routes;  // these two only for an offloaded layer
    Out host_rows;
  } buffers;
  struct Arguments {
    View source;
    uint32_t tokens;
    float epsilon;
    uint32_t exported_tokens;
  } arguments;
};

// Multiplies each of a few tokens by its experts.
struct ExpertMatvec {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    InputConstants inputs;
    RoutingConstants routing;
    Flag chooses;  // finds the routes from the logits, and writes them
  } constants;
  struct Buffers {
    ProductBuffers product;
    In expert_scales;
    In sources;
    In norm_weights;
    In places;
    InOut routes;
    In logits;
    In all_tables;
    RoundingBuffers rounding;
  } buffers;
  struct Arguments {
    Bank both;  // of the routed and the shared experts
    View result;
    View source;
    View bias;  // a row for each expert
    Slots slots;
    float epsilon;
    Rounding rounding;
  } arguments;
};

// Each expert's sorted rows start at a multiple of this, because matrix instructions store as many rows at once.
inline constexpr uint32_t kSortedRowAlignment = 16;

// Sorts the routes by expert, and cuts each expert's rows into groups.
struct SortRoutes {
  struct Constants {
    uint32_t experts;
    uint32_t routes;  // of a token
  } constants;
  struct Buffers {
    In routes;
    In places;
    In token_scales;
    Out groups;
    Out row_tokens;
    Out row_scales;
    Out route_rows;
  } buffers;
  struct Arguments {
    Slots slots;
    uint32_t tokens;
    uint32_t group_rows;
    uint32_t most_groups;
  } arguments;
};

// Multiplies each group of sorted rows by its expert.
struct ExpertTiles {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    TileConstants tile;
    LayoutConstants layout;  // only for the direct variants
  } constants;
  struct Buffers {
    ProductBuffers product;
    In token_words;
    In token_scales;
    In factors;  // in blockwise int8, the scale and sum of each block of the tokens
    In groups;
    In row_tokens;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank both;
    View result;
    View bias;  // a row for each expert
    uint32_t routed;
    Flag gathers;       // the operand has a row for each token, and not one for each sorted row
    uint32_t streamed;  // kStreamed if the bank holds the passing experts
  } arguments;
};

// Adds to each token the weighted results of its routes.
struct Combine {
  struct Constants {
    uint32_t routes;  // of a token
  } constants;
  struct Buffers {
    In routes;
    In route_rows;
    In parts;
    InOut results;
  } buffers;
  struct Arguments {
    View part;
    View result;
    uint32_t quads;
  } arguments;
};

// Adds what the CPU's experts gave.
struct AddHostSums {
  struct Buffers {
    In host_sums;
    InOut results;
  } buffers;
  struct Arguments {
    View result;
    uint32_t quads;
  } arguments;
};

}  // namespace ridge::gpu::params
