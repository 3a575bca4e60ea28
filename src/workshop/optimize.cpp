#include "workshop/optimize.h"

#include <algorithm>

#include "base/cache_file.h"
#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/split.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kHeading = "ridge ledger, version 1\n";
constexpr std::string_view kFoundation = "foundation";
constexpr double kLeastGain = 1.02;
constexpr size_t kMostFoundations = 3;  // between gains

// A line for each decision: its outcome, the best commit after it, the reason and the agent's summary.
class Ledger {
 public:
  Ledger(fs::path path, const BuildRecipe& recipe) : path_(std::move(path)) {
    if (!fs::exists(path_)) {
      text_ = kHeading;
      add("start", git(recipe.repository, {"rev-parse", "HEAD"}), "", "");
      return;
    }
    text_ = read_cache_file(path_).value_or("");
    if (!text_.starts_with(kHeading)) {
      throw InputError("{} is damaged or of another version; choose another {} folder", printable_path(path_),
                       Setting::WorkFolder);
    }
  }

  const std::string& text() const { return text_; }
  size_t cycles() const { return entries().size() - 1; }
  std::string best() const { return std::string(entries().back().at(1)); }

  size_t foundations_since_gain() const {
    size_t count = 0;
    for (const auto& entry : entries()) count = entry[0] == "kept" ? 0 : count + (entry[0] == kFoundation);
    return count;
  }

  void add(std::string_view outcome, const std::string& best, std::string_view reason, std::string_view summary) {
    text_ += format_text("{}\t{}\t{}\t{}\n", outcome, best, printable(reason, 1000), printable(summary, 200));
    if (!write_cache_file(path_, text_)) throw InputError("cannot write {}; make room there", printable_path(path_));
  }

 private:
  std::vector<std::vector<std::string_view>> entries() const {
    std::vector<std::vector<std::string_view>> all;
    for (const std::string_view line : split(std::string_view(text_).substr(kHeading.size()), '\n')) {
      if (!line.empty()) all.push_back(split(line, '\t'));
    }
    return all;
  }

  fs::path path_;
  std::string text_;
};

struct Decision {
  std::string reason;
  std::string_view outcome = "reverted";
};

class Loop {
 public:
  Loop(const BuildRecipe& recipe, const OptimizeSettings& settings, const fs::path& folder)
      : recipe_(recipe), settings_(settings), workshop_(recipe, folder), ledger_(folder / "ledger", recipe) {}

  void run() {
    for (;; cycle()) {
      git(workshop_.repository(), {"update-ref", "refs/heads/optimized", ledger_.best()});
      if (ledger_.cycles() >= settings_.cycles) return;
    }
  }

 private:
  void cycle();
  std::string task(const Contender& best) const;
  std::string commit_all(const fs::path& tree, const std::string& summary) const;
  Decision judge(const std::string& commit, const Contender& best, bool foundation) const;
  Decision judge_speed(std::span<const TestComparison> tests, bool foundation) const;

  const BuildRecipe& recipe_;
  const OptimizeSettings& settings_;
  Workshop workshop_;
  Ledger ledger_;
};

void Loop::cycle() {
  const fs::path best_tree = workshop_.check_out("best", ledger_.best());
  if (const ProcessResult built = workshop_.build(best_tree); !built.succeeded()) {
    throw InputError("the starting point does not build ({}); check {}", built.failure(), Setting::BuildCommand);
  }
  const Contender best = workshop_.contender(best_tree);
  if (ledger_.cycles() == 0) {
    // Otherwise the agent would be blamed for these, cycle after cycle.
    run_benchmark(recipe_.benchmark, best);
    if (const ProcessResult gate = workshop_.shell(best_tree, settings_.gate); !gate.succeeded()) {
      throw InputError("the starting point fails the gate ({}); fix that, or check {}", gate.failure(),
                       Setting::GateCommand);
    }
  }

  const fs::path tree = workshop_.check_out("agent", ledger_.best());
  const ProcessResult agent = workshop_.shell(tree, settings_.agent, task(best));
  if (agent.status == 127)
    throw InputError("the agent cannot be started ({}); check {}", agent.failure(), Setting::AgentCommand);
  std::string summary = agent.output.substr(0, agent.output.find_last_not_of(" \n") + 1);
  summary = printable(summary.substr(summary.rfind('\n') + 1), 200);
  const std::string commit = commit_all(tree, summary);
  const Decision decision = agent.succeeded() ? judge(commit, best, summary.starts_with("FOUNDATION"))
                                              : Decision{"the agent failed: " + agent.failure()};
  ledger_.add(decision.outcome, decision.outcome == "reverted" ? ledger_.best() : commit, decision.reason, summary);
  recipe_.note(format_text("cycle {}: {}: {}", ledger_.cycles(), decision.outcome, decision.reason));
}

std::string Loop::task(const Contender& best) const {
  std::string text =
      "Make this program faster with one change to the files in this folder. It will be built, held to the accuracy\n"
      "gate and timed against the best so far, and kept only if it clearly gains 2% or more and slows no test.\n"
      "End your output with one line that sums the change up. Start that line with FOUNDATION if the change is not\n"
      "meant to gain by itself, but prepares one that will. Do not change paths that start with:";
  for (const std::string& path : settings_.protected_paths) text += " " + path;
  text += format_text("\n\n# Effort\n\n{}\n\n# Ledger\n\n{}\n# Profile\n\n", settings_.effort, ledger_.text());
  for (const auto& [row, seconds] : run_profile(recipe_.benchmark, best))
    text += format_text("{:9.3f} ms  {}\n", 1e3 * seconds, row);
  return text;
}

// One commit on the best so far, whatever the agent has committed itself.
std::string Loop::commit_all(const fs::path& tree, const std::string& summary) const {
  const std::string link = "--git-dir=" + (tree / ".git").string();
  git(tree, {link, "add", "--all"});
  return git(tree,
             {link, "-c", "user.name=ridge optimize", "-c", "user.email=optimize@ridge.invalid", "commit-tree", "-p",
              ledger_.best(), "-m", summary.empty() ? "Optimise" : summary, git(tree, {link, "write-tree"})});
}

Decision Loop::judge(const std::string& commit, const Contender& best, bool foundation) const {
  const std::string changed =
      git(workshop_.repository(), {"diff", "--name-only", "--no-renames", "-z", ledger_.best(), commit});
  if (changed.empty()) return {"nothing was changed"};
  for (const std::string_view path : split(changed, '\0')) {
    if (std::ranges::any_of(settings_.protected_paths,
                            [&](const std::string& start) { return path.starts_with(start); })) {
      return {format_text("it changes {}, which is protected", path)};
    }
  }
  // Apart from the agent's worktree, whose ignored files could hold anything.
  const fs::path tree = workshop_.check_out("candidate", commit);
  if (const ProcessResult built = workshop_.build(tree); !built.succeeded())
    return {"it does not build: " + built.failure()};
  if (const ProcessResult gate = workshop_.shell(tree, settings_.gate); !gate.succeeded()) {
    return {"it fails the gate: " + gate.failure()};
  }
  try {
    Duel duel(recipe_.benchmark, best, workshop_.contender(tree));
    duel.add_rounds(settings_.rounds);
    return judge_speed(duel.tests(), foundation);
  } catch (const InputError& error) {
    return {error.what()};
  }
}

Decision Loop::judge_speed(std::span<const TestComparison> tests, bool foundation) const {
  std::string figures;
  bool gains = false;
  bool loses = false;
  for (const TestComparison& test : tests) {
    const Ratio ratio = test.ratio();
    gains = gains || (ratio.verdict() == Verdict::Higher && ratio.estimate >= kLeastGain);
    loses = loses || ratio.verdict() == Verdict::Lower;
    figures += (figures.empty() ? "" : ", ") + describe(test);
  }
  if (loses) return {"it is slower: " + figures};
  if (gains) return {figures, "kept"};
  if (foundation && ledger_.foundations_since_gain() < kMostFoundations) return {figures, kFoundation};
  return {"it gains too little: " + figures};
}

}  // namespace

void optimize(const BuildRecipe& recipe, const OptimizeSettings& settings, const fs::path& folder) {
  Loop(recipe, settings, folder).run();
}

}  // namespace ridge
