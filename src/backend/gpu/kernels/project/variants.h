#pragma once

// What describes a variant of a projection, or of the experts' products.

#include "backend/gpu/dispatch.h"
#include "backend/gpu/kernels/common/variant_choice.h"
#include "backend/gpu/params/project.h"

namespace ridge::gpu {

enum class Method {
  Matvec,  // a few tokens, in one dispatch
  Direct,  // a few dozen tokens, on matrix units whose operands stay in registers
  Wide,    // eight tokens at a time, with packed dot products
  Tiles,   // many tokens
};

enum class Arithmetic {
  Float,      // f16 operands, or f32 in a Matvec
  Blockwise,  // int8, with a scale for every 32 values
  Rotated,    // int8, with one scale a row
  Nibbles,    // MQ4's own codes, and inputs of four bits with a scale for every 128
};

struct Extent {
  uint32_t tokens = 0;
  uint32_t rows = 0;
};

// Except in tiles, a workgroup's threads form slices of this many, which divide the columns between them in units.
inline constexpr uint32_t kSliceThreads = 32;
inline constexpr uint32_t kUnitColumns = 256;

struct ProjectVariant : Variant {
  std::string_view shader;
  Method method = Method::Matvec;
  Arithmetic arithmetic = Arithmetic::Float;
  uint32_t slices = 0;  // at most
  Extent tile;          // of a workgroup

  // Only for direct products. It takes more registers, and so suits workgroups of few slices.
  bool fetches_ahead = false;

  // Only for tiles.
  uint32_t threads = 0;
  uint32_t workgroups = 0;  // the columns are split to make about so many
  params::TileConstants tiling{};

  bool rotates() const { return arithmetic == Arithmetic::Rotated; }
  bool in_nibbles() const { return arithmetic == Arithmetic::Nibbles; }
  bool is_narrow() const { return method == Method::Matvec || method == Method::Direct; }
};

}  // namespace ridge::gpu
