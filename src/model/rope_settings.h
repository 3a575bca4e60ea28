#pragma once

// Where each container keeps RoPE's settings.

#include <algorithm>
#include <cmath>
#include <deque>
#include <string>

#include "model/settings.h"
#include "model/shape.h"

namespace ridge {

// Some models have one RoPE for their windowed layers and one for the others.
enum class RopeLayers { All, Full, Windowed };

// Finds RoPE's settings, which config.json keeps in "rope_scaling", in "rope_parameters" or at its top, by its age.
class RopeSettings {
 public:
  explicit RopeSettings(const Settings& settings, RopeLayers layers = RopeLayers::All)
      : settings_(settings), layers_(layers) {}

  Names operator()(std::string_view gguf, std::string_view hugging_face) {
    if (layers_ == RopeLayers::Windowed) return windowed(gguf, hugging_face);
    for (const char* place : {"rope_scaling.", "rope_parameters.", "rope_parameters.full_attention."}) {
      const std::string_view name = names_.emplace_back(place + std::string(hugging_face));
      if (settings_.contains({"", name})) return {gguf, name};
    }
    return {gguf, hugging_face};
  }

  Names kind_key() {
    const Names old_key = (*this)("", "type");
    return settings_.contains(old_key) ? old_key : (*this)("rope.scaling.type", "rope_type");
  }

  // A GGUF that names no kind scales linearly, by a factor that is 1 if it too is absent.
  std::string_view kind() {
    const std::string_view named = settings_.text(kind_key()).value_or("");
    return !named.empty() ? named : settings_.from_gguf() ? "linear" : "default";
  }

  double base() {
    const double usual = layers_ == RopeLayers::Full ? 1e6 : 1e4;
    return settings_.positive((*this)("rope.freq_base", "rope_theta"), usual);
  }

  double factor() {
    const Names key = (*this)("rope.scaling.factor", "factor");
    if (!settings_.from_gguf()) return settings_.positive(key);
    if (settings_.metadata().real(settings_.key(key)) == 0) return 1;
    return settings_.positive(key, settings_.positive((*this)("rope.scale_linear", ""), 1));
  }

  Names truncation_key() { return (*this)("rope.scaling.yarn_truncate", "truncate"); }
  Names query_growth_key() { return (*this)("attention.temperature_scale", "llama_4_scaling_beta"); }

  // YaRN's usual magnitude is m(1), where m(r) = 1 + 0.1 r ln(factor). With two rates it is m(upper) / m(lower).
  Names upper_rate_key() { return (*this)("rope.scaling.mscale", "mscale"); }
  Names lower_rate_key() { return (*this)("rope.scaling.yarn_log_multiplier", "mscale_all_dim"); }
  // llama.cpp takes an absent upper rate for 1, and transformers for a sign to ignore the lower one.
  bool has_yarn_rates() {
    const auto value = [&](Names key) { return settings_.metadata().real(settings_.key(key)); };
    return value(lower_rate_key()).value_or(0) != 0 &&
           value(upper_rate_key()).value_or(settings_.from_gguf() ? 1 : 0) != 0;
  }

  double yarn_magnitude() {
    const auto m = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(factor(), 1.0)); };
    const double usual =
        has_yarn_rates() ? m(settings_.positive(upper_rate_key(), 1)) / m(settings_.positive(lower_rate_key())) : m(1);
    const double stated = settings_.positive((*this)("rope.scaling.yarn_attn_factor", "attention_factor"), usual);
    // The converter also fills this key from "attn_factor", a multiplier that transformers and llama.cpp pass over.
    // Published models set that to the inverse of the usual magnitude, by which it can be told from a magnitude.
    const bool is_multiplier = settings_.from_gguf() && std::abs(stated * m(1) - 1) < 1e-5;
    return is_multiplier ? usual : stated;
  }

  uint32_t original_context() {
    return settings_.count((*this)("rope.scaling.original_context_length", "original_max_position_embeddings"),
                           kMaxContext, settings_.count({"context_length", "max_position_embeddings"}, kMaxContext));
  }

 private:
  // These layers take none of the others' settings.
  Names windowed(std::string_view gguf, std::string_view hugging_face) {
    const std::string_view name = names_.emplace_back("rope_parameters.sliding_attention." + std::string(hugging_face));
    const bool is_old = hugging_face == "rope_theta" && !settings_.contains({"", name});
    return {names_.emplace_back(std::string(gguf) + "_swa"), is_old ? "rope_local_base_freq" : name};
  }

  const Settings& settings_;
  RopeLayers layers_;
  std::deque<std::string> names_;
};

}  // namespace ridge
