// Builds and benchmarks commits in a clone of the repository.

#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/message.h"
#include "workshop/benchmark.h"

namespace ridge {

// How to get from a commit to a benchmark.
struct BuildRecipe {
  std::filesystem::path repository = ".";
  std::string build = "./dev build";  // a shell command, run in the worktree
  std::string binary = "build/ridge";
  CommandLine runner;
  CommandLine flags;
  Benchmark benchmark;  // its time limit also holds for every other step
  MessageSink note;
};

// Runs git and returns its output without the last line end. Throws InputError if it fails.
std::string git(const std::filesystem::path& folder, const CommandLine& arguments);

// A private clone of the user's repository, with worktrees. The user's own is only read.
class Workshop {
 public:
  // Clones into the folder unless that has been done, and clears what a killed git has left.
  Workshop(const BuildRecipe& recipe, const std::filesystem::path& folder);

  std::filesystem::path repository() const { return folder_ / "repository"; }

  // Makes the named worktree hold that commit and nothing else, but for ignored files.
  std::filesystem::path check_out(const std::string& name, const std::string& commit) const;

  ProcessResult shell(const std::filesystem::path& tree, const std::string& command, std::string input = {}) const;
  ProcessResult build(const std::filesystem::path& tree) const { return shell(tree, recipe_.build); }
  Contender contender(const std::filesystem::path& tree) const;

 private:
  const BuildRecipe& recipe_;
  std::filesystem::path folder_;
};

}  // namespace ridge
