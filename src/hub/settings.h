#pragma once

// The settings that huggingface_hub reads from the environment.

#include <filesystem>
#include <optional>
#include <string>

#include "hub/url.h"

namespace ridge::hub {

// It may start with "~/".
std::optional<std::filesystem::path> path_variable(const char* name);

std::filesystem::path cache_folder();
bool offline();
bool uses_symbolic_links();
Url endpoint();
std::string access_token();  // or ""

}  // namespace ridge::hub
