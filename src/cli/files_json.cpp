#include "cli/files_json.h"

#include "cli/json_line.h"

namespace ridge {

using namespace json_line;

const char* presence_name(hub::Presence presence) {
  return presence == hub::Presence::Cached ? "cached" : presence == hub::Presence::Unfinished ? "unfinished" : "absent";
}

void print_json(std::span<const hub::ListedModel> models) {
  Json list = Json::array();
  for (const hub::ListedModel& model : models) {
    list.push_back({{"name", model.name},
                    {"kind", model.companion.empty() ? "model" : model.companion},
                    {"bytes", model.bytes},
                    {"state", presence_name(model.presence)},
                    {"path", model.path.empty() ? Json() : Json(model.path.string())}});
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
