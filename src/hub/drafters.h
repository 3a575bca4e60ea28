#pragma once

// Finds the block drafters and MTP heads that lie beside a model, on the disk or in its repository.

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "hub/cache.h"
#include "hub/headers.h"
#include "hub/hub.h"

namespace ridge {

// The files and folders whose names say that they may draft for this model, the likeliest first. It opens none.
std::vector<std::filesystem::path> drafters_beside(const std::filesystem::path& model, Wanted wanted);

namespace hub {

// The same among `paths`. One that is named after another of their models is left out.
std::vector<std::string> rank_drafters(const std::string& model, std::span<const std::string> paths, Wanted wanted);

// Says how to download the repository's drafter and MTP head, unless they are cached.
void offer_drafters(const RemoteModel& model, const Cache& cache, const MessageSink& note);

}  // namespace hub
}  // namespace ridge
