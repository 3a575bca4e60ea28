// What is left of a shader for one pipeline. The tests of the ops run the results under the validation layer.

#include "backend/vulkan/runtime/dead_code.h"

#include <gtest/gtest.h>

#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/params/project.h"
#include "backend/vulkan/runtime/shaders.h"

namespace ridge::test {
namespace {

gpu::PipelineKey matvec_for(const std::vector<WeightType>& types) {
  gpu::Bank bank{.columns = 4096};
  for (const WeightType type : types) bank.segments.push_back({.type = type});
  return gpu::pipeline_of<gpu::params::Matvec>({.shader = "matvec_int8", .threads = 256},
                                               {.bank = bank.constants(), .tokens = 1});
}

std::vector<uint32_t> live_code(const gpu::PipelineKey& pipeline) {
  return vulkan::without_dead_code(vulkan::shader_of(pipeline).code, vulkan::specialisation_of(pipeline, 32));
}

TEST(DeadCode, AProductKeepsOnlyTheDecodersOfItsOwnTypes) {
  const gpu::PipelineKey one = matvec_for({WeightType::Q4_K});
  EXPECT_LT(live_code(one).size(), vulkan::shader_of(one).code.size() / 5);
  EXPECT_GT(live_code(matvec_for({WeightType::Q4_K, WeightType::Q6_K})).size(), live_code(one).size() * 3 / 2);
}

TEST(DeadCode, ASecondPassFindsNoMore) {
  const gpu::PipelineKey pipeline = matvec_for({WeightType::Q6_K});
  const std::vector<uint32_t> once = live_code(pipeline);
  EXPECT_EQ(vulkan::without_dead_code(once, vulkan::specialisation_of(pipeline, 32)), once);
}

}  // namespace
}  // namespace ridge::test
