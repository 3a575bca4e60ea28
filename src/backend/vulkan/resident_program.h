#pragma once

// A program that stays in a card's memory: it keeps the card awake, yields to other programs, and moves back in.

#include <memory>

#include "backend/vulkan/runtime/pipelines.h"

namespace ridge::vulkan {

std::unique_ptr<Program> load_resident(const Device& device, Pipelines& pipelines, const Plan& plan,
                                       const LoadOptions& options, const VulkanOptions& settings);

}  // namespace ridge::vulkan
