// A model's name, and the paths of a repository's files, one a line.

#include "base/split.h"
#include "fuzz/targets.h"
#include "hub/file_names.h"
#include "hub/selection.h"

namespace ridge::fuzz {

void hub_name(std::string_view input) {
  const auto [text, listing] = sections<2>(input);
  const hub::ModelName name = hub::ModelName::require(text);
  require(hub::stays_inside(name.repository) && hub::stays_inside(name.revision), "a name stays inside the cache");

  std::vector<std::string> paths;
  for (const std::string_view path : split(listing, '\n')) {
    if (hub::stays_inside(path)) paths.emplace_back(path);
  }
  hub::list_choices(paths);
  const std::vector<std::string> parts = hub::choose_file(name, paths);
  if (parts.empty()) return;
  require(!name.quant.empty() || !hub::is_companion(parts[0], paths), "a companion is chosen only by name");
  hub::better_matches(name, parts[0], Wanted::Model);
}

}  // namespace ridge::fuzz
