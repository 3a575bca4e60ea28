#include "model/sampling_defaults.h"

#include <set>

#include "base/error.h"
#include "model/settings.h"

namespace ridge {
namespace {

// A value that makes no sense counts as unpublished: it is no reason to refuse the model.
SamplingDefaults published_values(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const auto read = [&](Names names, double least, double most) -> std::optional<float> {
    const std::optional<double> value =
        metadata.real(checkpoint.container() == Container::Gguf ? format_text("general.sampling.{}", names.gguf)
                                                                : format_text("generation.{}", names.hugging_face));
    return value >= least && value <= most ? value : std::nullopt;
  };
  const bool greedy = metadata.flag("generation.do_sample") == false;
  return {
      .temperature = greedy ? 0 : read({"temp", "temperature"}, 0, 100),
      .top_k = read({"top_k", "top_k"}, 0, 1 << 24),
      .top_p = read({"top_p", "top_p"}, 0.001, 1),
      .min_p = read({"min_p", "min_p"}, 0, 1),
      .repeat_penalty = read({"penalty_repeat", "repetition_penalty"}, 0.01, 100),
      .presence_penalty = read({"penalty_present", "presence_penalty"}, -2, 2),
      .frequency_penalty = read({"penalty_freq", "frequency_penalty"}, -2, 2),
  };
}

SamplingDefaults overlaid(SamplingDefaults values, const SamplingDefaults& over) {
  if (over.top_k) values.top_k = over.top_k;
  using Values = SamplingDefaults;
  for (const auto field : {&Values::temperature, &Values::top_p, &Values::min_p, &Values::repeat_penalty,
                           &Values::presence_penalty, &Values::frequency_penalty}) {
    if (over.*field) values.*field = over.*field;
  }
  return values;
}

// A token that the model cannot give needs no suppressing.
std::vector<uint32_t> suppressed_tokens(const Metadata& metadata, uint32_t vocabulary_size) {
  std::set<uint32_t> tokens;
  for (const char* key : {"tokenizer.ggml.suppress_tokens", "generation.suppress_tokens"}) {
    for (const int64_t token : metadata.integers(key)) {
      if (token >= 0 && token < vocabulary_size) tokens.insert(token);
    }
  }
  if (tokens.size() == vocabulary_size) {
    throw InputError("the model's suppress_tokens leave no token to draw; download or convert it again");
  }
  return {tokens.begin(), tokens.end()};
}

}  // namespace

void read_sampling(const Checkpoint& checkpoint, const ModeSampling& modes, Model& model) {
  model.sampling = published_values(checkpoint);
  model.thinking_sampling = overlaid(modes.thinking, model.sampling);
  model.direct_sampling = overlaid(model.thinking_sampling, modes.direct);
  model.suppressed_tokens = suppressed_tokens(checkpoint.metadata(), model.vocabulary_size);
}

}  // namespace ridge
