// Reads the JSON files that describe a model in Ollama's store.

#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "hub/catalogue_entry.h"

namespace ridge::hub {

// Blobs are named as their files are: "sha256-" and 64 hex digits.
struct OllamaManifest {
  std::string weights;      // empty if there is a refusal
  std::string go_template;  // or empty
  std::string projector;    // or empty
  std::vector<StoredSetting> settings;
  std::vector<std::string> unused_parameters;  // that would change the model's answers
  std::string refusal;                         // follows the model's name
};

// Gives a blob's text, or throws InputError.
using ReadBlob = std::function<std::string(const std::string& blob)>;

// Throws InputError if the manifest, or a blob that it names, is damaged.
OllamaManifest read_ollama_manifest(std::string_view text, const ReadBlob& read_blob);

// Between Ollama's name for a parameter and the setting's key. Both give nothing if there is no counterpart.
std::string_view key_of_ollama_parameter(std::string_view name);
std::string_view ollama_parameter_of(std::string_view key);

}  // namespace ridge::hub
