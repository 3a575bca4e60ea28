#include "cli/model_settings.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/error.h"
#include "base/printable.h"
#include "base/user_folders.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/drafting.h"
#include "cli/flag_groups.h"
#include "cli/tower_flag.h"
#include "hub/name_matching.h"
#include "hub/ollama_manifest.h"
#include "hub/store_files.h"
#include "runtime/model_facts.h"
#include "text/go_template/translation.h"

namespace ridge {
namespace {

using hub::StoredSetting;

// Flags of `serve` that belong to a model, besides those of the shared groups.
constexpr std::string_view kServingFlags[] = {"--max-tokens", "--template",   "--think",      "--no-think",
                                              "--parallel",   "--cache-vram", "--keep-alive", "--mmproj"};
constexpr std::string_view kListKeys[] = {"message", "stop", "kernel"};

// A switch that is off by default has only --KEY, and one that is on only --no-KEY.
const Flag* flag_for(const Flags& flags, const StoredSetting& setting) {
  const Flag* plain = flags.find("--" + setting.key);
  if (plain != nullptr && plain->takes_value) return plain;
  return setting.values == std::vector<std::string>{"true"} ? plain : flags.find("--no-" + setting.key);
}

void take(const Flag& flag, const StoredSetting& setting) {
  const std::string subject = format_text("{}: {}", setting.place, setting.key);
  for (const std::string& value : setting.values) flag.take({subject, value});
}

// Tries the file's settings on flags of its own, and gives each the one spelling that the catalogue compares.
class SettingsCheck {
 public:
  SettingsCheck() : serving_action_(serve_command(serving_)) {
    declare_load(flags_, load_);
    declare_sampling(flags_, sampling_);
    declare_drafts(flags_, drafts_);
    declare_preset(flags_, preset_);
    for (const std::string_view name : kServingFlags) {
      if (const Flag* flag = serving_.find(name)) flags_.all().push_back(*flag);
    }
  }

  void check(hub::SettingsFile::Section& section, const hub::SettingsFile& file) {
    preset_ = {};
    std::set<std::string> keys;
    for (StoredSetting& setting : section.settings) {
      const Flag& flag = respell(setting);
      if (!keys.insert(setting.key).second)
        throw InputError("{}: {} is set twice for this model; remove one", setting.place, setting.key);
      if (flag.value_name == "FILE" && !setting.values[0].empty()) {
        hub::refuse_escaped_path(setting.values[0], setting.place);
        setting.values[0] = file.existing_path(setting.values[0]).value_or(setting.values[0]).string();
      }
      if (flag.takes_value) take(flag, setting);
    }
  }

 private:
  const Flag& require_flag(const StoredSetting& setting) const {
    std::string key = setting.key;
    std::ranges::replace(key, '_', '-');
    for (const char* prefix : {"--", "--no-"}) {
      if (const Flag* flag = flags_.find(prefix + key)) return *flag;
    }
    std::vector<std::string> keys;
    for (const Flag& flag : flags_.all()) keys.emplace_back(key_of(flag));
    std::vector<std::string> near = hub::near_names(key, keys);
    if (const std::string_view ours = hub::key_of_ollama_parameter(setting.key); !ours.empty())
      near = {std::string(ours)};
    throw InputError("{}: '{}' is not a model's setting; {}", setting.place, printable(setting.key),
                     near.empty() ? "docs/settings.md lists them" : format_text("did you mean {}?", near[0]));
  }

  // Its first long name.
  static std::string_view key_of(const Flag& flag) {
    const std::string_view names = flag.names.substr(flag.names.find("--") + 2);
    return names.substr(0, names.find(','));
  }

  const Flag& respell(StoredSetting& setting) const {
    const Flag& flag = require_flag(setting);
    const bool is_negated = setting.key.starts_with("no-") || setting.key.starts_with("no_");
    const std::string_view key = key_of(flag);
    setting.key = key.substr(key.starts_with("no-") ? 3 : 0);
    if (setting.values.size() != 1 && std::ranges::count(kListKeys, setting.key) == 0)
      throw InputError("{}: {} cannot be a list; give one value", setting.place, setting.key);
    if (!flag.takes_value) {
      const std::string subject = format_text("{}: {}", setting.place, setting.key);
      const bool is_true = parse_either({subject, setting.values[0]}, "true", "false") == "true";
      setting.values[0] = is_true != is_negated ? "true" : "false";
    }
    return flag;
  }

  LoadSettings load_;
  SamplingChoices sampling_;
  DraftOptions drafts_;
  Preset preset_;
  Flags serving_;
  Action serving_action_;  // keeps what those flags set
  Flags flags_;
};

// Whether the command line has the flag, or one that cannot go with it.
bool is_overruled(const Flag& flag, const Flags& given) {
  const Flag* same = given.find(flag.name());
  return std::ranges::any_of(given.all(), [&](const Flag& other) {
    const bool clashes = std::ranges::count(other.excluded, same) > 0 || std::ranges::count(same->excluded, &other) > 0;
    return !other.uses.empty() && (&other == same || clashes);
  });
}

// Ollama never uses more context than the model was trained on.
void limit_context(StoredSetting& setting, uint32_t trained_context) {
  uint64_t context = UINT64_MAX;
  std::from_chars(setting.values[0].data(), setting.values[0].data() + setting.values[0].size(), context);
  if (trained_context > 0 && context > trained_context) setting.values[0] = std::to_string(trained_context);
}

// The setting as the flag should get it, or nothing if it does not apply.
std::optional<StoredSetting> fitted(StoredSetting setting, const hub::CatalogueEntry& model) {
  if (setting.place == hub::kOllamaPlace) {
    if (setting.key == "context") limit_context(setting, model_facts(model.path).trained_context);
    if (setting.key == "template" &&
        !go_template::is_preferred(hub::read_store_file(setting.values[0]), model_facts(model.path).chat_template)) {
      return std::nullopt;
    }
  }
  // A request can cause a model to be loaded, but never a download.
  if ((setting.key == "mtp" || setting.key == "drafter") && setting.values[0] != kNoDrafter)
    setting.values[0] =
        locate_cached(setting.values[0], setting.key == "mtp" ? Wanted::DraftHead : Wanted::Drafter).string();
  if (setting.key == "mmproj" && setting.values[0] != kNoTower)
    setting.values[0] = locate_cached(setting.values[0], Wanted::Tower).string();
  return setting;
}

}  // namespace

hub::Catalogue open_catalogue(const Flags& given) {
  const std::vector<std::string>& named = given.find("--config")->uses;
  hub::SettingsFile file = hub::read_settings_file(named.empty() ? "" : with_home(named.back()));
  SettingsCheck check;
  for (hub::SettingsFile::Section& section : file.sections) check.check(section, file);
  return hub::Catalogue(std::move(file));
}

std::optional<hub::CatalogueEntry> named_model(const Flags& given) {
  const auto flag = std::ranges::find(given.all(), true, &Flag::names_model);
  if (flag == given.all().end() || flag->uses.empty()) return std::nullopt;
  hub::CatalogueEntry model = open_catalogue(given).resolve(with_home(flag->uses.back()));
  for (const std::string& line : model.notes) note(line);
  return model;
}

void apply_settings(const hub::CatalogueEntry& model, const Flags& given, const Flags& fresh) {
  model.require_usable();
  for (const StoredSetting& stored : model.settings) {
    const Flag* flag = flag_for(fresh, stored);
    if (flag == nullptr || is_overruled(*flag, given)) continue;
    if (const std::optional<StoredSetting> setting = fitted(stored, model)) take(*flag, *setting);
  }
  for (size_t i = 0; i < given.all().size(); ++i) {
    const Flag& flag = fresh.all()[i];
    for (const std::string& text : given.all()[i].uses)
      flag.take({flag.name(), flag.names_model ? name_or_path(model) : text});
  }
}

}  // namespace ridge
