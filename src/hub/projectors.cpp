#include "hub/projectors.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "hub/companions.h"
#include "hub/file_names.h"
#include "hub/store_files.h"

namespace ridge {
namespace hub {
namespace {

// A tower loses more by quantisation than a language model does, and F32 adds only bytes.
constexpr auto kBestTypes = std::to_array<std::string_view>({"f16", "fp16", "bf16", "f32", "fp32", "q8_0"});

ptrdiff_t type_rank(const std::string& path) {
  return std::ranges::find(kBestTypes, lower_case(quant_in(path))) - kBestTypes.begin();
}

}  // namespace

std::vector<std::string> rank_projectors(const std::string& model, std::span<const std::string> paths) {
  // The wrong tower can have the right shape, and would then make the model see nonsense.
  const auto may_be_anothers = [&](const std::string& projector) {
    const Kinship own = kinship(projector, model);
    return std::ranges::any_of(paths, [&](const std::string& other) {
      if (!companion_kind(other, false).empty() || bare_name(other) == bare_name(model)) return false;
      return own == Kinship::None || kinship(projector, other) < own;
    });
  };
  std::vector<std::string> found;
  for (const std::string& path : paths) {
    const bool is_projector = companion_kind(path, false) == kProjectorKind && has_ending(path, kGgufEnding);
    if (is_projector && path != model && !is_later_part(path) && !may_be_anothers(path)) found.push_back(path);
  }
  std::ranges::sort(found, {},
                    [&](const std::string& path) { return std::tuple(kinship(path, model), type_rank(path), path); });
  return found;
}

void fetch_projector(const RemoteModel& model, const std::filesystem::path& path, const Cache& cache,
                     const DownloadHooks& hooks) {
  if (!hooks.check_tower || model.parts.empty()) return;
  std::vector<std::string> paths = model.listing.paths();
  std::erase_if(paths, [](const std::string& file) { return !has_ending(file, kGgufEnding); });
  const std::vector<std::string> found = rank_projectors(model.parts[0], paths);
  if (found.empty()) return;
  const std::string& commit = model.listing.commit;
  const std::vector<std::string> cached = cache.files(commit);
  if (std::ranges::find_first_of(found, cached) != found.end()) return;
  try {
    const RemoteModel projector{model.repository, model.listing, {found[0]}};
    const std::vector<RemoteFile> files = projector.weights();
    hooks.check_tower(Checkpoint::open(path), read_headers(projector));
    cache.require_room(commit, files);
    cache.store(model.repository, commit, files[0], hooks.progress);
  } catch (const Error& error) {
    if (!hooks.note) return;
    hooks.note(Message::format("the vision tower {} was not downloaded, so the model reads no images: {}",
                               printable(found[0]), error.message().cause()));
  }
}

}  // namespace hub

std::vector<std::filesystem::path> projectors_beside(const std::filesystem::path& model) {
  const hub::Surroundings around = hub::surroundings_of(model);
  std::vector<std::filesystem::path> found;
  for (const hub::CompanionPlace& place : around.places) {
    std::vector<std::string> names;
    for (const std::filesystem::path& file : hub::store_entries(place.folder, {})) {
      const bool is_gguf = has_ending(file.string(), hub::kGgufEnding) && hub::size_or_zero(file) > 0;
      if (is_gguf) names.push_back(file.filename().string());
    }
    for (const std::string& name : hub::rank_projectors(around.name, names)) {
      if (place.admits(name, around.name)) found.push_back(place.folder / name);
    }
  }
  return found;
}

}  // namespace ridge
