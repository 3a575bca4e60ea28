#include "base/append_file.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "cli/build_options.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/lab_json.h"
#include "workshop/comparison_page.h"

namespace ridge {
namespace {

constexpr uint32_t kDefaultRounds = 12;

Contender contender_from(const std::string& side, const std::string& runner) {
  Contender contender{split_words(runner), own_program(), split_words(side)};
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

}  // namespace

int compare_command(const Options& options) {
  const BuildOptions& given = options.builds;
  if (given.runners.size() > 2)
    throw InputError("there are only two sides; give --runner once for both, or once for each");
  if (!given.page_file.empty() && !has_ending(given.page_file, ".html")) {
    throw InputError("the page would replace {}; give --html a name that ends in .html", given.page_file);
  }
  const Benchmark benchmark = benchmark_from(options);
  const std::vector<std::string> runners = given.runners.empty() ? std::vector<std::string>{""} : given.runners;
  Duel duel(benchmark, contender_from(*given.first, runners.front()), contender_from(*given.second, runners.back()));
  std::optional<AppendFile> page;
  if (!given.page_file.empty()) page.emplace(given.page_file);

  const uint32_t rounds = options.repetitions.value_or(kDefaultRounds);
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
        comparison_page(runners.front() + " " + *given.first, runners.back() + " " + *given.second, duel.tests()));
  }
  return 0;
}

}  // namespace ridge
