#pragma once

// The function that builds each architecture's plan.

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
Plan plan_qwen2(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);
Plan plan_qwen4exp(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen4exp_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);

// Of embedding and reranking models.
Plan plan_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Plan plan_nomic_bert(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Plan plan_qwen3_vector(const Settings& settings, const Shape& shape, Weights& weights, const VectorHead& head);
Shape read_bert_shape(const Settings& settings);
Shape read_nomic_bert_shape(const Settings& settings);

}  // namespace ridge
