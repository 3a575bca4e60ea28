#pragma once

// The function that builds each architecture's plan.

#include "graph/plan.h"
#include "model/settings.h"
#include "model/shape.h"
#include "model/weights.h"

namespace ridge {

struct DraftHead;

Plan plan_gemma3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_gemma4(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_llama(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen2(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen3(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen35_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);
Plan plan_qwen4exp(const Settings& settings, const Shape& shape, Weights& weights);
Plan plan_qwen4exp_with_head(const Settings& settings, const Shape& shape, Weights& weights, const DraftHead* head);

}  // namespace ridge
