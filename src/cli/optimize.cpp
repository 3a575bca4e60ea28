#include "workshop/optimize.h"

#include "base/cache_file.h"
#include "base/error.h"
#include "base/lock_file.h"
#include "base/text_file.h"
#include "cli/build_options.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "workshop/pinned_clocks.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr int kMostRestarts = 10;

OptimizeSettings settings_from(const Options& options) {
  const BuildOptions& given = options.builds;
  OptimizeSettings settings{.agent = *given.agent, .cycles = given.cycles};
  if (!given.effort_file.empty()) settings.effort = read_text_file(given.effort_file);
  settings.gate = given.gate.value_or(settings.gate);
  settings.protected_paths.insert(settings.protected_paths.end(), given.protected_paths.begin(),
                                  given.protected_paths.end());
  settings.rounds = options.repetitions.value_or(settings.rounds);
  return settings;
}

// The loop empties folders in it, so it must be new or the loop's own.
fs::path work_folder(const BuildOptions& given, const BuildRecipe& recipe) {
  const std::string repository = git(recipe.repository, {"rev-parse", "--absolute-git-dir"});
  fs::path folder = fs::absolute(given.work_folder.empty() ? cache_subfolder("optimize") / fingerprint(repository)
                                                           : fs::path(given.work_folder));
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  if (!fs::exists(folder / "optimize.lock", ignored) && !fs::is_empty(folder, ignored)) {
    throw InputError("{} is not an empty folder; give --work a new one", folder.string());
  }
  return folder;
}

}  // namespace

int optimize_command(const Options& options) {
  const BuildRecipe recipe = recipe_from(options);
  const OptimizeSettings settings = settings_from(options);
  const fs::path folder = work_folder(options.builds, recipe);
  // The processes of a run that has just been killed hold it for a moment.
  const LockFile lock(folder / "optimize.lock", [&, waits = 0]() mutable {
    if (++waits > 20) throw InputError("another optimize is running in {}; stop it, or give --work", folder.string());
  });
  restore_clocks(folder / "power-levels");
  std::optional<PinnedClocks> pinned;
  if (options.builds.pin_clocks) pinned.emplace("/", folder / "power-levels");

  return supervise(
      [&] {
        return report_errors([&] {
          optimize(recipe, settings, folder);
          print(format_text("To take what was kept: git pull '{}' optimized\n", (folder / "repository").string()));
          return 0;
        });
      },
      kMostRestarts);
}

}  // namespace ridge
