// A model on this machine, with the settings that are stored for it.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ridge::hub {

// `Path` is a file or folder that the user has named, on the command line or in an alias.
enum class Store { Path, HuggingFace, Ollama, LmStudio };

// "Ollama", "LM Studio"...
std::string_view store_name(Store store);

inline constexpr std::string_view kOllamaPlace = "Ollama's parameters";

// It means what the flag of the same name does.
struct StoredSetting {
  std::string key;                  // "context"
  std::vector<std::string> values;  // as they would be typed; a switch has "true" or "false"
  std::string place;                // for messages: "models.toml, line 7", or kOllamaPlace

  bool operator==(const StoredSetting& other) const { return key == other.key && values == other.values; }
};

// The role and the text in a value of "message", such as "user: Hello".
std::pair<std::string_view, std::string_view> split_message(std::string_view value);

struct CatalogueEntry {
  std::string name;
  Store store = Store::Path;
  std::filesystem::path path;  // for Checkpoint::open
  uint64_t bytes = 0;
  int64_t modified = 0;                 // seconds since 1970
  std::string alias_of;                 // what the name stands for, if it is an alias
  std::vector<StoredSetting> settings;  // one for each key
  std::string refusal;                  // why it cannot be run as it is stored, as "cause; remedy"; or empty
  std::vector<std::string> notes;       // what is stored with it but not used, to be said when it loads
  std::filesystem::path manifest;       // only in Ollama's store

  // Whether one loaded model can answer for both, as for an alias with no settings of its own.
  bool loads_like(const CatalogueEntry& other) const { return path == other.path && settings == other.settings; }

  const StoredSetting* setting(std::string_view key) const;  // or null
  void set(StoredSetting setting);                           // replaces one with the same key

  // Throws InputError with the refusal, if there is one.
  void require_usable() const;
};

}  // namespace ridge::hub
