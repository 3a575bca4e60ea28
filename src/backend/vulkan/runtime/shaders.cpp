#include "backend/vulkan/runtime/shaders.h"

#include <algorithm>

#include "base/error.h"

namespace ridge::vulkan {

const Shader& shader_of(const gpu::PipelineKey& pipeline) {
  const auto shader = std::ranges::find(shaders(), pipeline.shader, &Shader::name);
  if (shader == shaders().end() || shader->params != pipeline.params)
    throw Error("this build has no kernel {} with such arguments; please report this", pipeline.shader);
  return *shader;
}

gpu::Words specialisation_of(const gpu::PipelineKey& pipeline, uint32_t usual_subgroup) {
  gpu::Words values(kSubgroupId + 1 + pipeline.constants.size());
  values[kThreadsId] = pipeline.threads;
  values[kSubgroupId] = pipeline.subgroup != 0 ? pipeline.subgroup : usual_subgroup;
  std::ranges::copy(pipeline.constants, values.begin() + kSubgroupId + 1);
  return values;
}

}  // namespace ridge::vulkan
