#include "hub/selection.h"

#include <array>
#include <map>
#include <set>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "format/gguf.h"
#include "hub/file_names.h"

namespace ridge::hub {
namespace {

constexpr uint32_t kMaxParts = 2048;

// Without a request, the first of these that exists, then safetensors, then the first of the unquantised.
constexpr auto kPreferred =
    std::to_array<std::string_view>({"q4_k_m", "q4_k_s", "q4_k_xl", "q4_0", "q5_k_m", "q5_k_s", "q5_0", "q6_k", "q8_0",
                                     "mq4", "mq4-xts", "mq4-xt", "mq4-pro", "mq4p", "mq4r"});
// Companions are small, so these come before the others.
constexpr std::array<std::string_view, 3> kPreferredCompanions{"q8_0", "f16", "bf16"};

// A model or a companion in a GGUF or HFQ file.
struct Packed {
  std::string quant;  // as its name spells it: "Q4_K_M", "UD-Q4_K_XL"; or empty
  std::vector<std::string> parts;
  std::string_view companion;
};

// By their names without the ending.
using PackedFiles = std::map<std::string, Packed>;

bool holds_folder(std::span<const std::string> paths) {
  const auto has = [&](std::string_view path) { return std::ranges::find(paths, path) != paths.end(); };
  return has(kConfigName) && (has(kWeightsName) || has(kShardIndexName));
}

bool is_in_folder(std::string_view path) {
  if (path == kShardIndexName || std::ranges::find(kSidecars, path) != kSidecars.end()) return true;
  return path.starts_with("model") && path.ends_with(".safetensors") && file_name(path) == path;
}

bool may_be_head(std::string_view path) { return companion_kind(path, true) == kHeadKind; }

// hipfire's draft heads, and importance matrices from before GGUF.
bool has_companion_ending(std::string_view path) {
  if (has_ending(path, ".mtp") || has_ending(path, ".imatrix")) return true;
  return (has_ending(path, ".dat") || has_ending(path, ".gguf_file")) && companion_kind(path, false) == kImportanceKind;
}

// Where a model is there both whole and split, the whole file stands for it.
PackedFiles find_packed(std::span<const std::string> paths) {
  PackedFiles files;
  for (const std::string& path : paths) {
    if (is_hfq(path)) files[path] = {path.substr(path.rfind('.') + 1), {path}};
    if (has_companion_ending(path)) files[path] = {"", {path}};
    if (!has_ending(path, kGgufEnding)) continue;
    const std::optional<SplitName> split = SplitName::parse(path);
    const std::string stem = split ? split->stem : path.substr(0, path.size() - kGgufEnding.size());
    if (!split) {
      files[stem] = {quant_in(stem), {path}};
    } else if (!files.contains(stem) && split->count <= kMaxParts) {
      Packed& model = files[stem] = {quant_in(stem)};
      for (uint32_t number = 1; number <= split->count; ++number) model.parts.push_back(split->part(number));
    }
  }
  const bool has_model =
      std::ranges::any_of(files, [](const auto& file) { return companion_kind(file.second.parts[0], true).empty(); });
  for (auto& [stem, file] : files) file.companion = companion_kind(file.parts[0], has_model);
  return files;
}

template <class Test>
PackedFiles only(PackedFiles files, const Test& is_kept) {
  std::erase_if(files, [&](const auto& entry) { return !is_kept(entry.second); });
  return files;
}

std::string join(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return printable(text, 600);
}

std::string file_list(const PackedFiles& files) {
  std::set<std::string> names;
  for (const auto& [stem, file] : files) names.insert(file.parts[0]);
  return join(names);
}

std::optional<Packed> the_one(const ModelName& name, const PackedFiles& matches) {
  if (matches.size() > 1) {
    throw InputError("{0} has several such files; give one as {0}:FILE, of {1}", name.repository, file_list(matches));
  }
  return matches.empty() ? std::nullopt : std::optional(matches.begin()->second);
}

// By its path, any part's path, or its name alone.
std::optional<Packed> find_named(const ModelName& name, const PackedFiles& files) {
  const std::optional<SplitName> split = SplitName::parse(name.quant);
  for (const auto& [stem, file] : files) {
    if (file.parts[0] == name.quant || (split && split->stem == stem)) return file;
  }
  const std::string lower = lower_case(name.quant);
  return the_one(name, only(files, [&](const Packed& file) { return lower_case(file_name(file.parts[0])) == lower; }));
}

std::optional<Packed> find_quant(const ModelName& name, const PackedFiles& files, std::string_view quant) {
  for (const std::string& spelling : {std::string(quant), format_text("{}{}", kMixPrefix, quant)}) {
    const PackedFiles matches = only(files, [&](const Packed& file) { return lower_case(file.quant) == spelling; });
    if (!matches.empty()) return the_one(name, matches);
  }
  return std::nullopt;
}

std::optional<Packed> find_first(const ModelName& name, const PackedFiles& files,
                                 std::span<const std::string_view> quants) {
  for (const std::string_view quant : quants) {
    if (std::optional<Packed> file = find_quant(name, files, quant)) return file;
  }
  return std::nullopt;
}

std::optional<Packed> find_usual(const ModelName& name, const PackedFiles& files) {
  if (files.size() == 1) return files.begin()->second;
  const std::optional<Packed> file = find_first(name, files, kPreferred);
  return file ? file : find_first(name, files, kUnquantised);
}

// Of companions of one kind. An empty `quant` leaves the choice to Ridge.
Packed choose_companion(const ModelName& name, const PackedFiles& files, std::string_view quant) {
  std::optional<Packed> file =
      quant.empty() ? find_first(name, files, kPreferredCompanions) : find_quant(name, files, quant);
  if (!file && quant.empty()) file = find_usual(name, files);
  if (file) return *file;
  throw InputError("{0} has no such file; give {0}:FILE with one of {1}", name.repository, file_list(files));
}

[[noreturn]] void refuse_choice(const ModelName& name, const PackedFiles& files, bool has_folder) {
  std::set<std::string> choices;
  for (const auto& [stem, file] : files) {
    if (file.companion.empty()) choices.insert(file.quant.empty() ? file.parts[0] : file.quant);
  }
  if (!choices.empty()) {
    throw InputError("{0} has no {1}; give {0}:QUANT with one of {2}", name.repository,
                     name.quant.empty() ? "usual quantisation" : printable(name.quant), join(choices));
  }
  if (has_folder) {
    throw InputError("{0} has no GGUF files; leave out :{1}, or look for a repository named like {0}-GGUF",
                     name.repository, printable(name.quant));
  }
  if (files.empty()) refuse_empty(name.repository);
  throw InputError("{0} holds only files that accompany a model; give {0}:FILE with one of {1}", name.repository,
                   file_list(files));
}

}  // namespace

bool Choice::answers_to(const std::string& wanted) const {
  const std::string lower = lower_case(wanted);
  if (quant == kFolderQuant) return lower == kFolderQuant || is_in_folder(wanted);
  const ModelName name{.quant = wanted};
  const PackedFiles packed = find_packed(files);
  if (find_named(name, packed) || (wanted.ends_with('/') && files[0].starts_with(wanted))) return true;
  return companion.empty() ? find_quant(name, packed, lower).has_value() : lower == companion;
}

std::vector<Choice> list_choices(std::span<const std::string> paths) {
  const PackedFiles files = find_packed(paths);
  const auto goes_by_quant = [](const Packed& file) {
    return !file.quant.empty() && companion_kind(file.parts[0], true).empty();
  };
  std::map<std::string, int> uses;
  for (const auto& [stem, file] : files) uses[lower_case(file.quant)] += goes_by_quant(file) ? 1 : 0;
  std::vector<Choice> choices;
  for (const auto& [stem, file] : files) {
    const bool unique = goes_by_quant(file) && uses[lower_case(file.quant)] == 1;
    choices.push_back({unique ? file.quant : file.parts[0], file.parts, file.companion});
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

std::vector<std::string> choose_file(const ModelName& name, std::span<const std::string> paths, Wanted wanted) {
  const std::string quant = lower_case(name.quant);
  const bool has_folder = holds_folder(paths);
  if (has_folder && (quant == kFolderQuant || is_in_folder(name.quant))) return {};
  const PackedFiles files = find_packed(paths);
  if (const std::optional<Packed> named = find_named(name, files)) return named->parts;

  if (wanted == Wanted::DraftHead || quant == kHeadKind) {
    const PackedFiles heads = only(files, [](const Packed& file) { return may_be_head(file.parts[0]); });
    if (!heads.empty()) return choose_companion(name, heads, quant == kHeadKind ? "" : quant).parts;
    throw InputError("{0} has no MTP head in a file of its own; `ridge list {0}` shows what it has", name.repository);
  }
  const PackedFiles of_kind = only(files, [&](const Packed& file) { return file.companion == quant; });
  if (!quant.empty() && !of_kind.empty()) return choose_companion(name, of_kind, "").parts;
  if (wanted == Wanted::Tower) {
    const PackedFiles towers = only(files, [](const Packed& file) { return file.companion == kProjectorKind; });
    if (!towers.empty()) return choose_companion(name, towers, quant).parts;
    throw InputError("{0} has no mmproj file; `ridge list {0}` shows what it has", name.repository);
  }
  const PackedFiles drafters = only(files, [](const Packed& file) { return is_block_drafter_kind(file.companion); });
  if (wanted == Wanted::Drafter) {
    if (!drafters.empty()) return choose_companion(name, drafters, quant).parts;
    if (has_folder) return {};
    throw InputError("{0} has no drafter; `ridge list {0}` shows what it has", name.repository);
  }

  const PackedFiles models = only(files, [](const Packed& file) { return file.companion.empty(); });
  std::optional<Packed> chosen;
  if (quant.empty()) {
    if (has_folder && !find_first(name, models, kPreferred)) return {};
    chosen = find_usual(name, models);
  } else if (quant.ends_with('/')) {
    chosen = find_usual(name, only(models, [&](const Packed& file) { return file.parts[0].starts_with(name.quant); }));
  } else {
    chosen = find_quant(name, models, quant);
  }
  if (!chosen) refuse_choice(name, files, has_folder);
  return chosen->parts;
}

std::vector<std::string> better_matches(const ModelName& name, const std::string& chosen, Wanted wanted) {
  const std::string quant = lower_case(name.quant);
  if (find_named(name, find_packed({&chosen, 1}))) return {};
  std::vector<std::string> paths;
  if (wanted == Wanted::Model && quant != kHeadKind && may_be_head(chosen)) {
    paths.push_back(without_word(chosen, kHeadKind));
  }
  if (lower_case(quant_in(chosen)) == format_text("{}{}", kMixPrefix, quant)) {
    paths.push_back(without_word(chosen, "ud"));
  }
  std::erase_if(paths, [](const std::string& path) { return !stays_inside(path); });
  return paths;
}

bool is_companion(std::string_view path, std::span<const std::string> paths) {
  const PackedFiles files = find_packed(paths);
  return std::ranges::any_of(
      files, [&](const auto& file) { return file.second.parts[0] == path && !file.second.companion.empty(); });
}

}  // namespace ridge::hub
