// `ridge pull`, `ridge list` and `ridge rm`: the downloaded models.

#include "base/text_format.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/files_json.h"
#include "cli/flag_groups.h"
#include "format/checkpoint.h"
#include "hub/inventory.h"
#include "model/model.h"

namespace ridge {
namespace {

constexpr std::string_view kModelHelp = "owner/repo[:quant], or its address on the hub";

struct PullOptions {
  std::string model;
  bool force = false;
  bool json = false;
};

void declare_pull(Flags& flags, PullOptions& options) {
  flags.path("MODEL", options.model, kModelHelp).required();
  flags.toggle("--force", options.force, true, "Download it even if Ridge cannot run it");
  declare_json(flags, options.json);
}

int run_pull(const PullOptions& options) {
  const auto [path, is_companion] =
      pull_model(options.model, download_hooks(options.force ? ModelCheck::Nothing : ModelCheck::Replies));
  if (!is_companion) {
    const Checkpoint checkpoint = Checkpoint::open(path);  // a checksum does not show that the upload was whole
    if (!options.force) refuse_unsupported(checkpoint);
  }
  options.json ? print_json_path(path) : print(path.string() + "\n");
  return 0;
}

struct ListOptions {
  std::string repository;
  bool json = false;
};

void declare_list(Flags& flags, ListOptions& options) {
  flags.path("REPOSITORY", options.repository, "List what owner/repo offers instead");
  declare_json(flags, options.json);
}

int run_list(const ListOptions& options) {
  const std::vector<hub::ListedModel> models =
      options.repository.empty() ? hub::cached_models()
                                 : hub::offered_models(options.repository, download_hooks(ModelCheck::Nothing));
  if (options.json) {
    print_json(models);
    return 0;
  }
  if (models.empty()) note("no model is cached; `ridge pull owner/repo` downloads one");
  std::vector<TableRow> table;
  table.reserve(models.size());
  for (const hub::ListedModel& model : models) {
    const bool usual = model.presence == (options.repository.empty() ? hub::Presence::Cached : hub::Presence::Absent);
    table.push_back(
        {model.name, format_bytes(model.bytes), model.companion, usual ? "" : presence_name(model.presence)});
  }
  print_table(std::move(table), "lrll");
  return 0;
}

struct RemoveOptions {
  std::string model;
  bool all = false;
  bool json = false;
};

void declare_remove(Flags& flags, RemoveOptions& options) {
  flags.path("MODEL", options.model, kModelHelp).required();
  flags.toggle("--all", options.all, true, "Remove all that is cached of the repository");
  declare_json(flags, options.json);
}

int run_remove(const RemoveOptions& options) {
  const uint64_t freed = options.all ? hub::remove_repository(options.model) : hub::remove_model(options.model);
  options.json ? print_json_freed(freed)
               : note(format_text("removed {}, which frees {}", options.model, format_bytes(freed)));
  return 0;
}

}  // namespace

Action pull_command(Flags& flags) { return with_options(flags, declare_pull, run_pull); }
Action list_command(Flags& flags) { return with_options(flags, declare_list, run_list); }
Action remove_command(Flags& flags) { return with_options(flags, declare_remove, run_remove); }

}  // namespace ridge
