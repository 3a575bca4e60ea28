// A model on the hub, as users name it.

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ridge::hub {

inline constexpr std::string_view kMainBranch = "main";

// owner/repo[:quant], perhaps after hf.co/, or the web address of a repository, a folder or a file.
struct ModelName {
  std::string repository;
  std::string quant;  // a quantisation, a kind of companion, a file, a folder with its last slash, or empty
  std::string revision{kMainBranch};

  static std::optional<ModelName> parse(std::string_view text);
  static ModelName require(std::string_view text);  // throws InputError instead

  // Whether the text starts with a scheme or the hub's host, and so is no path.
  static bool is_address(std::string_view text);
};

}  // namespace ridge::hub
