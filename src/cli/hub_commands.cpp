// pull, list and rm.

#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/files_json.h"
#include "format/checkpoint.h"
#include "hub/inventory.h"

namespace ridge {

int pull_command(const Options& options) {
  const auto [path, is_companion] =
      pull_model(options.model, options.force ? download_reporter() : checked_download(options));
  if (!is_companion) {
    const Checkpoint checkpoint = Checkpoint::open(path);  // a checksum does not show that the upload was whole
    if (!options.force) refuse_unsupported(checkpoint);
  }
  options.json ? print_json_path(path) : print(path.string() + "\n");
  return 0;
}

int list_command(const Options& options) {
  const std::vector<hub::ListedModel> models =
      options.model.empty() ? hub::cached_models() : hub::offered_models(options.model, download_reporter());
  if (options.json) {
    print_json(models);
    return 0;
  }
  if (models.empty()) note("no model is cached; `ridge pull owner/repo` downloads one");
  std::vector<TableRow> table;
  table.reserve(models.size());
  for (const hub::ListedModel& model : models) {
    const bool usual = model.presence == (options.model.empty() ? hub::Presence::Cached : hub::Presence::Absent);
    table.push_back(
        {model.name, format_bytes(model.bytes), model.companion, usual ? "" : presence_name(model.presence)});
  }
  print_table(std::move(table), "lrll");
  return 0;
}

int remove_command(const Options& options) {
  const uint64_t freed = options.all ? hub::remove_repository(options.model) : hub::remove_model(options.model);
  options.json ? print_json_freed(freed)
               : note(format_text("removed {}, which frees {}", options.model, format_bytes(freed)));
  return 0;
}

}  // namespace ridge
