#include "model/corrections.h"

#include <gtest/gtest.h>

#include <cmath>

namespace ridge {
namespace {

using namespace std::string_view_literals;

bool is_corrected(std::string_view architecture, const Metadata::Entries& settings) {
  Checkpoint::Contents contents;
  for (const auto& [key, value] : settings) contents.metadata.add(std::string(architecture) + '.' + key, value);
  return has_corrected_arithmetic(Checkpoint(std::move(contents)), architecture);
}

Metadata::Entries with(Metadata::Entries settings, const std::string& key, const Metadata::Value& value) {
  settings.insert_or_assign(key, value);
  return settings;
}

TEST(Corrections, OllamasGemma3) {
  const Metadata::Entries usual{
      {"rope.freq_base", 1e6}, {"attention.layer_norm_rms_epsilon", 1e-6}, {"context_length", int64_t{131072}}};
  const Metadata::Entries ollamas = with(usual, "mm.tokens_per_image", int64_t{256});
  EXPECT_FALSE(is_corrected("gemma3", usual));
  EXPECT_TRUE(is_corrected("gemma3", ollamas));
  EXPECT_FALSE(is_corrected("gemma3", with(ollamas, "rope.scaling.factor", 8.0)));
  EXPECT_TRUE(is_corrected("gemma3", {}));
  EXPECT_TRUE(is_corrected("gemma3", {{"rope.global.freq_base", 1e6}}));
  EXPECT_FALSE(is_corrected("llama", {}));
}

TEST(Corrections, Yarn) {
  const Metadata::Entries yarn{{"rope.scaling.type", "yarn"sv}, {"rope.scaling.factor", 4.0}};
  EXPECT_FALSE(is_corrected("qwen3", yarn));
  EXPECT_FALSE(is_corrected("qwen3", with(yarn, "rope.scaling.yarn_truncate", true)));
  EXPECT_TRUE(is_corrected("qwen3", with(yarn, "rope.scaling.yarn_truncate", false)));
  EXPECT_FALSE(is_corrected("qwen3", with(yarn, "rope.scaling.yarn_attn_factor", 1.25)));
  EXPECT_TRUE(is_corrected("qwen3", with(yarn, "rope.scaling.yarn_attn_factor", 1 / (1 + 0.1 * std::log(4)))));
  EXPECT_FALSE(is_corrected("qwen3", with(yarn, "rope.scaling.yarn_beta_fast", 64.0)));
  EXPECT_FALSE(is_corrected("qwen3", with(yarn, "rope.scaling.beta_fast", 32.0)));
  EXPECT_TRUE(is_corrected("qwen3", with(yarn, "rope.scaling.beta_fast", 64.0)));
}

TEST(Corrections, HeadOrderAndExpertWeights) {
  EXPECT_FALSE(is_corrected("qwen35", {{"ssm.v_head_reordered", true}}));
  EXPECT_TRUE(is_corrected("qwen35", {{"ssm.v_head_reordered", false}}));
  const Metadata::Entries experts{{"expert_count", int64_t{8}}};
  EXPECT_FALSE(is_corrected("qwen35moe", with(experts, "expert_weights_norm", true)));
  EXPECT_TRUE(is_corrected("qwen35moe", with(experts, "expert_weights_norm", false)));
  EXPECT_FALSE(is_corrected("qwen3moe", with(experts, "expert_weights_norm", false)));
  EXPECT_TRUE(is_corrected("qwen3moe", with(experts, "norm_top_k_prob", false)));
}

}  // namespace
}  // namespace ridge
