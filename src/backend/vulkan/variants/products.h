#pragma once

// The rows of the projections' and the experts' tables, and how they are fitted to a device.

#include <functional>

#include "backend/vulkan/variants/library.h"

namespace ridge::vulkan {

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
  gpu::Method method;
  Units units;
  gpu::Arithmetic arithmetic;
};

// ProjectVariant and params::TileConstants explain the fields.
struct ProductRow {
  std::string_view name;
  Form form;
  uint32_t slices = 0;
  gpu::Extent tile;  // tokens, then rows of weights
  gpu::Extent part;
  uint32_t step = 0;
  uint32_t workgroups = 0;
  bool swizzled = false;
  bool fetches_ahead = false;
  bool keeps_step = false;  // another row is this one with the least step
};

// The pipeline that takes the most shared memory among those that a variant needs for a bank.
using LargestPipeline = std::function<gpu::PipelineKey(const gpu::ProjectVariant&, const gpu::params::BankConstants&)>;

// Those that the device can run for all the banks, with their tiles fitted to its matrix instructions.
std::vector<gpu::ProjectVariant> fitting_products(std::span<const ProductRow> table, const gpu::Features& features,
                                                  ShaderLibrary::Banks banks, const LargestPipeline& largest);

}  // namespace ridge::vulkan
