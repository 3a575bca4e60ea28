#pragma once

// The settings that huggingface_hub reads from the environment.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "hub/url.h"

namespace ridge::hub {

// Service files and containers have no shell to expand a leading "~/", so these do.
std::filesystem::path with_home(std::string_view path);
std::optional<std::filesystem::path> path_variable(const char* name);

std::filesystem::path cache_folder();
bool offline();
Url endpoint();
std::string access_token();  // or ""

}  // namespace ridge::hub
