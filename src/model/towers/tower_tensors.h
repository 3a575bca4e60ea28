#pragma once

// One layout for a tower's tensors, whichever writer stored them: that of an mmproj file, with attn_qkv cut in three.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/plain_tensors.h"
#include "model/settings.h"

namespace ridge {

// The name with "v." or "mm." for its root, or nothing if the tensor is no part of a vision tower.
std::optional<std::string> rooted_tower_name(std::string_view stored);

// Sorted by name. Each of a family's own names replaces whole parts of a rooted name, as folders and Ollama spell them.
std::vector<PlainTensor> tower_tensors(const Checkpoint& checkpoint, std::span<const Names> own_names, uint32_t width);

}  // namespace ridge
