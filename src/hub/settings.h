#pragma once

// The settings that huggingface_hub reads from the environment.

#include <filesystem>
#include <string>

#include "hub/url.h"

namespace ridge::hub {

std::filesystem::path cache_folder();
bool offline();
Url endpoint();
std::string access_token();  // or ""

}  // namespace ridge::hub
