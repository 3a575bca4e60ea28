#pragma once

// Turns a checkpoint into a model: its plan, sizes and sampling defaults.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "format/checkpoint.h"
#include "graph/plan.h"
#include "model/model_kind.h"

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

// Which rows of an input make its vector. The numbers are GGUF's.
enum class Pooling : uint32_t { Mean = 1, First, Last };

// What a reranker's plan must know of its tokenizer.
struct RankingTokens {
  uint32_t separator = 0;  // ends the query, in an encoder
  uint32_t yes = 0;        // a decoder's two answers
  uint32_t no = 0;
};

struct Model {
  std::string architecture;  // as GGUF names it: "qwen35", "llama", "gemma4"...
  uint32_t vocabulary_size = 0;
  uint32_t trained_context = 0;
  uint32_t layers = 0;
  uint64_t parameters = 0;    // those that the plan uses; a tied embedding counts once
  SamplingDefaults sampling;  // the file's
  // For a model that can think. They differ from the file's where the publisher has a set of values for each mode.
  SamplingDefaults thinking_sampling;
  SamplingDefaults direct_sampling;
  std::vector<uint32_t> suppressed_tokens;  // never to be drawn; rising, and within the vocabulary
  Plan plan;

  // The other kinds' plans yield a vector: an embedding, or one logit for the odds that a document is relevant.
  ModelKind kind = ModelKind::Chat;
  Pooling pooling = Pooling::Mean;
  uint32_t usual_length = 0;  // of their longest input, as published
};

// Copies no matrix, so it is quick, and the result may outlive the checkpoint. Throws InputError for a model that Ridge
// would compute wrongly, or that is not for chat.
Model load_model(const Checkpoint& checkpoint);

// The same for a model of any kind. Without its tokens, a reranker's plan can be sized and timed but scores wrongly.
Model load_any_model(const Checkpoint& checkpoint, const RankingTokens& tokens = {});

// Those of load_model's refusals that need no tensor: another architecture, another engine's quantisation, a file that
// is no model, or a setting that Ridge does not compute. So a checkpoint of only its metadata will do.
void refuse_unsupported(const Checkpoint& checkpoint);

}  // namespace ridge
