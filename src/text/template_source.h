// Finds a chat template in a checkpoint.

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ridge {

class Checkpoint;

inline constexpr std::string_view kDefaultTemplate = "default";
inline constexpr std::string_view kToolTemplate = "tool_use";

// The text of the model's chat template of that name, wherever its container keeps it.
std::optional<std::string> find_template(const Checkpoint& checkpoint, std::string_view name);

}  // namespace ridge
