#pragma once

// What the searches for a model's drafters and its vision tower share: the places, and the likeness of names.

#include <filesystem>
#include <string>
#include <vector>

namespace ridge::hub {

enum class Kinship { Same, Related, None };

// "dflash-Qwen3.8-27B-Q8_0.gguf" and "Qwen3.8-27B-UD-Q4_K_M-00001-of-00002.gguf" both give "qwen3827b".
std::string bare_name(const std::string& path);

// A companion whose name says nothing of a model counts as that of any.
Kinship kinship(const std::string& companion, const std::string& model);

// Of a split GGUF.
bool is_later_part(const std::string& path);

struct CompanionPlace {
  std::filesystem::path folder;
  bool needs_name = false;  // it holds unrelated models, so a companion there must be named after this one

  bool admits(const std::string& companion, const std::string& model) const;
};

struct Surroundings {
  std::string name;  // of the model's file or folder
  std::vector<CompanionPlace> places;
};

Surroundings surroundings_of(const std::filesystem::path& model);

}  // namespace ridge::hub
