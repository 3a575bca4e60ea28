#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "base/error.h"
#include "model/rope_settings.h"

namespace ridge {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Slows a frequency by `factor` to the extent of `share`, from 0 to 1.
double stretch(double frequency, double factor, double share) {
  return frequency * std::lerp(1, 1 / factor, std::clamp(share, 0.0, 1.0));
}

// Slows the pairs that turn fewer than `low` times in the original context, and blends up to `high` turns.
void scale_llama3(const Settings& settings, RopeSettings& keys, std::vector<double>& frequencies) {
  const double low = settings.positive(keys("", "low_freq_factor"));
  const double high = settings.positive(keys("", "high_freq_factor"));
  const double factor = keys.factor();
  const double context = keys.original_context();
  for (double& frequency : frequencies) {
    const double turns = frequency * context / kTurn;
    frequency = stretch(frequency, factor, turns <= low ? 1 : turns >= high ? 0 : (high - turns) / (high - low));
  }
}

// The same idea, blended by the pair's index. Returns the magnitude.
double scale_yarn(const Settings& settings, RopeSettings& keys, double base, bool usually_rounds,
                  std::vector<double>& frequencies) {
  // llama.cpp has -1 for "as usual".
  const Names blend = keys("rope.scaling.yarn_ext_factor", "extrapolation_factor");
  if (std::abs(settings.metadata().real(settings.key(blend)).value_or(1)) != 1) {
    settings.refuse(blend, "Ridge computes only plain YaRN");
  }
  const double pairs = frequencies.size();
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(keys.original_context() / (kTurn * times)) / std::log(base);
  };
  double first = pair_that_turns(settings.positive(keys("rope.scaling.yarn_beta_fast", "beta_fast"), 32));
  double last = pair_that_turns(settings.positive(keys("rope.scaling.yarn_beta_slow", "beta_slow"), 1));
  if (settings.flag(keys.truncation_key()).value_or(usually_rounds)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  first = std::max(first, 0.0);
  last = std::min(last, 2 * pairs - 1);
  const double span = last == first ? 0.001 : last - first;
  const double factor = keys.factor();
  for (size_t m = 0; m < frequencies.size(); ++m) frequencies[m] = stretch(frequencies[m], factor, (m - first) / span);
  return keys.yarn_magnitude();
}

uint32_t turned_values(const Settings& settings, RopeSettings& keys, uint32_t head_size, double default_share) {
  const Names key = keys("rope.dimension_count", "partial_rotary_factor");
  const double values = settings.from_gguf() ? settings.count(key, head_size, head_size * default_share)
                                             : std::floor(head_size * settings.positive(key, default_share));
  if (values < 2 || values > head_size || std::fmod(values, 2) != 0) {
    settings.refuse(key, "RoPE must turn whole pairs within a head");
  }
  return values;
}

// With `implies_yarn`, what the settings leave unsaid is YaRN with unrounded bounds.
Rope read_layers_rope(const Settings& settings, RopeLayers layers, uint32_t head_size, Weights& weights,
                      RopePairing pairing, double default_share, bool implies_yarn = false) {
  RopeSettings keys(settings, layers);
  // Text gives the same position to the first three sections of multimodal RoPE, but not to a fourth.
  const Names sections_key = keys("rope.dimension_sections", "mrope_section");
  const std::vector<int64_t> sections = settings.metadata().integers(settings.key(sections_key));
  if (sections.size() > 3 && sections[3] != 0) settings.refuse(sections_key, "Ridge knows only three sections");
  const double base = keys.base();
  const std::string_view kind = implies_yarn && !settings.contains(keys.kind_key()) ? "yarn" : keys.kind();
  const uint32_t turned = turned_values(settings, keys, head_size, default_share) / 2;
  const uint32_t pairs = kind == "proportional" ? head_size / 2 : turned;
  std::vector<double> frequencies(pairs);
  for (uint32_t m = 0; m < turned; ++m) frequencies[m] = std::pow(base, -static_cast<double>(m) / pairs);

  double magnitude = settings.positive({"rope.scaling.attn_factor", ""}, 1);
  if (kind == "linear") {
    for (double& frequency : frequencies) frequency /= keys.factor();
  } else if (kind == "proportional") {
    for (double& frequency : frequencies) frequency /= settings.positive(keys("", "factor"), 1);
  } else if (kind == "llama3" && !settings.from_gguf()) {
    scale_llama3(settings, keys, frequencies);
  } else if (kind == "yarn") {
    magnitude *= scale_yarn(settings, keys, base, !implies_yarn, frequencies);
  } else if (kind != "default" && kind != "none") {
    settings.refuse(keys.kind_key(), "Ridge scales RoPE only in the linear, proportional, llama3 and yarn ways");
  }
  if (layers != RopeLayers::Windowed && weights.global().contains("rope_freqs.weight")) {
    const std::vector<float> divisors = weights.global().floats("rope_freqs.weight", {pairs});
    for (uint32_t m = 0; m < pairs; ++m) frequencies[m] /= divisors[m];
  }

  constexpr double kAbsurd = 1e6;
  if (magnitude > kAbsurd || !std::ranges::all_of(frequencies, [](double f) { return f >= 0 && f < kAbsurd; })) {
    throw InputError("the model's RoPE settings give impossible angles; download or convert the model again");
  }
  return {{frequencies.begin(), frequencies.end()}, pairing, static_cast<float>(magnitude)};
}

}  // namespace

Rope read_rope(const Settings& settings, const Shape& shape, Weights& weights, RopePairing pairing,
               double default_share) {
  return read_layers_rope(settings, RopeLayers::All, shape.head_size, weights, pairing, default_share);
}

Rope read_unrounded_yarn(const Settings& settings, const Shape& shape, Weights& weights) {
  return read_layers_rope(settings, RopeLayers::All, shape.head_size, weights, RopePairing::Halves, 1,
                          settings.from_gguf());
}

Rope read_multimodal_rope(const Settings& settings, const Shape& shape, Weights& weights, double default_share) {
  Rope rope = read_rope(settings, shape, weights, RopePairing::Halves, default_share);
  RopeSettings keys(settings);
  std::vector<int64_t> sections =
      settings.metadata().integers(settings.key(keys("rope.dimension_sections", "mrope_section")));
  if (sections.size() < 3) sections = {11, 11, 10};
  for (int64_t m = 0; m < std::ssize(rope.frequencies); ++m)
    rope.axes.push_back(m / 3 < sections[m % 3] ? static_cast<RopeAxis>(m % 3) : RopeAxis::Time);
  return rope;
}

Rope read_layer_rope(const Settings& settings, const Attention& op, Weights& weights) {
  return read_layers_rope(settings, op.window > 0 ? RopeLayers::Windowed : RopeLayers::Full, op.head_size, weights,
                          RopePairing::Halves, 1);
}

uint32_t extended_context(const Settings& settings) {
  RopeSettings keys(settings);
  return keys.kind() == "yarn" ? std::min<double>(keys.factor() * keys.original_context(), kMaxContext) : 0;
}

}  // namespace ridge
