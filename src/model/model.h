#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/checkpoint.h"
#include "graph/plan.h"

namespace ridge {

// The values that a model's publisher recommends, where there are any.
struct SamplingDefaults {
  std::optional<float> temperature;  // 0 if the publisher asks for greedy decoding
  std::optional<uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

struct Model {
  std::string architecture;  // as GGUF names it: "qwen35", "llama", "gemma4"...
  uint32_t vocabulary_size = 0;
  uint32_t trained_context = 0;
  uint32_t layers = 0;
  uint64_t parameters = 0;  // those that the plan uses; a tied embedding counts once
  SamplingDefaults sampling;
  Plan plan;
};

// Copies no matrix, so it is quick, and the result may outlive the checkpoint. Throws InputError for a model that Ridge
// would compute wrongly.
Model load_model(const Checkpoint& checkpoint);

}  // namespace ridge
