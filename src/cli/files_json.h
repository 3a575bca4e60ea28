#pragma once

// What --json prints for pull, list, rm and convert. Scripts rely on these names.

#include <cstdint>
#include <filesystem>
#include <span>

#include "convert/convert.h"
#include "hub/inventory.h"

namespace ridge {

// "absent", "unfinished" or "cached".
const char* presence_name(hub::Presence presence);

void print_json(std::span<const hub::ListedModel> models);
void print_json(const Conversion& conversion);
void print_json_path(const std::filesystem::path& path);
void print_json_freed(uint64_t bytes);

}  // namespace ridge
