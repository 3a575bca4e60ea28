#include "model/sentence_modules.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file_name_rules.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "format/json.h"

namespace ridge {
namespace {

constexpr std::string_view kModulesName = "modules.json";
constexpr auto kKnownTypes = std::to_array<std::string_view>({"Transformer", "Pooling", "Normalize", "LogitScore"});

[[noreturn]] void refuse_damaged(const Checkpoint& checkpoint, std::string_view name) {
  throw InputError("{} is damaged; download it again", printable_path(checkpoint.path() / name));
}

Metadata flattened(const Checkpoint& checkpoint, std::string_view name, std::string_view text) {
  Metadata settings;
  if (!flatten_json(text, "", settings)) refuse_damaged(checkpoint, name);
  return settings;
}

}  // namespace

SentenceModules::SentenceModules(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {
  const std::optional<std::string> text = checkpoint.sidecar(kModulesName);
  if (!text) return;
  const Metadata list =
      flattened(checkpoint, kModulesName, format_text(R"({{"at":{}}})", unicode::without_byte_order_mark(*text)));
  while (const std::optional<std::string_view> type = list.text(format_text("at.{}.type", modules_.size()))) {
    const std::string_view folder = list.text(format_text("at.{}.path", modules_.size())).value_or("");
    const bool is_within = folder.find('/') == std::string_view::npos && folder != "..";
    if (!is_within || !(folder.empty() || system_allows_name(folder))) refuse_damaged(checkpoint, kModulesName);
    modules_.push_back({std::string(type->substr(type->rfind('.') + 1)), std::string(folder)});
  }
}

bool SentenceModules::has(std::string_view type) const { return std::ranges::count(modules_, type, &Module::type) > 0; }

Metadata SentenceModules::settings(std::string_view type) const {
  const std::string name =
      (std::filesystem::path(std::ranges::find(modules_, type, &Module::type)->folder) / "config.json")
          .generic_string();
  const std::optional<std::string> text = checkpoint_.sidecar(name);
  if (text) return flattened(checkpoint_, name, *text);
  throw InputError("{} has no {}; copy it from the model's repository", printable_path(checkpoint_.path()),
                   printable(name));
}

void SentenceModules::refuse_unknown() const {
  for (const Module& module : modules_) {
    if (std::ranges::count(kKnownTypes, module.type) > 0) continue;
    throw InputError("the model's {} lists a {} step that Ridge would leave out; use a model without one", kModulesName,
                     printable(module.type));
  }
}

Metadata sidecar_settings(const Checkpoint& checkpoint, std::string_view name) {
  const std::optional<std::string> text = checkpoint.sidecar(name);
  return text ? flattened(checkpoint, name, *text) : Metadata();
}

}  // namespace ridge
