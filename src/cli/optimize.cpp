// `ridge optimize`: lets an agent edit the code, and keeps what gains.

#include "workshop/optimize.h"
#include "base/cache_file.h"
#include "base/error.h"
#include "base/lock_file.h"
#include "base/text_file.h"
#include "cli/build_flags.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "workshop/pinned_clocks.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRestarts = 10;

struct OptimizeOptions {
  BuildRecipe recipe{.note = note};
  OptimizeSettings settings;
  std::string work_folder;
  bool pins_clocks = false;
};

void declare(Flags& flags, OptimizeOptions& options) {
  OptimizeSettings& settings = options.settings;
  flags.text("--agent", settings.agent, "A shell command that reads its task and edits the current folder")
      .shown_as("COMMAND")
      .required();
  declare_recipe(flags, options.recipe);
  flags.value("--effort", "FILE", "A document for the agent: aims, ideas, dead ends",
              [&](FlagValue given) { settings.effort = read_text_file(parse_path(given)); });
  flags.text("--gate", settings.gate, "The shell command that checks accuracy [the project's gate]")
      .shown_as("COMMAND");
  flags.repeated("--protect", "PATH", settings.protected_paths,
                 "Also reject changes to paths that start with this; may be repeated");
  flags.path("--work", options.work_folder, "The folder for the ledger and the worktrees [in the cache]")
      .shown_as("FOLDER");
  flags.whole("--cycles", settings.cycles, 0, UINT32_MAX, "Stop when the ledger holds this many attempts [never]");
  flags.whole("-r,--rounds", settings.rounds, kFewestRounds, kMostComparedRounds,
              "Runs of each side in a comparison [12]");
  flags.toggle("--pin-clocks", options.pins_clocks, true, "Hold amdgpu cards at their high power level meanwhile");
}

// The loop empties folders in it, so it must be new or the loop's own.
fs::path work_folder(const OptimizeOptions& options) {
  const std::string repository = git(options.recipe.repository, {"rev-parse", "--absolute-git-dir"});
  fs::path folder = fs::absolute(options.work_folder.empty() ? cache_subfolder("optimize") / fingerprint(repository)
                                                             : fs::path(options.work_folder));
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  if (!fs::exists(folder / "optimize.lock", ignored) && !fs::is_empty(folder, ignored)) {
    throw InputError("{} is not an empty folder; give --work a new one", folder.string());
  }
  return folder;
}

int run(const OptimizeOptions& options) {
  require_linux("optimize");
  require_a_test(options.recipe.benchmark.prompts, options.recipe.benchmark.generations);
  const fs::path folder = work_folder(options);
  // The processes of a run that has just been killed hold it for a moment.
  const LockFile lock(folder / "optimize.lock", [&, waits = 0]() mutable {
    if (++waits > 20) throw InputError("another optimize is running in {}; stop it, or give --work", folder.string());
  });
  restore_clocks(folder / "power-levels");
  std::optional<PinnedClocks> pinned;
  if (options.pins_clocks) pinned.emplace("/", folder / "power-levels");

  return supervise(
      [&] {
        return report_errors([&] {
          optimize(options.recipe, options.settings, folder);
          print(format_text("To take what was kept: git pull '{}' optimized\n", (folder / "repository").string()));
          return 0;
        });
      },
      kMostRestarts);
}

}  // namespace

Action optimize_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
