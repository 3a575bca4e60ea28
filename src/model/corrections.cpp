#include "model/corrections.h"

#include "model/gemma.h"
#include "model/rope_settings.h"

namespace ridge {
namespace {

// Whether the file gives the setting only under Ollama's name, and not with the value that was assumed.
bool ollama_differs(const Settings& settings, std::string_view name, double assumed) {
  const std::string key = settings.key({name, ""});
  return !key.ends_with(name) && settings.metadata().real(key) != assumed;
}

bool has_corrected_yarn(const Settings& settings) {
  RopeSettings keys(settings);
  if (keys.kind() != "yarn") return false;
  const double magnitude = keys.yarn_magnitude();
  return settings.flag(keys.truncation_key()) == false ||
         settings.positive({"rope.scaling.yarn_attn_factor", ""}, magnitude) != magnitude ||
         ollama_differs(settings, "rope.scaling.yarn_beta_fast", 32) ||
         ollama_differs(settings, "rope.scaling.yarn_beta_slow", 1);
}

bool has_corrected_gemma3_rope(const Settings& settings) {
  return !settings.contains({"rope.freq_base", ""}) || unstated_stretch(settings) != 1;
}

bool has_corrected_experts(const Settings& settings, std::string_view architecture) {
  constexpr Names kRenormalised{"expert_weights_norm", ""};
  const bool was_read = architecture == "qwen3moe" && settings.key(kRenormalised).ends_with(kRenormalised.gguf);
  return !was_read && settings.integer({"expert_count", ""}) > 0 && settings.flag(kRenormalised) == false;
}

}  // namespace

bool has_corrected_arithmetic(const Checkpoint& checkpoint, std::string_view architecture) {
  const Settings settings(checkpoint, architecture);
  if (!settings.from_gguf()) return false;
  constexpr double kAssumedBase = 1e4;
  return ollama_differs(settings, "rope.freq_base", kAssumedBase) ||
         ollama_differs(settings, "rope.freq_base_swa", kAssumedBase) ||
         (architecture == "gemma3" && has_corrected_gemma3_rope(settings)) || has_corrected_yarn(settings) ||
         settings.flag({"ssm.v_head_reordered", ""}) == false || has_corrected_experts(settings, architecture);
}

}  // namespace ridge
