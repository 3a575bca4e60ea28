// Joins a model's stored settings with the command line. Each setting is a flag of the same name, and the flags win.

#pragma once

#include <optional>

#include "cli/flags.h"
#include "hub/catalogue.h"

namespace ridge {

// With the file of --config, or the user's own. Throws InputError, with the line, for any key or value that is wrong.
hub::Catalogue open_catalogue(const Flags& given);

// The model that the command line names, if it names one. Its notes are printed.
std::optional<hub::CatalogueEntry> named_model(const Flags& given);

// `fresh` has the same flags as `given`. Gives them the model's settings, and then the command line's own values.
void apply_settings(const hub::CatalogueEntry& model, const Flags& given, const Flags& fresh);

// Throws InputError. Any number of threads may call it at once.
template <class Options>
Options options_for(const hub::CatalogueEntry& model, void (*declare)(Flags&, Options&), const Flags& given) {
  Options options;
  Flags fresh;
  declare(fresh, options);
  apply_settings(model, given, fresh);
  return options;
}

}  // namespace ridge
