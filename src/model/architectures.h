#pragma once

// The function that builds each architecture's plan.

#include <array>

#include "graph/plan.h"
#include "model/settings.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

struct DraftHead;
struct VectorHead;

Plan plan_gemma3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_gemma4(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_gpt_oss(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_llama(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_mistral3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_muse_glimmer(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen2(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);
Plan plan_qwen3next(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen3next_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);
Plan plan_qwen4exp(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen4exp_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);
Shape read_mistral3_shape(const Settings& settings);

// The settings that an architecture computes, and for which others are refused.
inline constexpr auto kGptOssKeys = std::to_array<Names>({{"swiglu_clamp", "swiglu_limit"}});
inline constexpr auto kMistral3Keys = std::to_array<Names>({
    {"attention.temperature_scale", "rope_parameters.llama_4_scaling_beta"},
    {"", "rope_scaling.llama_4_scaling_beta"},
});
inline constexpr auto kMuseGlimmerKeys = std::to_array<Names>({
    {"final_logit_softcapping", "final_logit_softcapping"},
    {"logit_scale", ""},
    {"post_norm_epsilon", ""},
});

// Of embedding and reranking models.
Plan plan_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Plan plan_nomic_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Plan plan_qwen3_vector(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Shape read_bert_shape(const Settings& settings);
Shape read_nomic_bert_shape(const Settings& settings);

}  // namespace ridge
