#include "workshop/workshop.h"

#include "base/error.h"

namespace ridge {

namespace fs = std::filesystem;

std::string git(const fs::path& folder, const CommandLine& arguments) {
  CommandLine command{"git", "-C", folder.string(), "-c", "gc.auto=0"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  ProcessResult result = run_process(command);
  if (!result.succeeded()) {
    throw InputError("git {} failed ({}); check the repository and the names of the commits", arguments[0],
                     result.failure());
  }
  if (result.output.ends_with('\n')) result.output.pop_back();
  return result.output;
}

Workshop::Workshop(const BuildRecipe& recipe, const fs::path& folder) : recipe_(recipe), folder_(fs::absolute(folder)) {
  if (!fs::exists(repository())) {
    const fs::path partial = folder_ / "repository.partial";
    fs::create_directories(folder_);
    fs::remove_all(partial);
    git(folder_,
        {"clone", "--quiet", "--bare", git(recipe.repository, {"rev-parse", "--absolute-git-dir"}), partial.string()});
    git(partial, {"remote", "remove", "origin"});
    fs::rename(partial, repository());
  }
  std::vector<fs::path> locks;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(repository())) {
    if (entry.path().extension() == ".lock") locks.push_back(entry.path());
  }
  for (const fs::path& lock : locks) fs::remove(lock);
}

fs::path Workshop::check_out(const std::string& name, const std::string& commit) const {
  fs::path tree = folder_ / name;
  // Without its own link, git would look for a repository further up, and might find the user's.
  const CommandLine reset{
      "git",      "--git-dir", (tree / ".git").string(), "--work-tree", tree.string(), "checkout", "--quiet", "--force",
      "--detach", commit};
  if (!fs::is_regular_file(tree / ".git") || !run_process(reset).succeeded()) {
    fs::remove_all(tree);
    git(repository(), {"worktree", "add", "--quiet", "--force", "--force", "--detach", tree.string(), commit});
  }
  git(tree, {"clean", "--quiet", "-d", "--force", "--force"});
  return tree;
}

ProcessResult Workshop::shell(const fs::path& tree, const std::string& command, std::string input) const {
  return run_process({"sh", "-c", command}, {tree, std::move(input), recipe_.benchmark.most_seconds});
}

Contender Workshop::contender(const fs::path& tree) const {
  return {recipe_.runner, (tree / recipe_.binary).string(), recipe_.flags};
}

}  // namespace ridge
