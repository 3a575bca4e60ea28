// `ridge compare`: whether one build or engine is faster than another.

#include "base/append_file.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "cli/build_flags.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/flag_groups.h"
#include "cli/lab_json.h"
#include "workshop/comparison_page.h"

namespace ridge {
namespace {

struct CompareOptions {
  std::string first;
  std::string second;
  Benchmark benchmark;
  std::vector<std::string> runners;
  uint32_t rounds = 12;
  std::string page_file;
  bool json = false;
};

void declare(Flags& flags, CompareOptions& options) {
  flags.text("A", options.first, "A ridge or a llama-bench with its flags; 'ridge' is this one").required();
  flags.text("B", options.second, "The same, for the other side").required();
  declare_benchmark(flags, options.benchmark);
  flags.repeated("--runner", "COMMAND", options.runners,
                 "Goes before the benchmark, for another driver or host; a second one is B's");
  flags.whole("-r,--rounds", options.rounds, kFewestRounds, kMostComparedRounds, "Runs of each side [12]");
  flags.path("--html", options.page_file, "Also write a page with plots");
  declare_json(flags, options.json);
}

Contender contender_from(const std::string& side, const std::string& runner) {
  Contender contender{split_words(runner), own_program().string(), split_words(side)};
  if (contender.flags.empty() || contender.flags[0].starts_with('-')) return contender;
  if (contender.flags[0] != "ridge") contender.program = contender.flags[0];
  contender.flags.erase(contender.flags.begin());
  return contender;
}

void print_comparison(std::span<const TestComparison> tests) {
  std::vector<TableRow> table{{"test", "A tok/s", "B tok/s", "B / A", "99% interval", "verdict", ""}};
  for (const TestComparison& test : tests) {
    const Ratio ratio = test.ratio();
    const Summary first = summarise(test.first);
    const Summary second = summarise(test.second);
    table.push_back({test.test, format_text("{:.1f}", first.median), format_text("{:.1f}", second.median),
                     format_text("{:.3f}", ratio.estimate),
                     format_text("{:.3f} to {:.3f}", ratio.interval.low, ratio.interval.high),
                     std::string(verdict_name(ratio)),
                     std::string(first.drifts || second.drifts ? "drifts " : "") +
                         (first.two_clusters || second.two_clusters ? "two clusters" : "")});
  }
  print_table(std::move(table), "lrrrrll");
}

int run(const CompareOptions& options) {
  if (options.runners.size() > 2)
    throw InputError("there are only two sides; give --runner once for both, or once for each");
  if (!options.page_file.empty() && !has_ending(options.page_file, ".html")) {
    throw InputError("the page would replace {}; give --html a name that ends in .html", options.page_file);
  }
  require_a_test(options.benchmark.prompts, options.benchmark.generations);
  const std::vector<std::string> runners = options.runners.empty() ? std::vector<std::string>{""} : options.runners;
  Duel duel(options.benchmark, contender_from(options.first, runners.front()),
            contender_from(options.second, runners.back()));
  std::optional<AppendFile> page;
  if (!options.page_file.empty()) page.emplace(options.page_file);

  const uint32_t rounds = options.rounds;
  ProgressLine line;
  for (uint32_t round = 0; round < rounds; ++round) {
    line.show(format_text("of {} rounds", rounds), static_cast<double>(round) / rounds);
    duel.add_rounds(1);
  }
  line.erase();
  options.json ? print_json(duel.tests()) : print_comparison(duel.tests());
  if (page) {
    page->clear();
    page->append(
        comparison_page(runners.front() + " " + options.first, runners.back() + " " + options.second, duel.tests()));
  }
  return 0;
}

}  // namespace

Action compare_command(Flags& flags) { return with_options(flags, declare, run); }

}  // namespace ridge
