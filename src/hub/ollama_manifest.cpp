#include "hub/ollama_manifest.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/letter_case.h"
#include "hub/ascii.h"

namespace ridge::hub {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kLayerType = "application/vnd.ollama.image.";
constexpr std::string_view kElsewhere = "get a GGUF of it from Hugging Face";
constexpr size_t kMostVariants = 16;
constexpr double kWholeContext = 1 << 22;

// Below `lowest`, Ollama takes a parameter as not set, or as `otherwise`.
struct Parameter {
  std::string_view name;
  std::string_view key;
  double lowest = -HUGE_VAL;
  std::optional<double> otherwise;
};

constexpr Parameter kParameters[] = {
    {"num_ctx", "context", 1},
    {"num_predict", "default-max-tokens", 1},
    {"temperature", "temp", 0, 0},
    {"top_k", "top-k", 0, 0},
    {"top_p", "top-p"},
    {"min_p", "min-p"},
    {"repeat_penalty", "repeat-penalty", 0.01, 1},
    {"repeat_last_n", "repeat-last-n", 0, kWholeContext},
    {"presence_penalty", "presence-penalty"},
    {"frequency_penalty", "frequency-penalty"},
    {"seed", "seed", 0},
    {"stop", "stop"},
};

// Samplers that Ridge lacks, with the value that switches each off. Other parameters only tune Ollama's speed.
constexpr std::pair<std::string_view, double> kOtherSamplers[] = {{"mirostat", 0}, {"typical_p", 1}, {"tfs_z", 1}};

[[noreturn]] void refuse_damaged(std::string_view part) { throw InputError("its {} is damaged", part); }

Json parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

// Null if the value is no object or lacks it.
const Json& member(const Json& object, std::string_view name) {
  static const Json kAbsent;
  const auto found = object.find(name);
  return found == object.end() ? kAbsent : *found;
}

std::string text_of(const Json& object, std::string_view name) {
  const Json& value = member(object, name);
  return value.is_string() ? value.get<std::string>() : "";
}

// The digest becomes a file's name, so nothing else may pass for one.
std::string blob_of(const Json& layer) {
  const std::string digest = text_of(layer, "digest");
  const std::string_view hash = std::string_view(digest).substr(std::min<size_t>(digest.size(), 7));
  const bool has_prefix = digest.starts_with("sha256:") || digest.starts_with("sha256-");
  if (!has_prefix || !is_hash(lower_case(hash), 64)) refuse_damaged("manifest");
  return format_text("sha256-{}", hash);
}

void add_setting(OllamaManifest& manifest, std::string_view key, std::vector<std::string> values) {
  manifest.settings.push_back({std::string(key), std::move(values), std::string(kOllamaPlace)});
}

std::string as_typed(double number) {
  return number == std::floor(number) ? format_text("{:.0f}", number) : format_text("{}", number);
}

void read_parameters(const Json& parameters, OllamaManifest& manifest) {
  if (!parameters.is_object()) refuse_damaged("list of parameters");
  for (const auto& [name, key, lowest, otherwise] : kParameters) {
    const Json& value = member(parameters, name);
    if (value.is_null()) continue;
    if (name == "stop" && value.is_array() && std::ranges::all_of(value, &Json::is_string)) {
      add_setting(manifest, key, value.get<std::vector<std::string>>());
      continue;
    }
    if (name == "stop" || !value.is_number()) refuse_damaged(format_text("parameter {}", name));
    const std::optional<double> number = value.get<double>() >= lowest ? value.get<double>() : otherwise;
    if (number) add_setting(manifest, key, {as_typed(*number)});
  }
  for (const auto& [name, off] : kOtherSamplers) {
    const Json& value = member(parameters, name);
    if (value.is_number() && value != off) manifest.unused_parameters.emplace_back(name);
  }
}

void read_messages(const Json& messages, OllamaManifest& manifest) {
  if (!messages.is_array()) refuse_damaged("list of messages");
  std::vector<std::string> values;
  for (const Json& message : messages)
    values.push_back(format_text("{}: {}", lower_case(text_of(message, "role")), text_of(message, "content")));
  add_setting(manifest, "message", std::move(values));
}

// Why these layers cannot be run, or nothing. A draft model changes no answer.
std::string refusal_of(const std::map<std::string, std::vector<std::string>>& layers) {
  if (layers.contains("adapter")) {
    return "has a LoRA adapter, which Ridge cannot apply; merge the adapter into the model, and create it again";
  }
  if (layers.contains("model")) {
    if (layers.at("model").size() == 1) return "";
    return format_text("is stored in several parts, which Ridge cannot join in Ollama's store; {}", kElsewhere);
  }
  if (layers.contains("tensor")) return format_text("is stored for MLX, and not as a GGUF; {}", kElsewhere);
  return format_text("has no weights on this machine, as with Ollama's cloud models; {}", kElsewhere);
}

// Ollama then builds the prompt with code of its own, and the template is only a placeholder.
bool has_renderer(const Json& root, const ReadBlob& read_blob) {
  const Json& config = member(root, "config");
  return !text_of(config, "digest").empty() && !text_of(parse(read_blob(blob_of(config))), "renderer").empty();
}

OllamaManifest read_layers(const Json& root, const ReadBlob& read_blob) {
  if (!root.contains("layers")) refuse_damaged("manifest");
  const Json& listed = member(root, "layers");
  if (!listed.is_array() && !listed.is_null()) refuse_damaged("manifest");
  std::map<std::string, std::vector<std::string>> layers;
  for (const Json& layer : listed) {
    const std::string type = text_of(layer, "mediaType");
    if (type.starts_with(kLayerType)) layers[type.substr(kLayerType.size())].push_back(blob_of(layer));
  }
  OllamaManifest manifest{.refusal = refusal_of(layers)};
  if (!manifest.refusal.empty()) return manifest;

  manifest.weights = layers["model"].back();
  if (layers.contains("projector")) manifest.projector = layers["projector"].front();
  for (const char* type : {"prompt", "template"}) {
    if (layers.contains(type) && !has_renderer(root, read_blob)) manifest.go_template = layers[type].back();
  }
  if (layers.contains("system")) add_setting(manifest, "system", {read_blob(layers["system"].back())});
  if (layers.contains("params")) read_parameters(parse(read_blob(layers["params"].back())), manifest);
  if (layers.contains("messages")) read_messages(parse(read_blob(layers["messages"].back())), manifest);
  return manifest;
}

// A list has a variant of the model for each of Ollama's runners, and not all of them need be on the disk. The one
// for llama.cpp is an ordinary GGUF, so it comes first.
OllamaManifest read_variants(const Json& variants, const ReadBlob& read_blob) {
  if (variants.size() > kMostVariants) refuse_damaged("manifest");
  std::optional<OllamaManifest> best;
  for (const Json& variant : variants) {
    try {
      OllamaManifest manifest = variant.contains("layers") ? read_layers(variant, read_blob)
                                                           : read_layers(parse(read_blob(blob_of(variant))), read_blob);
      if (manifest.refusal.empty() && text_of(variant, "runner") == "llamacpp") return manifest;
      if (!best || !best->refusal.empty()) best = std::move(manifest);
    } catch (const InputError&) {
      continue;
    }
  }
  if (!best) throw InputError("none of its variants is on the disk");
  return *best;
}

}  // namespace

OllamaManifest read_ollama_manifest(std::string_view text, const ReadBlob& read_blob) {
  const Json root = parse(text);
  const Json& variants = member(root, "manifests");
  return variants.is_array() ? read_variants(variants, read_blob) : read_layers(root, read_blob);
}

std::string_view key_of_ollama_parameter(std::string_view name) {
  const auto* found = std::ranges::find(kParameters, name, &Parameter::name);
  return found == std::end(kParameters) ? "" : found->key;
}

std::string_view ollama_parameter_of(std::string_view key) {
  const auto* found = std::ranges::find(kParameters, key, &Parameter::key);
  return found == std::end(kParameters) ? "" : found->name;
}

}  // namespace ridge::hub
