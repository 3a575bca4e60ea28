#pragma once

#include <vector>

#include "backend/gpu/kernels/common/variant_choice.h"

namespace ridge::gpu {

enum class Method {
  Matvec,  // a few tokens, in one dispatch
  Direct,  // a few dozen tokens, on matrix units whose operands stay in registers
  Wide,    // eight tokens at a time, with packed dot products
  Rows,    // tiles on matrix units whose weights stay in registers
  Matrix,  // tiles on matrix units
  Scalar,  // tiles without them
  Dot2,    // the same, with dot products of two f16
};

enum class Arithmetic {
  Float,      // f16 operands, or f32 in a Matvec
  Blockwise,  // int8, with a scale for every 32 values
  Rotated,    // int8, with one scale a row
};

struct Extent {
  uint32_t tokens = 0;
  uint32_t rows = 0;
};

struct ProjectVariant : Variant {
  Method method = Method::Matvec;
  Arithmetic arithmetic = Arithmetic::Float;

  uint32_t slices = 0;  // of a workgroup, unless it takes tiles

  Extent tile;        // of a workgroup
  Extent part;        // of a subgroup (Matrix) or a thread (Scalar)
  uint32_t step = 4;  // 16-byte words of each row that are staged at once
  uint32_t stages = 1;
  uint32_t workgroups = 0;  // the columns are split to make about so many
  bool swizzled = false;
  MatrixShape instruction{16, 16};
  MatrixLayout layout;

  bool rotates() const { return arithmetic == Arithmetic::Rotated; }
  bool is_narrow() const { return method < Method::Wide; }
  uint32_t tile_threads(uint32_t lanes) const;

  // The shared memory that each slice takes; in a Matvec, for each token.
  uint32_t slice_bytes() const;
};

// Those that the device can run, with their tiles fitted to its matrix instructions.
std::vector<ProjectVariant> project_variants(const Features& features);
std::vector<ProjectVariant> expert_variants(const Features& features);

// For a matrix of so many rows.
std::vector<Preference> default_project_variants(uint32_t rows);

}  // namespace ridge::gpu
