#pragma once

// What the products of projections and of experts have in common.

#include "backend/gpu/dispatch.h"
#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/kernels/project/variants.h"

namespace ridge::gpu {

// As in epilogue.glsl.
enum class Finish : uint32_t {
  Store,
  StoreWithBias,
  Add,
  GateInterleaved,  // the activation of a tile's first 16 products times its last 16
  GateStored,       // the activation of the stored result times the product
};

// The shaders' constant, which also names the activation.
inline uint32_t finish_word(Finish finish, Epilogue epilogue) {
  return static_cast<uint32_t>(finish) + (finish >= Finish::GateInterleaved && epilogue == Epilogue::GeluGated ? 8 : 0);
}

uint64_t operand_bytes(uint64_t rows, uint32_t row_bytes);

// What must happen to inputs before they meet the bank, as in inputs.glsl.
uint32_t input_steps(bool normed, const Bank& bank);

PipelineKey quantiser(Arithmetic arithmetic, uint32_t columns, uint32_t steps, const Features& features);

// How a variant divides a product of quantised tokens between workgroups.
struct Tiling {
  std::string_view shader;
  uint32_t threads;
  Extent tile;
  Words constants;
};

Tiling tiling_of(const ProjectVariant& variant, uint32_t columns, bool split = false);

}  // namespace ridge::gpu
