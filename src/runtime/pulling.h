#pragma once

// Downloads only the models that Ridge can run.

#include <string_view>

#include "hub/hub.h"

namespace ridge {

// What must be true of a model on the hub before it is downloaded.
enum class ModelCheck {
  Nothing,
  Runs,     // Ridge can load it
  Replies,  // and has its tokenizer too
  Sees,     // the same, and its vision tower is downloaded with it if it has one
};

DownloadHooks with_checks(DownloadHooks hooks, ModelCheck check);

// As pull_model, with the checks before the download and after it.
PulledFile pull_checked(std::string_view model, const DownloadHooks& hooks, ModelCheck check);

}  // namespace ridge
