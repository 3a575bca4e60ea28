#include "hub/drafters.h"

#include <algorithm>
#include <functional>
#include <set>
#include <tuple>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/text_format.h"
#include "format/gguf.h"
#include "format/safetensors.h"
#include "hub/ascii.h"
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

// "dflash-Qwen3.8-27B-Q8_0.gguf" and "Qwen3.8-27B-UD-Q4_K_M-00001-of-00002.gguf" both give "qwen3827b".
std::string bare_name(const std::string& path) {
  std::string name = lower_case(file_name(path));
  if (const std::optional<SplitName> split = SplitName::parse(name)) name = split->stem;
  if (const std::string quant = quant_in(name); !quant.empty()) name = without_word(name, quant);
  for (const std::string_view word : {"gguf", "mtp", "dflash", "dflash2", "dspark", "drafter", "draft", "model"})
    name = without_word(name, word);
  std::erase_if(name, [](char c) { return !is_digit(c) && (c < 'a' || c > 'z'); });
  return name;
}

enum class Kinship { Same, Related, None };

Kinship kinship(const std::string& drafter, const std::string& model) {
  const std::string a = bare_name(drafter), b = bare_name(model);
  if (a.empty()) return Kinship::Same;
  if (b.empty()) return Kinship::None;
  if (a == b) return Kinship::Same;
  return a.find(b) != std::string::npos || b.find(a) != std::string::npos ? Kinship::Related : Kinship::None;
}

// Q8_0 drafts as well as the unquantised file, at half the cost.
int quant_rank(const std::string& path) {
  const std::string quant = lower_case(quant_in(path));
  if (quant == "q8_0") return 0;
  return quant.empty() || std::ranges::find(kUnquantised, quant) != kUnquantised.end() ? 2 : 1;
}

bool is_later_part(const std::string& path) {
  const std::optional<SplitName> split = SplitName::parse(path);
  return split && split->part(1) != path;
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

// The folder, and if it is a snapshot in the Hugging Face cache, the repository's other snapshots. A drafter is often
// published, and so pulled, at a later commit than its model.
std::vector<fs::path> with_other_snapshots(const fs::path& folder) {
  std::vector<fs::path> folders{folder};
  const fs::path snapshots = folder.parent_path();
  if (snapshots.filename() != "snapshots") return folders;
  std::error_code ignored;
  for (const fs::path& other : std::set<fs::path>(fs::directory_iterator(snapshots, ignored), {})) {
    if (other != folder) folders.push_back(other);
  }
  return folders;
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
  namespace fs = std::filesystem;
  std::error_code ignored;
  fs::path whole = fs::absolute(model, ignored).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  const std::string name = whole.filename().string();
  std::vector<fs::path> found;
  const auto search = [&](const fs::path& place, bool needs_kinship) {
    for (const fs::path& root : hub::with_other_snapshots(place)) {
      std::vector<std::string> paths;
      hub::list_checkpoints(root, {}, paths);
      for (const std::string& path : hub::rank_drafters(name, paths, wanted)) {
        const bool is_named_after_it = !hub::bare_name(path).empty() && hub::kinship(path, name) != hub::Kinship::None;
        if (is_named_after_it || !needs_kinship) found.push_back(root / path);
      }
    }
  };

  const bool is_folder = fs::is_directory(whole, ignored);
  const fs::path own = is_folder ? whole : whole.parent_path();
  search(own, false);
  // Repositories keep a large model in a folder that is named after its quantisation.
  const std::string folder = own.filename().string();
  if (is_folder || (!folder.empty() && hub::quant_in(folder) == folder)) search(own.parent_path(), is_folder);
  return found;
}

}  // namespace ridge
