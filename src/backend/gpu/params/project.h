#pragma once

// The kernels of a projection. Those that round inputs also serve the experts.

#include "backend/gpu/params/common.h"

namespace ridge::gpu::params {

// What happens to a finished product.
enum class Finish : uint32_t {
  Store,
  Add,
  GateInterleaved,  // the activation of a tile's first 16 products times its last 16
  GateStored,       // the activation of the stored result times the product
};

struct EpilogueConstants {
  Finish finish;
  Flag gelu;     // the activation is SiLU otherwise
  Flag clamped;  // the gate is that of Epilogue::ClampGated
  Flag biased;   // each product first gets its row's bias
};

// What a product does to its inputs first.
struct InputConstants {
  Flag norm;
  Flag weighted;    // by the norm's weights, by the inverse of AWQ's scales, or by both
  Flag prerotated;  // the weights are of a rotated type, so the inputs need its whole rotation
};

struct ProductBuffers {
  In bank;
  InOut results;
  In biases;
};

// Multiplies a few tokens by a bank, with the norm and the rounding inside.
struct Matvec {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    InputConstants inputs;
    uint32_t tokens;  // of a workgroup
  } constants;
  struct Buffers {
    ProductBuffers product;
    In sources;
    In norm_weights;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    View source;
    uint32_t tokens;
    float epsilon;
  } arguments;
};

// Rounds tokens to f16 for Direct.
struct RoundUnits {
  struct Constants {
    uint32_t columns;
    InputConstants inputs;
    uint32_t together_bits;
  } constants;
  struct Buffers {
    In sources;
    In norm_weights;
    Out operand;
  } buffers;
  struct Arguments {
    View source;
  } arguments;
};

// Multiplies up to a few dozen tokens by a bank, decoding the weights straight into matrix operands.
struct Direct {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    Flag norm;
    uint32_t tokens;  // of a workgroup
    uint32_t rows;
    Flag fetches_ahead;
    uint32_t together_bits;  // neighbouring lanes read 2^together_bits blocks of a token
    LayoutConstants layout;
  } constants;
  struct Buffers {
    ProductBuffers product;
    InOut operand;  // which it may have to rescale
    In all_tables;
    RoundingBuffers rounding;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    uint32_t tokens;
    float epsilon;
    Rounding rounding;
  } arguments;
};

// An outlier is an input that holds more than 1 / kMostOutliers of its token's sum of squares. Models make such inputs
// for their attention sinks, and rounding them, or the weights that they meet, would swamp the rest of the product. So
// Quantise lists them for each token, and Complete multiplies them in f32.
struct Outlier {
  uint32_t column;
  float value;
};

inline constexpr uint32_t kMostOutliers = 8;
inline constexpr uint32_t kNoColumn = 0xFFFFFFFF;  // ends a list

// Rounds tokens to int8 or f16 for MatvecWide and Tiles.
struct Quantise {
  struct Constants {
    uint32_t columns;
    InputConstants inputs;
    Flag takes_outliers;
  } constants;
  struct Buffers {
    In sources;
    In norm_weights;
    Out operand;
    Out scales;
    Out terms;     // only for blockwise int8: each block's scale and sum
    Out outliers;  // only for rotated int8
  } buffers;
  struct Arguments {
    View source;
    float epsilon;
  } arguments;
};

// Multiplies tokens in blockwise int8 by a bank, eight at a time.
struct MatvecWide {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    uint32_t tokens;  // always 8; a plain constant would have the loops unrolled at every build
  } constants;
  struct Buffers {
    ProductBuffers product;
    In token_words;
    In token_scales;
    In token_terms;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    uint32_t tokens;
  } arguments;
};

// Finds the int8 scale of each of a bank's rows, for Expand.
struct MeasureRows {
  struct Constants {
    BankConstants bank;
    Flag prerotated;
  } constants;
  struct Buffers {
    In bank;
    Out scales;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
  } arguments;
};

// Writes some of a bank's tiles as rotated int8.
struct Expand {
  struct Constants {
    BankConstants bank;
    Flag prerotated;
  } constants;
  struct Buffers {
    In bank;
    In scales;
    Out operand;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    uint32_t first_tile;
  } arguments;
};

struct TileConstants {
  uint32_t tile_tokens;  // of a workgroup
  uint32_t tile_rows;
  uint32_t part_tokens;  // of a subgroup on matrix units, and otherwise of a thread
  uint32_t part_rows;
  uint32_t step;  // 16-byte words of each row that are staged at once
  uint32_t size;  // of a matrix instruction
  uint32_t depth;
  Flag swizzled;
};

// Multiplies many tokens by a bank or, in rotated int8, by its expanded weights.
struct Tiles {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    TileConstants tile;
    Flag split;
  } constants;
  struct Buffers {
    ProductBuffers product;
    In token_words;
    In token_scales;
    In factors;  // in blockwise int8, the scale and sum of each block of the tokens; in rotated int8, each row's scale
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    uint32_t tokens;
    uint32_t first_tile;  // this dispatch's share of the bank; expanded weights start with it
    uint32_t tiles;
    uint32_t split_words;   // if split, each layer of workgroups sums over so many words of the rows
    uint32_t split_tokens;  // and stores its results so many rows after the last one's
    Passes passes;          // which deal out the rows of workgroups
  } arguments;
};

// After Tiles, adds up the results of the splits and the products of the outliers.
struct Complete {
  struct Constants {
    BankConstants bank;
    EpilogueConstants epilogue;
    Flag outliers;
  } constants;
  struct Buffers {
    ProductBuffers product;
    In partials;
    In outliers;
    In all_tables;
  } buffers;
  struct Arguments {
    Bank bank;
    View result;
    uint32_t splits;  // 0 if the product has been finished in place
    uint32_t split_tokens;
  } arguments;
};

}  // namespace ridge::gpu::params
