// `ridge bisect`: the commit that slowed a benchmark.

#include <random>

#include "base/text_format.h"
#include "cli/build_flags.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_status.h"
#include "cli/flag_groups.h"
#include "cli/lab_json.h"
#include "workshop/bisect.h"

namespace ridge {
namespace {

struct BisectOptions {
  std::string good;
  std::string bad;
  BuildRecipe recipe{.note = note};
  bool json = false;
};

void declare(Flags& flags, BisectOptions& options) {
  flags.text("GOOD", options.good, "A fast commit").required();
  flags.text("BAD", options.bad, "A later, slow one").required();
  declare_recipe(flags, options.recipe);
  declare_json(flags, options.json);
}

void print_bisection(const Bisection& bisection) {
  if (bisection.suspects.empty()) return print(format_text("BAD is not slower: {}\n", describe(bisection.ends)));
  print(bisection.suspects.size() == 1 ? "The first slow commit:\n"
                                       : "One of these, of which only the last could be measured:\n");
  for (const std::string& commit : bisection.suspects) print(commit + "\n");
  if (bisection.moved.empty()) return;
  std::vector<TableRow> table{{}, {"profile row", "ms before", "ms after"}};
  for (const MovedRow& row : bisection.moved) {
    table.push_back({row.name, format_text("{:.3f}", 1e3 * row.before), format_text("{:.3f}", 1e3 * row.after)});
  }
  print_table(std::move(table), "lrr");
}

int run(const BisectOptions& options) {
  require_linux("bisect");
  const BuildRecipe& recipe = options.recipe;
  require_a_test(recipe.benchmark.prompts, recipe.benchmark.generations);
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() /
      format_text("ridge-bisect-{:08x}{:08x}", std::random_device()(), std::random_device()());
  // A child does the work, so that the builds are removed after Ctrl-C too.
  const int status = supervise(
      [&] {
        return report_errors([&] {
          const Bisection bisection = bisect(recipe, folder, options.good, options.bad);
          options.json ? print_json(bisection) : print_bisection(bisection);
          return 0;
        });
      },
      0);
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  return status;
}

}  // namespace

Action bisect_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
