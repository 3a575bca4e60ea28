#include "hub/drafters.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/text_format.h"
#include "format/safetensors.h"
#include "hub/ascii.h"
#include "hub/companions.h"
#include "hub/file_names.h"

namespace ridge {
namespace hub {
namespace {

namespace fs = std::filesystem;

// Users also call a drafter just that.
constexpr std::array<std::string_view, 2> kPlainWords{"drafter", "draft"};

bool has_word(const std::string& path, std::string_view word) { return without_word(path, word) != path; }

bool is_of_kind(const std::string& path, Wanted wanted) {
  const std::string_view kind = companion_kind(path, true);
  if (wanted == Wanted::DraftHead) return kind == kHeadKind;
  return is_block_drafter_kind(kind) ||
         (kind.empty() && std::ranges::any_of(kPlainWords, std::bind_front(has_word, path)));
}

// Q8_0 drafts as well as the unquantised file, at half the cost.
int quant_rank(const std::string& path) {
  const std::string quant = lower_case(quant_in(path));
  if (quant == "q8_0") return 0;
  return quant.empty() || std::ranges::find(kUnquantised, quant) != kUnquantised.end() ? 2 : 1;
}

// GGUFs and Hugging Face folders, as paths below `root`. Of other folders, only those named after a drafter are
// entered.
void list_checkpoints(const fs::path& root, const fs::path& below, std::vector<std::string>& paths) {
  std::error_code error, ignored;
  for (fs::directory_iterator entry(root / below, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string path = (below / entry->path().filename()).generic_string();
    if (entry->is_regular_file(ignored) ? has_ending(path, kGgufEnding)
                                        : fs::exists(entry->path() / kConfigName, ignored)) {
      paths.push_back(path);
    } else if (below.empty() && (is_of_kind(path, Wanted::Drafter) || is_of_kind(path, Wanted::DraftHead))) {
      list_checkpoints(root, path, paths);
    }
  }
}

}  // namespace

std::vector<std::string> rank_drafters(const std::string& model, std::span<const std::string> paths, Wanted wanted) {
  const auto is_anothers = [&](const std::string& drafter) {
    return std::ranges::any_of(paths, [&](const std::string& other) {
      return companion_kind(other, true).empty() && !is_of_kind(other, Wanted::Drafter) &&
             kinship(drafter, other) < kinship(drafter, model);
    });
  };
  std::vector<std::string> found;
  for (const std::string& path : paths) {
    if (path != model && is_of_kind(path, wanted) && !is_later_part(path) && !is_anothers(path)) found.push_back(path);
  }
  std::ranges::sort(found, {},
                    [&](const std::string& path) { return std::tuple(kinship(path, model), quant_rank(path), path); });
  return found;
}

void offer_drafters(const RemoteModel& model, const Cache& cache, const MessageSink& note) {
  std::vector<std::string> paths = model.listing.paths();
  std::erase_if(paths, [](const std::string& path) { return !has_ending(path, kGgufEnding); });
  const std::string name = model.parts.empty() ? model.repository.name() : model.parts[0];
  const std::vector<std::string> cached = cache.files(model.listing.commit);
  uint64_t model_bytes = 0;
  for (const RemoteFile& file : model.weights()) model_bytes += file.size;

  for (const auto& [wanted, what] : {std::pair(Wanted::Drafter, "a drafter"), {Wanted::DraftHead, "an MTP head"}}) {
    const std::vector<std::string> found = rank_drafters(name, paths, wanted);
    if (found.empty() || std::ranges::find_first_of(found, cached) != found.end()) continue;
    const RemoteFile& file = *std::ranges::find(model.listing.files, found[0], &RemoteFile::path);
    // A name without a kind, or with "MTP" inside, may be that of a whole model.
    if (companion_kind(file.path, false).empty() && 2 * file.size > model_bytes) continue;
    note(format_text("the repository has {} ({}), which can speed up decoding; to use it, run `ridge pull {}:{}`", what,
                     format_bytes(file.size), model.repository.name(), printable(file.path)));
  }
}

}  // namespace hub

std::vector<std::filesystem::path> drafters_beside(const std::filesystem::path& model, Wanted wanted) {
  const hub::Surroundings around = hub::surroundings_of(model);
  std::vector<std::filesystem::path> found;
  for (const hub::CompanionPlace& place : around.places) {
    std::vector<std::string> paths;
    hub::list_checkpoints(place.folder, {}, paths);
    for (const std::string& path : hub::rank_drafters(around.name, paths, wanted)) {
      if (place.admits(path, around.name)) found.push_back(place.folder / path);
    }
  }
  return found;
}

}  // namespace ridge
