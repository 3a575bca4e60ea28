#pragma once

// What the projections' and the experts' tables have in common.

#include "backend/gpu/kernels/project/product_table.h"
#include "backend/hip/variants/kernel_table.h"
#include "backend/hip/variants/library.h"

namespace ridge::hip {

using gpu::Form;
using gpu::ProductRow;
using gpu::Units;

// Those that the device can run for all the banks. A tiled kernel multiplies on matrix units where there are any, and
// with dot products elsewhere, and has a row for either. A row's `part` is that of a wave.
std::vector<gpu::ProjectVariant> offered_products(std::span<const ProductRow> table, const gpu::Features& features,
                                                  ModuleLibrary::Banks banks);

std::string tile_form(const gpu::params::TileConstants& tile);

template <class Params>
KernelEntry tiled_kernel(std::string_view shader, std::string_view module) {
  return kernel<Params>(shader, module, [](const auto& constants, uint32_t) { return tile_form(constants.tile); });
}

}  // namespace ridge::hip
