#pragma once

// The SPIR-V that the build embeds.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <typeindex>

#include "backend/gpu/dispatch.h"

namespace ridge::vulkan {

struct Shader {
  std::string_view name;
  std::type_index params;  // its struct in backend/gpu/params/
  std::span<const uint32_t> code;
  std::span<const uint32_t> fenced_code;  // empty if decode steps do not use it
};

std::span<const Shader> shaders();

// Changes with any of them.
const std::string& shaders_fingerprint();

// Throws if there is none of that name, or if it was built for another struct.
const Shader& shader_of(const gpu::PipelineKey& pipeline);

// The values of the specialisation constants, by their ids. The pipeline's own follow these two.
inline constexpr uint32_t kThreadsId = 0;
inline constexpr uint32_t kSubgroupId = 1;
gpu::Words specialisation_of(const gpu::PipelineKey& pipeline, uint32_t usual_subgroup);

}  // namespace ridge::vulkan
