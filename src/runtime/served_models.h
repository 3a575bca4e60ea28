#pragma once

// Which models a server offers, and which of them a request's name means.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/catalogue.h"
#include "runtime/model_recipe.h"

namespace ridge {

// A name is only ever compared with those on offer. Any number of threads may use it at once.
class ServedModels {
 public:
  using MakeRecipe = std::function<SharedRecipe(const hub::CatalogueEntry&)>;

  struct Named {
    SharedRecipe recipe;
    std::string typed;  // on the command line, which is a name for it too
  };

  // With no model named, it offers all that the catalogue has at the time of asking.
  ServedModels(hub::Catalogue catalogue, MakeRecipe make, std::vector<Named> named);

  const hub::Catalogue& catalogue() const { return catalogue_; }
  std::vector<hub::CatalogueEntry> list() const;

  // For one that is listed. Throws Error if its settings are wrong.
  SharedRecipe recipe_of(const hub::CatalogueEntry& entry) const;

  // An unknown name means the first named model of that kind, or else the very first. Null if none was named. Throws as
  // `recipe_of` does.
  SharedRecipe find(std::string_view name, ModelKind kind) const;

 private:
  hub::Catalogue catalogue_;
  MakeRecipe make_;
  std::vector<Named> named_;
};

}  // namespace ridge
