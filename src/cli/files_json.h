#pragma once

// What --json prints for pull, list, rm and convert. Scripts rely on these names.

#include <cstdint>
#include <filesystem>
#include <span>

#include "convert/convert.h"
#include "hub/inventory.h"

namespace ridge {

// A line of `ridge list`.
struct ModelRow {
  hub::CatalogueEntry entry;
  std::string companion;  // its kind, unless it is a model
  hub::Presence presence = hub::Presence::Cached;

  const char* state() const;  // "absent", "unfinished", "cached" or "unusable"
};

void print_json(std::span<const ModelRow> rows);
void print_json(const Conversion& conversion);
void print_json_path(const std::filesystem::path& path);
void print_json_freed(uint64_t bytes);

}  // namespace ridge
