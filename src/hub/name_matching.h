// Compares models' names as Ollama's users expect.

#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ridge::hub {

// As Ollama shows it: "registry.ollama.ai/library/qwen3:8b" is "qwen3:8b".
std::string_view without_ollama_host(std::string_view name);

// Two spellings of one name fold to the same text: case, ":latest", Ollama's host and "hf.co/" make no difference.
std::string folded_name(std::string_view name);

// At most three of `names` that may have been meant, the likeliest first.
std::vector<std::string> near_names(std::string_view name, std::span<const std::string> names);

// The remedy for a name that is not there: "did you mean a or b?", or else how to see what is.
std::string suggest_names(std::string_view name, std::span<const std::string> names);

}  // namespace ridge::hub
