#pragma once

// Finds the mmproj files, which hold vision towers, that lie beside a model on the disk or in its repository.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/headers.h"
#include "hub/hub.h"

namespace ridge {

// The files whose names say that they may hold this model's tower, the likeliest first. It opens none.
std::vector<std::filesystem::path> projectors_beside(const std::filesystem::path& model);

namespace hub {

// The same among `paths`. One that may be for another of their models is left out, unless it names no model at all.
std::vector<std::string> rank_projectors(const std::string& model, std::span<const std::string> paths);

// Downloads the tower of a model that has arrived at `path`, if `hooks` ask for that and the repository has one in a
// file of its own. A failure is only noted, since the model runs without it.
void fetch_projector(const RemoteModel& model, const std::filesystem::path& path, const Cache& cache,
                     const DownloadHooks& hooks);

}  // namespace hub
}  // namespace ridge
