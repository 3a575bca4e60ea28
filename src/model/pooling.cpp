#include "model/pooling.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "model/sentence_modules.h"

namespace ridge {
namespace {

struct Mode {
  std::string_view name;
  std::string_view old_flag;
  Pooling pooling;
};

constexpr auto kModes = std::to_array<Mode>({
    {"mean", "pooling_mode_mean_tokens", Pooling::Mean},
    {"cls", "pooling_mode_cls_token", Pooling::First},
    {"lasttoken", "pooling_mode_lasttoken", Pooling::Last},
});

// Older files have a flag for each mode. With several, the vectors are joined.
Pooling pooling_in(const Metadata& settings) {
  std::vector<std::string_view> named = settings.texts("pooling_mode");
  if (named.empty()) {
    for (const auto& [key, value] : settings.entries()) {
      if (key.starts_with("pooling_mode_") && value == Metadata::Value(true)) named.push_back(key);
    }
  }
  for (const Mode& mode : kModes) {
    if (named.size() == 1 && (named[0] == mode.name || named[0] == mode.old_flag)) return mode.pooling;
  }
  throw InputError(
      "the model pools by {}, but Ridge takes only the mean, the first or the last token; use another model",
      named.size() == 1 ? printable(named[0]) : format_text("{} modes", named.size()));
}

}  // namespace

Pooling read_pooling(const Settings& settings, Pooling usual) {
  if (settings.from_gguf()) {
    const int64_t type = settings.integer({"pooling_type", ""}).value_or(0);
    return type > 0 && type < kRankPooling ? static_cast<Pooling>(type) : usual;
  }
  const SentenceModules modules(settings.checkpoint());
  modules.refuse_unknown();
  return modules.has("Pooling") ? pooling_in(modules.settings("Pooling")) : usual;
}

uint32_t read_usual_length(const Checkpoint& checkpoint, uint32_t context) {
  // A tokenizer without a limit states 1e30.
  std::optional<double> length = sidecar_settings(checkpoint, "sentence_bert_config.json").real("max_seq_length");
  if (!length) length = sidecar_settings(checkpoint, "tokenizer_config.json").real("model_max_length");
  return length >= 1 ? static_cast<uint32_t>(std::min<double>(*length, context)) : context;
}

}  // namespace ridge
