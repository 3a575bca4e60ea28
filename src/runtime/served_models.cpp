#include "runtime/served_models.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "hub/name_matching.h"

namespace ridge {

ServedModels::ServedModels(hub::Catalogue catalogue, MakeRecipe make, std::vector<Named> named)
    : catalogue_(std::move(catalogue)), make_(std::move(make)), named_(std::move(named)) {}

std::vector<hub::CatalogueEntry> ServedModels::list() const {
  if (named_.empty()) return catalogue_.list();
  std::vector<hub::CatalogueEntry> entries;
  entries.reserve(named_.size());
  for (const Named& model : named_) entries.push_back(model.recipe->entry);
  return entries;
}

SharedRecipe ServedModels::recipe_of(const hub::CatalogueEntry& entry) const {
  if (!named_.empty()) return find(entry.name, ModelKind::Chat);
  try {
    return make_(entry);
  } catch (const InputError& error) {
    throw Error("{} cannot be loaded: {}", printable(entry.name), error.message());
  }
}

SharedRecipe ServedModels::find(std::string_view name, ModelKind kind) const {
  if (named_.empty()) {
    const std::optional<hub::CatalogueEntry> entry = catalogue_.find(name);
    return entry ? recipe_of(*entry) : nullptr;
  }
  const std::string folded = hub::folded_name(name);
  const auto likeness = [&](const Named& model) {
    return std::tuple(hub::folded_name(model.recipe->entry.name) == folded, model.typed == name,
                      model.recipe->kind == kind);
  };
  return std::ranges::max(named_, {}, likeness).recipe;
}

}  // namespace ridge
