#include "cli/tower_flag.h"

#include "hub/catalogue_entry.h"
#include "hub/projectors.h"

namespace ridge {

void declare_tower(Flags& flags, TowerOption& option) {
  flags.value("--mmproj", "FILE", "The vision tower's file or owner/repo[:quant], or none [in or beside the model]",
              [&](FlagValue given) {
                const std::string name = parse_path(given);
                option = given.flag.starts_with(hub::kOllamaPlace) ? TowerOption{"", name} : TowerOption{name, {}};
              });
}

TowerSettings locate_tower(const TowerOption& option, const std::filesystem::path& model, Fetch fetch) {
  if (option.name == kNoTower) return {.is_used = false};
  if (option.name.empty())
    return {.nearby = option.offered.empty() ? projectors_beside(model) : std::vector{option.offered}};
  if (fetch != Fetch::Weights) return {.file = locate_cached(option.name, Wanted::Tower)};
  return {.file = locate_model(option.name, Wanted::Tower, tower_hooks(model))};
}

}  // namespace ridge
