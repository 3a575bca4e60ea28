#include "workshop/bisect.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/split.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kMostRounds = 48;
constexpr uint32_t kMoreRounds = 4;
constexpr size_t kMostMovedRows = 8;
constexpr double kLeastMove = 0.05;

std::string find_commit(const fs::path& repository, const std::string& name) {
  const ProcessResult found =
      run_process({"git", "-C", repository.string(), "rev-parse", "--verify", "--end-of-options", name + "^{commit}"});
  if (!found.succeeded()) {
    throw InputError("'{}' is no commit of {}; give a hash, a tag or a branch", printable(name),
                     printable_path(repository));
  }
  return found.output.substr(0, found.output.find('\n'));
}

std::vector<MovedRow> moved_rows(const std::map<std::string, double>& before,
                                 const std::map<std::string, double>& after) {
  std::map<std::string, MovedRow> all;
  for (const auto& [name, seconds] : before) all[name].before = seconds;
  for (const auto& [name, seconds] : after) all[name].after = seconds;
  std::vector<MovedRow> rows;
  for (const auto& [name, row] : all) {
    if (std::abs(row.after - row.before) > kLeastMove * row.before) rows.push_back({name, row.before, row.after});
  }
  std::ranges::sort(rows, std::greater(), [](const MovedRow& row) { return std::abs(row.after - row.before); });
  rows.resize(std::min(rows.size(), kMostMovedRows));
  return rows;
}

class Bisector {
 public:
  Bisector(const BuildRecipe& recipe, const fs::path& folder, std::vector<std::string> commits)
      : recipe_(recipe), workshop_(recipe, folder), commits_(std::move(commits)) {
    git(workshop_.repository(), {"fetch", "--quiet", fs::absolute(recipe.repository).string(), commits_.back()});
  }

  Bisection run();

 private:
  Contender built(size_t index);
  TestComparison compare_ends();
  // Nothing for a commit that does not build or run.
  std::optional<bool> is_slow(size_t index, const TestComparison& ends);

  const BuildRecipe& recipe_;
  Workshop workshop_;
  std::vector<std::string> commits_;  // from the good one to the bad one
  std::map<size_t, Contender> built_;
};

Contender Bisector::built(size_t index) {
  if (built_.contains(index)) return built_.at(index);
  const fs::path tree = workshop_.check_out(commits_[index], commits_[index]);
  if (const ProcessResult result = workshop_.build(tree); !result.succeeded()) {
    throw InputError("{:.10} does not build ({}); check {}, or choose another", commits_[index], result.failure(),
                     Setting::BuildCommand);
  }
  return built_[index] = workshop_.contender(tree);
}

TestComparison Bisector::compare_ends() {
  Duel duel(recipe_.benchmark, built(0), built(commits_.size() - 1));
  for (duel.add_rounds(2 * kFewestRounds);; duel.add_rounds(kFewestRounds)) {
    const TestComparison& worst = *std::ranges::min_element(
        duel.tests(), {}, [](const TestComparison& test) { return test.ratio().interval.high; });
    const Interval interval = worst.ratio().interval;
    if (interval.high < 1 || interval.low > 0.98 || worst.first.size() >= kMostRounds) return worst;
  }
}

std::optional<bool> Bisector::is_slow(size_t index, const TestComparison& ends) {
  const double halfway = std::sqrt(ends.ratio().estimate);
  try {
    Duel duel(recipe_.benchmark, built(0), built(index));
    const auto test = std::ranges::find(duel.tests(), ends.test, &TestComparison::test);
    if (test == duel.tests().end()) throw Error("the good commit no longer runs {}", ends.test);
    const auto unclear = [&] { return test->ratio().interval.low < halfway && test->ratio().interval.high > halfway; };
    for (duel.add_rounds(kFewestRounds); unclear() && test->first.size() < kMostRounds;) duel.add_rounds(kMoreRounds);
    const bool slow = test->ratio().estimate < halfway;
    recipe_.note(format_text("{:.10} is {}: {} in {} rounds", commits_[index], slow ? "slow" : "fast", describe(*test),
                             test->first.size()));
    return slow;
  } catch (const InputError& error) {
    recipe_.note(Message::format("skipping {:.10}: {}", commits_[index], error.message().cause()));
    return {};
  }
}

Bisection Bisector::run() {
  Bisection bisection{compare_ends()};
  recipe_.note(format_text("from end to end: {}", describe(bisection.ends)));
  if (bisection.ends.ratio().verdict() != Verdict::Lower) return bisection;

  size_t fast = 0;
  size_t slow = commits_.size() - 1;
  std::vector<size_t> open;
  for (size_t index = 1; index < slow; ++index) open.push_back(index);
  while (!open.empty()) {
    const size_t middle = open[open.size() / 2];
    if (const std::optional<bool> verdict = is_slow(middle, bisection.ends)) (*verdict ? slow : fast) = middle;
    std::erase_if(open, [&](size_t index) { return index == middle || index <= fast || index >= slow; });
  }
  for (size_t index = fast + 1; index <= slow; ++index) {
    bisection.suspects.push_back(git(workshop_.repository(), {"log", "-1", "--format=%H %s", commits_[index]}));
  }
  bisection.moved =
      moved_rows(run_profile(recipe_.benchmark, built(fast)), run_profile(recipe_.benchmark, built(slow)));
  return bisection;
}

}  // namespace

Bisection bisect(const BuildRecipe& recipe, const fs::path& folder, const std::string& good, const std::string& bad) {
  std::vector<std::string> commits{find_commit(recipe.repository, good)};
  const std::string last = find_commit(recipe.repository, bad);
  if (last == commits[0] || git(recipe.repository, {"merge-base", commits[0], last}) != commits[0]) {
    throw InputError("{} does not come before {}; give the older, faster commit first", printable(good),
                     printable(bad));
  }
  const std::string later =
      git(recipe.repository, {"rev-list", "--first-parent", "--reverse", commits[0] + ".." + last});
  for (const std::string_view commit : split(later, '\n')) commits.emplace_back(commit);
  return Bisector(recipe, folder, std::move(commits)).run();
}

}  // namespace ridge
