#include "cli/files_json.h"

#include "cli/json_line.h"

namespace ridge {

using namespace json_line;

const char* ModelRow::state() const {
  if (!entry.refusal.empty()) return "unusable";
  return presence == hub::Presence::Cached ? "cached" : presence == hub::Presence::Unfinished ? "unfinished" : "absent";
}

void print_json(std::span<const ModelRow> rows) {
  const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  Json list = Json::array();
  for (const ModelRow& row : rows) {
    list.push_back({{"name", row.entry.name},
                    {"kind", row.companion.empty() ? "model" : row.companion},
                    {"bytes", row.entry.bytes},
                    {"state", row.state()},
                    {"path", text_or_null(row.entry.path.string())},
                    {"source", hub::store_name(row.entry.store)},
                    {"alias_of", text_or_null(row.entry.alias_of)}});
  }
  print_line(list);
}

void print_json(const Conversion& conversion) {
  print_line({{"path", conversion.path.string()},
              {"type", conversion.recipe},
              {"bytes", conversion.bytes},
              {"bits_per_weight", conversion.bits_per_weight},
              {"tensors", conversion.tensors}});
}

void print_json_path(const std::filesystem::path& path) { print_line({{"path", path.string()}}); }

void print_json_freed(uint64_t bytes) { print_line({{"freed_bytes", bytes}}); }

}  // namespace ridge
