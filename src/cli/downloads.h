// Opens the files that the command line names, from the disk or the hub.

#pragma once

#include "cli/options.h"
#include "hub/hub.h"

namespace ridge {

// Shows a bar while a file arrives, and notes each that is whole.
DownloadHooks download_reporter();

// The same, and refuses beforehand a model that the command could not use.
DownloadHooks checked_download(const Options& options);

// Downloads it if need be. A command that reads no weights fetches only the headers.
Checkpoint open_named(const Options& options, const std::string& name, Wanted wanted, const DownloadHooks& hooks);

}  // namespace ridge
