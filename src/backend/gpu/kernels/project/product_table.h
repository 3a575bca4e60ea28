#pragma once

// The rows of the back ends' tables of variants, for projections and for experts.

#include "backend/gpu/kernels/project/variants.h"

namespace ridge::gpu {

// What multiplies.
enum class Units {
  Scalar,
  Dot2,       // dot products of two f16
  Matrix,     // matrix units, with operands from shared memory
  Registers,  // matrix units, with weights decoded straight into registers
};

// A shader, and how it works.
struct Form {
  std::string_view shader;
  Method method;
  Units units;
  Arithmetic arithmetic;
};

// ProjectVariant and params::TileConstants explain the fields.
struct ProductRow {
  std::string_view name;
  Form form;
  uint32_t slices = 0;
  Extent tile;  // tokens, then rows of weights
  Extent part;
  uint32_t step = 0;
  uint32_t workgroups = 0;
  bool swizzled = false;
  bool fetches_ahead = false;
  bool keeps_step = false;  // another row is this one with the least step
};

// All but what depends on the device: its subgroup, and how its threads divide a tile.
ProjectVariant variant_of(const ProductRow& row);

// The most tokens with which a matrix of so many rows has too few tiles of 128 x 128 to fill a large GPU.
uint32_t too_few_for_large_tiles(uint32_t rows);

// Fewer workgroups than this leave a large GPU partly idle.
inline constexpr uint32_t kEnoughWorkgroups = 128;

}  // namespace ridge::gpu
