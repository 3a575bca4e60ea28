// Where the user's files are. A folder may not exist yet, and is empty if the user has no home.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace ridge {

// $HOME, or %USERPROFILE%.
std::filesystem::path home_folder();

// Ridge's own: in $XDG_CACHE_HOME or ~/.cache, or %LOCALAPPDATA%\ridge\cache.
std::filesystem::path own_cache_folder();

// Ridge's own: in $XDG_CONFIG_HOME or ~/.config, or %LOCALAPPDATA%\ridge.
std::filesystem::path own_settings_folder();

// Puts the home folder in place of a leading "~/", or "~\" on Windows. Settings files, service files and Windows's
// shells leave that to the program.
std::string with_home(std::string_view path);

}  // namespace ridge
