#include "model/towers/tower_settings.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/printable.h"
#include "format/json.h"

namespace ridge {
namespace {

constexpr uint32_t kLargestTowerHead = 256;

void refuse_other_activations(const Settings& settings) {
  for (const Names key : {Names{"", "hidden_act"}, Names{"", "hidden_activation"}}) {
    if (const std::string_view name = settings.text(key).value_or("gelu_new");
        name != "gelu_pytorch_tanh" && name != "gelu_new") {
      settings.refuse(key, "Ridge computes only gelu_pytorch_tanh in a vision tower");
    }
  }
}

}  // namespace

Settings tower_settings(const Checkpoint& checkpoint) {
  const Settings whole(checkpoint, "");
  if (!whole.from_gguf()) return whole.under("vision_config.");
  return whole.under(format_text("{}.vision.", checkpoint.metadata().text("general.architecture").value_or("")));
}

Shape read_tower_shape(const Settings& settings, const TowerDefaults& defaults) {
  constexpr Names kWidth{"embedding_length", "hidden_size"};
  const auto either = [&](Names usual, std::string_view qwens) {
    return settings.contains({"", qwens}) ? Names{"", qwens} : usual;
  };
  const Names heads = either({"attention.head_count", "num_attention_heads"}, "num_heads");
  Shape shape;
  shape.layers = settings.count(either({"block_count", "num_hidden_layers"}, "depth"), kMaxLayers, defaults.layers);
  shape.width = settings.count(kWidth, kWidestTower, defaults.width);
  shape.heads = shape.kv_heads = settings.count(heads, kMaxHeads, defaults.heads);
  shape.head_size = shape.width / shape.heads;
  shape.epsilon = settings.positive(either({"attention.layer_norm_epsilon", "layer_norm_eps"}, "rms_norm_eps"), 1e-6);
  if (shape.width % (8 * shape.heads) != 0 || shape.head_size > kLargestTowerHead) {
    settings.refuse(settings.contains(kWidth) ? kWidth : heads,
                    "Ridge needs attention heads whose size is a multiple of 8, up to 256");
  }
  refuse_other_activations(settings);
  return shape;
}

// Newer versions of transformers save the image processor within processor_config.json, and look there first.
ProcessorSettings::ProcessorSettings(const Settings& tower) : tower_(tower) {
  const Checkpoint& checkpoint = tower.checkpoint();
  const auto read = [&](std::string_view name, std::string_view prefix) {
    const std::optional<std::string> text = checkpoint.sidecar(name);
    if (text && !flatten_json(from_files_.keep(*text), prefix, from_files_))
      throw InputError("{} is damaged: its JSON is malformed; download it again",
                       printable_path(checkpoint.path() / name));
  };
  constexpr std::string_view kNested = "processor.image_processor.";
  read("processor_config.json", "processor.");
  const auto nested = from_files_.entries().lower_bound(kNested);
  if (nested != from_files_.entries().end() && nested->first.starts_with(kNested)) prefix_ = kNested;
  if (prefix_.empty()) read("preprocessor_config.json", "");
}

std::string ProcessorSettings::key(Names names) const {
  return tower_.from_gguf() || names.hugging_face.empty() ? tower_.key(names)
                                                          : prefix_ + std::string(names.hugging_face);
}

std::optional<uint32_t> ProcessorSettings::count(Names names, uint32_t limit) const {
  const std::optional<int64_t> value = metadata().integer(key(names));
  // Ollama writes 0 for a setting that the folder lacked.
  if (!value || (*value == 0 && tower_.from_gguf())) return {};
  if (*value < 1) refuse(names, "a number above 0");
  return std::min<int64_t>(*value, limit);
}

void ProcessorSettings::apply_to(Tower& tower) const {
  PatchInputs& inputs = tower.inputs;
  read_channels({"image_mean", "image_mean"}, -1, inputs.mean);
  read_channels({"image_std", "image_std"}, 0.001, inputs.deviation);
  if (!flag({"", "do_normalize"}, true)) {
    inputs.mean.fill(0);
    inputs.deviation.fill(1);
  }
  // These are Pillow's numbers, from 1.
  constexpr std::array kFilters{Resampling::Lanczos, Resampling::Bilinear, Resampling::Bicubic};
  constexpr Names kResample{"", "resample"};
  if (const std::optional<uint32_t> number = count(kResample, UINT32_MAX)) {
    if (*number > kFilters.size()) refuse(kResample, "1, 2 or 3");
    tower.geometry.resampling = kFilters[*number - 1];
  }
}

void ProcessorSettings::read_channels(Names names, double lowest, std::array<float, 3>& values) const {
  const std::vector<double> stated = metadata().reals(key(names));
  if (stated.empty()) return;
  const auto is_sane = [&](double value) { return value >= lowest && value <= 1; };
  if ((stated.size() != 1 && stated.size() != values.size()) || !std::ranges::all_of(stated, is_sane))
    refuse(names, "a fraction for each of red, green and blue");
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(stated[i % stated.size()]);
}

void ProcessorSettings::refuse(Names names, std::string_view need) const {
  throw InputError("the model's image processor has {} = {}, but Ridge needs {}; download the model again",
                   tower_.from_gguf() ? names.gguf : names.hugging_face, describe(metadata().entries().at(key(names))),
                   need);
}

}  // namespace ridge
