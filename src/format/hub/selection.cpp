#include "format/hub/selection.h"

#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "format/gguf.h"
#include "format/hub/ascii.h"

namespace ridge::hub {
namespace {

constexpr std::string_view kExtension = ".gguf";
// hipfire's files, whose ending is the only name that their quantisation has.
constexpr std::array<std::string_view, 5> kHfqExtensions{".mq4", ".mq6", ".hf4", ".hf6", ".hfq"};
constexpr uint32_t kMaxParts = 2048;

// Without a request, the first of these that exists, then safetensors, then the first of the unquantised.
constexpr std::array<std::string_view, 9> kPreferred{"q4_k_m", "q4_k_s", "q4_0", "q5_k_m", "q5_k_s",
                                                     "q5_0",   "q6_k",   "q8_0", "mq4"};
constexpr std::array<std::string_view, 5> kUnquantised{"bf16", "f16", "fp16", "f32", "fp32"};

// A model in a GGUF or HFQ file.
struct Packed {
  std::string quant;  // as its name spells it: "Q4_K_M", "UD-Q4_K_XL"; or empty
  std::vector<std::string> parts;
};

bool is_name(std::string_view name) {
  const auto is_edge = [](char c) { return c == '.' || c == '-'; };
  return !name.empty() && name.size() <= 96 && std::ranges::all_of(name, is_name_character) && !is_edge(name.front()) &&
         !is_edge(name.back()) && name.find("--") == std::string_view::npos &&
         name.find("..") == std::string_view::npos;
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_hfq(std::string_view path) {
  return std::ranges::any_of(kHfqExtensions, [&](std::string_view ending) { return has_ending(path, ending); });
}

bool holds_folder(std::span<const std::string> paths) {
  const auto has = [&](std::string_view path) { return std::ranges::find(paths, path) != paths.end(); };
  return has(kConfigName) && (has(kWeightsName) || has(kShardIndexName));
}

bool is_in_folder(std::string_view path) {
  if (path == kShardIndexName || std::ranges::find(kSidecars, path) != kSidecars.end()) return true;
  return path.starts_with("model") && path.ends_with(".safetensors") && file_name(path) == path;
}

bool is_companion(std::string_view path) {
  const std::string name = lower_case(file_name(path));
  return name.find("mmproj") != std::string::npos || name.starts_with("mtp-") || name.starts_with("imatrix");
}

bool starts_quant(std::string_view text) {
  const auto then_digit = [&](std::string_view start) {
    return text.starts_with(start) && text.size() > start.size() && is_digit(text[start.size()]);
  };
  return std::ranges::any_of(std::array{"q", "iq", "tq", "mxfp", "nvfp"}, then_digit) ||
         std::ranges::any_of(kUnquantised, [&](std::string_view type) { return text.starts_with(type); });
}

// The last word of the path that names a quantisation.
std::string quant_in(std::string_view stem) {
  const std::string lower = lower_case(stem);
  for (size_t start = lower.size(); start-- > 0;) {
    const bool at_word = start == 0 || std::string_view("-._/ ").find(lower[start - 1]) != std::string_view::npos;
    if (!at_word || !starts_quant(std::string_view(lower).substr(start))) continue;
    const size_t end = std::min(lower.find_first_of("-./ ", start), lower.size());
    if (std::string_view(lower).substr(0, start).ends_with("ud-")) start -= 3;
    return std::string(stem.substr(start, end - start));
  }
  return "";
}

// By their names without the ending. Where a model is there both whole and split, the whole file stands for it.
std::map<std::string, Packed> find_packed(std::span<const std::string> paths) {
  std::map<std::string, Packed> models;
  for (const std::string& path : paths) {
    if (is_hfq(path)) models[path] = {path.substr(path.rfind('.') + 1), {path}};
    if (!has_ending(path, kExtension) || is_companion(path)) continue;
    const std::optional<SplitName> split = SplitName::parse(path);
    const std::string stem = split ? split->stem : path.substr(0, path.size() - kExtension.size());
    if (!split) {
      models[stem] = {quant_in(stem), {path}};
    } else if (!models.contains(stem) && split->count <= kMaxParts) {
      Packed& model = models[stem] = {quant_in(stem)};
      for (uint32_t number = 1; number <= split->count; ++number) model.parts.push_back(split->part(number));
    }
  }
  return models;
}

std::string join(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return printable(text, 600);
}

std::optional<Packed> find_quant(const ModelName& name, const std::map<std::string, Packed>& models,
                                 std::string_view quant) {
  std::optional<Packed> found;
  std::set<std::string> rivals;
  for (const auto& [stem, model] : models) {
    if (model.parts[0] == name.quant) return model;
    if (lower_case(model.quant) != quant && lower_case(file_name(model.parts[0])) != quant) continue;
    found = model;
    rivals.insert(model.parts[0]);
  }
  if (rivals.size() > 1) {
    throw InputError("{0} has several such files; give one as {0}:FILE, of {1}", name.repository, join(rivals));
  }
  return found;
}

std::optional<Packed> find_first(const ModelName& name, const std::map<std::string, Packed>& models,
                                 std::span<const std::string_view> quants) {
  for (const std::string_view quant : quants) {
    if (std::optional<Packed> model = find_quant(name, models, quant)) return model;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_choice(const ModelName& name, const std::map<std::string, Packed>& models, bool has_folder) {
  std::set<std::string> choices;
  for (const auto& [stem, model] : models) choices.insert(model.quant.empty() ? model.parts[0] : model.quant);
  if (!choices.empty()) {
    throw InputError("{0} has no {1}; give {0}:QUANT with one of {2}", name.repository,
                     name.quant.empty() ? "usual quantisation" : printable(name.quant), join(choices));
  }
  if (has_folder) {
    throw InputError("{0} has no GGUF files; leave out :{1}, or look for a repository named like {0}-GGUF",
                     name.repository, printable(name.quant));
  }
  refuse_empty(name.repository);
}

}  // namespace

std::optional<ModelName> ModelName::parse(std::string_view text) {
  const std::string_view repository = take_until(text, ':');
  std::string_view rest = repository;
  if (!is_name(take_until(rest, '/')) || !is_name(rest)) return std::nullopt;
  // models/mine.gguf is a mistyped path, and the hub need not hear of it.
  if (text.empty() && (has_ending(rest, kExtension) || has_ending(rest, ".safetensors") || is_hfq(rest)))
    return std::nullopt;
  return ModelName{std::string(repository), std::string(text)};
}

ModelName ModelName::require(std::string_view text) {
  if (std::optional<ModelName> name = parse(text)) return std::move(*name);
  throw InputError("'{}' is not the name of a model on the hub; give it as owner/repo or owner/repo:quant",
                   printable(text));
}

bool Choice::answers_to(std::string_view wanted) const {
  const std::string lower = lower_case(wanted);
  if (lower == lower_case(quant)) return true;
  return quant != kFolderQuant && (wanted == files[0] || lower == lower_case(file_name(files[0])));
}

std::vector<Choice> list_choices(std::span<const std::string> paths) {
  const std::map<std::string, Packed> models = find_packed(paths);
  std::map<std::string, int> uses;
  for (const auto& [stem, model] : models) ++uses[lower_case(model.quant)];
  std::vector<Choice> choices;
  for (const auto& [stem, model] : models) {
    const bool unique = !model.quant.empty() && uses[lower_case(model.quant)] == 1;
    choices.push_back({unique ? model.quant : model.parts[0], model.parts});
  }
  if (holds_folder(paths)) {
    choices.push_back({std::string(kFolderQuant)});
    std::ranges::copy_if(paths, std::back_inserter(choices.back().files), is_in_folder);
  }
  return choices;
}

void refuse_empty(std::string_view repository) {
  throw InputError("{} holds neither a GGUF nor {} with {}; use a repository that does", repository, kConfigName,
                   kWeightsName);
}

std::vector<std::string> choose_file(const ModelName& name, std::span<const std::string> paths) {
  const bool has_folder = holds_folder(paths);
  if (has_folder && lower_case(name.quant) == kFolderQuant) return {};
  const std::map<std::string, Packed> models = find_packed(paths);

  std::optional<Packed> chosen;
  if (name.quant.empty()) {
    chosen = find_first(name, models, kPreferred);
    if (!chosen && has_folder) return {};
    if (!chosen) chosen = find_first(name, models, kUnquantised);
    if (!chosen && models.size() == 1) chosen = models.begin()->second;
  } else {
    chosen = find_quant(name, models, lower_case(name.quant));
  }
  if (!chosen) refuse_choice(name, models, has_folder);
  return chosen->parts;
}

}  // namespace ridge::hub
