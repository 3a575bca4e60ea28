#include "model/settings.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/error.h"

namespace ridge {
namespace {

// llama.cpp's keys, and Ollama's for the same settings.
constexpr auto kOllamaKeys = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"rope.freq_base", "rope.global.freq_base"},
    {"rope.freq_base_swa", "rope.local.freq_base"},
    {"rope.scaling.yarn_beta_fast", "rope.scaling.beta_fast"},
    {"rope.scaling.yarn_beta_slow", "rope.scaling.beta_slow"},
    {"rope.scaling.yarn_ext_factor", "rope.scaling.extrapolation_factor"},
    {"rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim"},
    {"attention.temperature_scale", "rope.scaling_beta"},
    {"expert_weights_norm", "norm_top_k_prob"},
});

}  // namespace

Settings::Settings(const Checkpoint& checkpoint, std::string_view architecture)
    : checkpoint_(checkpoint), metadata_(checkpoint.metadata()), from_gguf_(checkpoint.container() == Container::Gguf) {
  if (from_gguf_) {
    prefix_ = std::string(architecture) + '.';
  } else if (metadata_.contains("text_config.hidden_size")) {
    prefix_ = "text_config.";
  }
}

Settings Settings::under(std::string prefix) const {
  Settings other = *this;
  other.prefix_ = std::move(prefix);
  return other;
}

Settings Settings::except(std::span<const Names> own) const {
  Settings other = *this;
  other.hidden_ = own;
  return other;
}

std::string Settings::key(Names names) const {
  const auto convention = from_gguf_ ? &Names::gguf : &Names::hugging_face;
  const std::string_view name = names.*convention;
  // No reader gives a setting this name, so one that a convention lacks reads as absent.
  if (name.empty() || std::ranges::count(hidden_, name, convention) > 0) return {'\0'};
  std::string usual = prefix_ + std::string(name);
  if (!from_gguf_ || metadata_.contains(usual)) return usual;
  for (const auto& [llama_cpp, ollama] : kOllamaKeys) {
    if (name == llama_cpp && metadata_.contains(prefix_ + std::string(ollama))) return prefix_ + std::string(ollama);
  }
  return usual;
}

std::optional<int64_t> Settings::integer(Names names) const {
  const auto entry = metadata_.entries().find(key(names));
  if (entry == metadata_.entries().end()) return std::nullopt;
  const auto* layers = std::get_if<std::vector<int64_t>>(&entry->second);
  if (layers == nullptr || !from_gguf_) return metadata_.integer(entry->first);
  int64_t shared = 0;
  for (const int64_t value : *layers) {
    if (value == 0) continue;
    if (shared != 0 && value != shared) refuse(names, "Ridge needs the same number in every layer");
    shared = value;
  }
  return shared;
}

uint32_t Settings::count(Names names, uint32_t limit, std::optional<uint32_t> fallback) const {
  const int64_t value = integer(names).value_or(fallback.value_or(0));
  if (value < 1 || value > limit) refuse(names, format_text("Ridge needs 1 to {}", limit));
  return value;
}

double Settings::positive(Names names, std::optional<double> fallback) const {
  const double value = metadata_.real(key(names)).value_or(fallback.value_or(0));
  if (value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max()) return value;
  refuse(names, "Ridge needs a finite number above 0");
}

void Settings::require(Names names) const {
  if (!contains(names)) throw InputError("the model lacks the setting {}; download or convert it again", key(names));
}

void Settings::refuse(Names names, std::string_view objection) const {
  require(names);
  const auto entry = metadata_.entries().find(key(names));
  throw InputError("the model has {} = {}, but {}; use another model", entry->first, describe(entry->second),
                   objection);
}

}  // namespace ridge
