#include "hub/companions.h"

#include <set>

#include "base/letter_case.h"
#include "format/gguf.h"
#include "hub/ascii.h"
#include "hub/file_names.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// The folder, and if it is a snapshot in the Hugging Face cache, the repository's other snapshots. A companion is often
// published, and so pulled, at a later commit than its model.
void add_with_other_snapshots(const CompanionPlace& place, std::vector<CompanionPlace>& places) {
  places.push_back(place);
  const fs::path snapshots = place.folder.parent_path();
  if (snapshots.filename() != "snapshots") return;
  std::error_code ignored;
  for (const fs::path& other : std::set<fs::path>(fs::directory_iterator(snapshots, ignored), {})) {
    if (other != place.folder) places.push_back({other, place.needs_name});
  }
}

}  // namespace

std::string bare_name(const std::string& path) {
  std::string name = lower_case(file_name(path));
  if (const std::optional<SplitName> split = SplitName::parse(name)) name = split->stem;
  if (const std::string quant = quant_in(name); !quant.empty()) name = without_word(name, quant);
  for (const std::string_view word :
       {"gguf", "mtp", "dflash", "dflash2", "dspark", "drafter", "draft", "mmproj", "model"})
    name = without_word(name, word);
  std::erase_if(name, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z'); });
  return name;
}

Kinship kinship(const std::string& companion, const std::string& model) {
  const std::string a = bare_name(companion), b = bare_name(model);
  if (a.empty()) return Kinship::Same;
  if (b.empty()) return Kinship::None;
  if (a == b) return Kinship::Same;
  return a.find(b) != std::string::npos || b.find(a) != std::string::npos ? Kinship::Related : Kinship::None;
}

bool is_later_part(const std::string& path) {
  const std::optional<SplitName> split = SplitName::parse(path);
  return split && split->part(1) != path;
}

bool CompanionPlace::admits(const std::string& companion, const std::string& model) const {
  return !needs_name || (!bare_name(companion).empty() && kinship(companion, model) != Kinship::None);
}

Surroundings surroundings_of(const fs::path& model) {
  std::error_code ignored;
  fs::path whole = fs::absolute(model, ignored).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  Surroundings around{whole.filename().string()};
  const bool is_folder = fs::is_directory(whole, ignored);
  const fs::path own = is_folder ? whole : whole.parent_path();
  add_with_other_snapshots({own}, around.places);
  // Repositories keep a large model in a folder that is named after its quantisation.
  const std::string folder = own.filename().string();
  if (is_folder || (!folder.empty() && quant_in(folder) == folder))
    add_with_other_snapshots({own.parent_path(), is_folder}, around.places);
  return around;
}

}  // namespace ridge::hub
