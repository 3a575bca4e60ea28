#pragma once

#include <deque>
#include <string>

#include "model/settings.h"
#include "model/shape.h"

namespace ridge {

// Finds RoPE's settings, which config.json keeps in "rope_scaling", in "rope_parameters" or at its top, by its age.
class RopeSettings {
 public:
  explicit RopeSettings(const Settings& settings) : settings_(settings) {}

  Names operator()(std::string_view gguf, std::string_view hugging_face) {
    for (const char* place : {"rope_scaling.", "rope_parameters."}) {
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
  std::string_view kind() { return settings_.text(kind_key()).value_or(settings_.from_gguf() ? "linear" : "default"); }

  double base() { return settings_.positive((*this)("rope.freq_base", "rope_theta"), 10000); }

  double factor() {
    const Names key = (*this)("rope.scaling.factor", "factor");
    if (!settings_.from_gguf()) return settings_.positive(key);
    if (settings_.metadata().real(settings_.key(key)) == 0) return 1;
    return settings_.positive(key, settings_.positive({"rope.scale_linear", ""}, 1));
  }

  uint32_t original_context() {
    return settings_.count((*this)("rope.scaling.original_context_length", "original_max_position_embeddings"),
                           kMaxContext, settings_.count({"context_length", "max_position_embeddings"}, kMaxContext));
  }

 private:
  const Settings& settings_;
  std::deque<std::string> names_;
};

}  // namespace ridge
