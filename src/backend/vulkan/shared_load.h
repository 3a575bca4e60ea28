#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/lowered_plan.h"
#include "backend/vulkan/runtime/memory.h"
#include "backend/vulkan/runtime/pipelines.h"

namespace ridge::vulkan {

// Runs the plan's preparation on buffers that hold their first content.
std::unique_ptr<Program> start_program(const Device& device, Pipelines& pipelines, std::unique_ptr<LoweredPlan> lowered,
                                       Buffers buffers);

// Loads the plan once for each of the options, which have one capacity. Buffers that would be alike are one buffer.
std::vector<std::unique_ptr<Program>> load_programs(const Device& device, Pipelines& pipelines, const Plan& plan,
                                                    std::span<const LoadOptions> options);

}  // namespace ridge::vulkan
