#include "cli/build_flags.h"

#include <utility>

#include "base/error.h"
#include "base/operating_system.h"
#include "cli/flag_groups.h"

namespace ridge {

void declare_benchmark(Flags& flags, Benchmark& benchmark) {
  flags.path("--model,-m", benchmark.model, "The model to benchmark").required();
  declare_tests(flags, benchmark);
  flags.whole("--timeout", benchmark.most_seconds, 1, UINT32_MAX, "Seconds that any one step may take [3600]");
}

void declare_recipe(Flags& flags, BuildRecipe& recipe) {
  declare_benchmark(flags, recipe.benchmark);
  flags.value("--runner", "COMMAND", "Goes before the benchmark, for another driver or host",
              [&, is_given = false](FlagValue given) mutable {
                if (std::exchange(is_given, true)) throw InputError("all builds share one runner; give --runner once");
                recipe.runner = split_words(std::string(given.text));
              });
  flags.path("--repository", recipe.repository, "The git repository, which is only read [.]").shown_as("FOLDER");
  flags.text("--build", recipe.build, "The shell command that builds a worktree [./dev build]").shown_as("COMMAND");
  flags.path("--binary", recipe.binary, "The program that it builds [build/ridge]");
  flags.value("--flags", "TEXT", "More flags for bench, such as --flags='--device cpu'",
              [&](FlagValue given) { recipe.flags = split_words(std::string(given.text)); });
}

void require_linux(std::string_view command) {
  if (!is_windows()) return;
  throw InputError("`ridge {}` builds Ridge from git, which needs Linux; run it there", command);
}

}  // namespace ridge
