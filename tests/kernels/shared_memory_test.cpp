// The shared memory that is read from the shaders, and the variants that it lets a device have.

#include "backend/vulkan/runtime/shared_memory.h"

#include <gtest/gtest.h>

#include "backend/gpu/kernels/common/banks.h"
#include "backend/gpu/params/attention.h"
#include "backend/vulkan/variants/library.h"

namespace ridge::test {
namespace {

namespace params = gpu::params;
using enum WeightType;

uint32_t bytes_of(const gpu::PipelineKey& pipeline) {
  return vulkan::shared_bytes(vulkan::shader_of(pipeline), vulkan::specialisation_of(pipeline, 32));
}

params::BankConstants bank_of(const std::vector<WeightType>& types) {
  gpu::Bank bank{.columns = 4096};
  for (const WeightType type : types) bank.segments.push_back({.type = type});
  return bank.constants();
}

uint32_t matvec_bytes(const std::vector<WeightType>& types, uint32_t tokens) {
  return bytes_of(gpu::pipeline_of<params::Matvec>({.shader = "matvec_int8", .threads = 256},
                                                   {.bank = bank_of(types), .tokens = tokens}));
}

// An array that a pipeline does not use has one element.
constexpr uint32_t kUnusedArray = 16;

TEST(SharedMemory, IsWhatTheSourcesDeclare) {
  // For each of 8 slices and each token: 256 inputs, 8 blocks' terms, 32 sums, and a sum of squares.
  for (const uint32_t tokens : {1U, 4U})
    EXPECT_EQ(matvec_bytes({Q4_K}, tokens), 8 * tokens * (256 + 8 * 16 + 32 * 4 + 4) + kUnusedArray);

  params::Tiles::Constants tiles{.bank = bank_of({}),
                                 .tile = {.tile_tokens = 256, .tile_rows = 128, .step = 4, .size = 16, .depth = 16}};
  EXPECT_EQ(bytes_of(gpu::pipeline_of<params::Tiles>({.shader = "tiles_int8", .threads = 256}, tiles)),
            384 * 5 * 16 + 2 * kUnusedArray);
  tiles.tile.swizzled = true;
  EXPECT_EQ(bytes_of(gpu::pipeline_of<params::Tiles>({.shader = "tiles_int8", .threads = 256}, tiles)),
            384 * 4 * 16 + 2 * kUnusedArray);

  // A slab of keys or values, and for each row its parts' scores, its probabilities and a factor.
  for (const uint32_t head_size : {256U, 512U}) {
    EXPECT_EQ(bytes_of(gpu::pipeline_of<params::Flash>({.shader = "flash_matrix", .threads = 128},
                                                       {.heads = {.head_size = head_size}, .rows = 32, .parts = 2})),
              256 * 80 + 32 * (2 * 144 + 80 + 4));
  }
}

TEST(SharedMemory, CanBeComputedForEveryShader) {
  const std::vector<uint32_t> constants(64, 32);
  for (const vulkan::Shader& shader : vulkan::shaders())
    EXPECT_NO_THROW(vulkan::shared_bytes(shader, constants)) << shader.name;
}

TEST(SharedMemory, HoldsTheTablesThatBanksAreCutBy) {
  const uint32_t without = matvec_bytes({Q4_K}, 1) - kUnusedArray;
  const std::vector<WeightType> types{Q4_0,  IQ4_NL,  IQ4_XS, MXFP4, IQ2_XXS, IQ2_XS,
                                      IQ2_S, IQ3_XXS, IQ3_S,  IQ1_S, IQ1_M};
  for (const WeightType first : types) {
    for (const WeightType second : types) {
      EXPECT_EQ(matvec_bytes({first, second}, 1) - without, std::max(gpu::table_bytes({first, second}), kUnusedArray))
          << info(first).name << " and " << info(second).name;
    }
  }
}

TEST(SharedMemory, DecidesWhichVariantsAreOffered) {
  const auto offers = [](uint32_t shared_bytes, WeightType type, std::string_view name) {
    const gpu::Features features{.subgroup = 32,
                                 .shared_bytes = shared_bytes,
                                 .workgroup_threads = 1024,
                                 .f16_matrix = {.size = 16, .depth = 16}};
    const std::vector<VariantInfo> offered =
        gpu::infos_of(vulkan::kShaderLibrary.project_variants(features, std::vector{bank_of({type})}));
    return std::ranges::count(offered, name, &VariantInfo::name) == 1;
  };
  constexpr uint32_t kDeepTile = 256 * 9 * 16 + 2 * kUnusedArray;
  EXPECT_TRUE(offers(kDeepTile, Q4_K, "f16_128x128_deep"));
  EXPECT_FALSE(offers(kDeepTile - 1, Q4_K, "f16_128x128_deep"));
  EXPECT_FALSE(offers(kDeepTile, IQ2_S, "f16_128x128_deep"));
  EXPECT_TRUE(offers(kDeepTile, IQ2_S, "f16_128x128"));
}

}  // namespace
}  // namespace ridge::test
