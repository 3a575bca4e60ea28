#include "runtime/settings.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {

SamplingSettings sampling_settings(const Model& model, const SamplingChoices& chosen, const SamplingDefaults& mode) {
  SamplingSettings settings = with_values(with_values(with_values({}, model.sampling), mode), chosen.values);
  settings.penalty_window = chosen.penalty_window.value_or(settings.penalty_window);
  settings.suppressed_tokens = model.suppressed_tokens;
  settings.seed = chosen.seed.value_or(std::random_device()());
  return settings;
}

uint32_t longest_context(const Model& model) {
  return model.trained_context > 0 ? std::min(model.trained_context, kLongestContext) : kLongestContext;
}

void require_room(const LoadSettings& settings, const Model& model, std::string_view subject, uint64_t tokens) {
  const uint32_t context = settings.context.value_or(longest_context(model));
  if (tokens <= context) return;
  throw ContextTooLong("{} has {} tokens but {} {}; shorten it or raise {}", subject, tokens,
                       settings.context ? "the context holds" : "the model was trained on a context of", context,
                       Setting::Context);
}

}  // namespace ridge
