// `ridge pull`, `ridge list` and `ridge rm`: the models on this machine.

#include <algorithm>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/printable.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/downloads.h"
#include "cli/files_json.h"
#include "cli/flag_groups.h"
#include "hub/inventory.h"

namespace ridge {
namespace {

constexpr std::string_view kModelHelp = "owner/repo[:quant], or its address on the hub";

struct PullOptions {
  std::string model;
  bool force = false;
  bool takes_tower = true;
  bool json = false;
};

void declare_pull(Flags& flags, PullOptions& options) {
  flags.path("MODEL", options.model, kModelHelp).required();
  flags.toggle("--force", options.force, true, "Download it even if Ridge cannot run it");
  flags.toggle("--no-mmproj", options.takes_tower, false, "Leave out the model's vision tower");
  declare_config(flags);
  declare_json(flags, options.json);
}

int run_pull(const PullOptions& options, const hub::Catalogue& catalogue) {
  const std::optional<hub::CatalogueEntry> listed = catalogue.find(options.model);
  const bool is_alias = listed && !listed->alias_of.empty();
  const ModelCheck check = options.takes_tower ? ModelCheck::Sees : ModelCheck::Replies;
  const std::filesystem::path path =
      pull_checked(is_alias ? listed->alias_of : options.model, download_hooks(ModelCheck::Nothing),
                   options.force ? ModelCheck::Nothing : check)
          .path;
  options.json ? print_json_path(path) : print(path.string() + "\n");
  return 0;
}

struct ListOptions {
  std::string repository;
  bool json = false;
};

void declare_list(Flags& flags, ListOptions& options) {
  flags.path("REPOSITORY", options.repository, "List what owner/repo offers instead");
  declare_config(flags);
  declare_json(flags, options.json);
}

std::vector<ModelRow> hub_rows(const std::vector<hub::ListedModel>& models) {
  std::vector<ModelRow> rows;
  rows.reserve(models.size());
  for (const hub::ListedModel& model : models) {
    rows.push_back({.entry = {model.name, hub::Store::HuggingFace, model.path, model.bytes},
                    .companion = model.companion,
                    .presence = model.presence});
  }
  return rows;
}

// The catalogue's models, and the cache's companions and unfinished downloads.
std::vector<ModelRow> local_rows(const hub::Catalogue& catalogue) {
  std::vector<ModelRow> rows;
  for (hub::CatalogueEntry& entry : catalogue.list(note)) {
    if (!entry.refusal.empty()) note(entry.refusal);
    rows.push_back({.entry = std::move(entry)});
  }
  for (ModelRow& row : hub_rows(hub::cached_models())) {
    if (!row.companion.empty() || row.presence != hub::Presence::Cached) rows.push_back(std::move(row));
  }
  std::ranges::stable_sort(rows, {}, [](const ModelRow& row) { return lower_case(row.entry.name); });
  return rows;
}

// What sets the row apart from a plain model of the hub.
std::string kind_of(const ModelRow& row) {
  if (!row.entry.alias_of.empty()) return "alias of " + row.entry.alias_of;
  return row.entry.store == hub::Store::HuggingFace ? row.companion : std::string(hub::store_name(row.entry.store));
}

int run_list(const ListOptions& options, const hub::Catalogue& catalogue) {
  const bool is_local = options.repository.empty();
  const std::vector<ModelRow> rows =
      is_local ? local_rows(catalogue)
               : hub_rows(hub::offered_models(options.repository, download_hooks(ModelCheck::Nothing)));
  if (options.json) {
    print_json(rows);
    return 0;
  }
  if (rows.empty()) note("no model is cached; `ridge pull owner/repo` downloads one");
  std::vector<TableRow> table;
  table.reserve(rows.size());
  for (const ModelRow& row : rows) {
    const std::string state = row.state();
    table.push_back({row.entry.name, format_bytes(row.entry.bytes), kind_of(row),
                     state == (is_local ? "cached" : "absent") ? "" : state});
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
  declare_config(flags);
  declare_json(flags, options.json);
}

// A name may stand both for another program's model and for files in the cache, and then those are meant.
void refuse_unless_ours(const std::string& name, const hub::Catalogue& catalogue) {
  const std::optional<hub::CatalogueEntry> entry = catalogue.find(name);
  if (!entry) return;
  if (!entry->alias_of.empty()) {
    throw InputError("{} is an alias; take it out of the settings file, or remove {} by that name", entry->name,
                     printable(entry->alias_of));
  }
  if (entry->store == hub::Store::HuggingFace || hub::is_in_cache(name)) return;
  throw InputError("{0} belongs to {1}, whose files Ridge never changes; remove it with {1}", printable(entry->name),
                   hub::store_name(entry->store));
}

int run_remove(const RemoveOptions& options, const hub::Catalogue& catalogue) {
  refuse_unless_ours(options.model, catalogue);
  const uint64_t freed = options.all ? hub::remove_repository(options.model) : hub::remove_model(options.model);
  options.json ? print_json_freed(freed)
               : note(format_text("removed {}, which frees {}", options.model, format_bytes(freed)));
  return 0;
}

template <class Options>
Action with_catalogue(Flags& flags, void (*declare)(Flags&, Options&),
                      int (*run)(const Options&, const hub::Catalogue&)) {
  const auto options = std::make_shared<Options>();
  declare(flags, *options);
  return [=, &flags] { return run(*options, open_catalogue(flags)); };
}

}  // namespace

Action pull_command(Flags& flags) { return with_catalogue(flags, declare_pull, run_pull); }
Action list_command(Flags& flags) { return with_catalogue(flags, declare_list, run_list); }
Action remove_command(Flags& flags) { return with_catalogue(flags, declare_remove, run_remove); }

}  // namespace ridge
