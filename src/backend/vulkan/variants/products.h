#pragma once

// Fits the rows of the projections' and the experts' tables to a device.

#include <functional>

#include "backend/gpu/kernels/project/product_table.h"
#include "backend/vulkan/variants/library.h"

namespace ridge::vulkan {

using gpu::Form;
using gpu::ProductRow;
using gpu::Units;

// The pipeline that takes the most shared memory among those that a variant needs for a bank.
using LargestPipeline = std::function<gpu::PipelineKey(const gpu::ProjectVariant&, const gpu::params::BankConstants&)>;

// Those that the device can run for all the banks, with their tiles fitted to its matrix instructions.
std::vector<gpu::ProjectVariant> fitting_products(std::span<const ProductRow> table, const gpu::Features& features,
                                                  ShaderLibrary::Banks banks, const LargestPipeline& largest);

}  // namespace ridge::vulkan
