// The TOML file of aliases and of each model's settings.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/catalogue_entry.h"

namespace ridge::hub {

// The reader checks the file's form. Whoever knows the flags checks the settings' keys and values.
struct SettingsFile {
  struct Alias {
    std::string name;
    std::string target;  // a model's name or a path
    std::string place;
  };

  struct Section {
    std::string model;  // a name, an alias or a path
    std::vector<StoredSetting> settings;
    std::string place;
  };

  std::filesystem::path folder;
  std::vector<Alias> aliases;
  std::vector<Section> sections;  // in the order of their lines

  // What a path in the file leads to, if anything is there. It starts at the file's own folder, or at home after ~/.
  std::optional<std::filesystem::path> existing_path(std::string_view text) const;
};

// "D:\temp\new.gguf" is valid TOML, but holds a tab and a line end. Throws InputError for such a path.
void refuse_escaped_path(std::string_view path, const std::string& place);

// Throws InputError, which names the line.
SettingsFile parse_settings(std::string_view text, const std::filesystem::path& file);

// An empty path stands for models.toml in the user's configuration, which need not exist.
SettingsFile read_settings_file(std::filesystem::path file);

}  // namespace ridge::hub
