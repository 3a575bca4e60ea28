#include "runtime/settings.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {

bool DeviceChoice::is_same_card(const DeviceChoice& other) const {
  return (api == other.api && index == other.index) || (!pci_address.empty() && pci_address == other.pci_address);
}

std::string device_label(const DeviceChoice& choice) {
  constexpr std::array<std::string_view, 4> kNames{"auto", "cpu", "vulkan", "hip"};
  const std::string_view name = kNames.at(static_cast<size_t>(choice.api));
  return choice.index ? format_text("{}:{}", name, *choice.index) : std::string(name);
}

std::string_view precision_name(Precision precision) {
  if (precision == Precision::Int4) return "int4";
  return precision == Precision::Fast ? "fast" : "exact";
}

std::vector<NamedDevice> LoadSettings::named_devices() const {
  if (!more_memory_limits.empty() && more_memory_limits.size() != more_devices.size()) {
    throw InputError("{} has {} sizes, but {} names {}; give one size, or one for each device", Setting::MemoryLimit,
                     more_memory_limits.size() + 1, Setting::Device,
                     more_devices.empty() ? "one device" : format_text("{} devices", more_devices.size() + 1));
  }
  std::vector<NamedDevice> named{{device.choice, memory_limit}};
  for (size_t i = 0; i < more_devices.size(); ++i)
    named.push_back({more_devices[i], more_memory_limits.empty() ? memory_limit : more_memory_limits[i]});
  return named;
}

void LoadSettings::name_devices(std::span<const NamedDevice> named) {
  device.choice = named.front().choice;
  memory_limit = named.front().memory_limit;
  more_devices.clear();
  more_memory_limits.clear();
  for (const NamedDevice& each : named.subspan(1)) {
    more_devices.push_back(each.choice);
    more_memory_limits.push_back(each.memory_limit);
  }
}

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
