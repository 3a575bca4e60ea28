#include "model/windows.h"

namespace ridge {
namespace {

// A list with a flag or a name for each layer, or a period at whose end a layer sees everything.
std::vector<bool> windowed_layers(const Settings& settings, const Shape& shape, uint32_t usual_period) {
  constexpr Names kPeriod{"attention.sliding_window_pattern", "sliding_window_pattern"};
  constexpr Names kKinds{kPeriod.gguf, "layer_types"};
  std::vector<bool> windowed;
  if (settings.from_gguf()) {
    for (const int64_t flag : settings.metadata().integers(settings.key(kKinds))) windowed.push_back(flag != 0);
    if (windowed.size() == 1 && shape.layers > 1) windowed.clear();
  } else {
    for (const std::string_view kind : settings.metadata().texts(settings.key(kKinds))) {
      if (kind != "sliding_attention" && kind != "full_attention") settings.refuse(kKinds, "one kind is unknown");
      windowed.push_back(kind == "sliding_attention");
    }
  }
  if (windowed.empty()) {
    const uint32_t period = settings.count(kPeriod, kMaxLayers, usual_period);
    for (uint32_t l = 0; l < shape.layers; ++l) windowed.push_back((l + 1) % period != 0);
  }
  if (windowed.size() < shape.layers) settings.refuse(kKinds, "it has more layers than that");
  return windowed;
}

}  // namespace

std::vector<uint32_t> read_windows(const Settings& settings, const Shape& shape, uint32_t usual_period) {
  constexpr Names kWindow{"attention.sliding_window", "sliding_window"};
  std::vector<uint32_t> windows(shape.layers);
  if (settings.from_gguf() && settings.integer(kWindow).value_or(0) == 0) return windows;
  const std::vector<bool> windowed = windowed_layers(settings, shape, usual_period);
  for (uint32_t l = 0; l < shape.layers; ++l) windows[l] = windowed[l] ? settings.count(kWindow, kMaxWindow) : 0;
  return windows;
}

}  // namespace ridge
