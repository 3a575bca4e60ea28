// Measures perplexity, and the divergence of a model's logits from saved ones.

#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "lab/acceptance.h"
#include "lab/npy.h"
#include "lab/subject.h"

namespace ridge {

// The most outputs that an evaluation needs at once: a row of logits is a megabyte.
inline constexpr uint32_t kEvalOutputs = 64;

struct Comparison {
  double mean_kl = 0;  // KL(reference || ours), in nats
  double max_kl = 0;
  double top1_agreement = 0;  // a fraction of the positions
  std::optional<double> reference_perplexity;
  std::optional<Acceptance> acceptance;  // of our tokens as drafts for the reference
};

struct Evaluation {
  uint32_t positions = 0;
  std::optional<double> perplexity;  // of every token but the first, if there are any
  std::optional<Comparison> comparison;
};

struct EvalStreams {
  NpyWriter* logits = nullptr;
  NpyReader* reference = nullptr;
  std::function<void(uint32_t positions)> on_progress;
  std::optional<SamplingSettings> sampling;  // for Comparison::acceptance
};

// Prefills the tokens at the engine's full batch size, and scores the logits of every position.
Evaluation evaluate(Engine& engine, std::span<const uint32_t> tokens, const EvalStreams& streams, unsigned threads = 0);

// The same for the logits of a block drafter, or of a draft head with a whole vocabulary. A position's are those of the
// `draft`th draft, after the text's own tokens as the earlier ones; the first positions have as many earlier ones as
// they can.
Evaluation evaluate_drafts(Engine& engine, std::span<const uint32_t> tokens, uint32_t draft,
                           const EvalStreams& streams);

struct EvalSettings {
  std::filesystem::path logits_file;         // to write, if it is not empty
  std::filesystem::path reference_file;      // to compare with, likewise
  std::optional<SamplingSettings> sampling;  // for Comparison::acceptance
  // With a number of drafts, the logits are those of the last draft.
  DraftSettings drafts{.speculation = Speculation()};
};

// Loads the model with room for the tokens, and evaluates them. If `on_progress` throws, no file is written.
Evaluation evaluate_model(const Subject& subject, std::span<const uint32_t> tokens, const EvalSettings& settings,
                          const std::function<void(uint32_t positions)>& on_progress);

}  // namespace ridge
