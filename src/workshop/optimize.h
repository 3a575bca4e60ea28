// Lets an agent change the code, and keeps the changes that are faster.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "workshop/workshop.h"

namespace ridge {

struct OptimizeSettings {
  std::string agent;  // a shell command, which reads its task from standard input
  std::string effort;
  std::string gate = "./dev python -m pytest tests/oracle/test_accuracy_gate.py";
  // The starts of paths that a change may not touch: what judges it, and what runs that.
  std::vector<std::string> protected_paths{"tests/",
                                           "src/lab/",
                                           "src/measure/",
                                           "src/backend/reference/",
                                           "src/cli/bench.cpp",
                                           "src/cli/eval.cpp",
                                           "src/cli/json_",
                                           "pyproject.toml",
                                           "conftest.py",
                                           "pytest.ini",
                                           "dev",
                                           ".ci/"};
  uint32_t cycles = UINT32_MAX;  // that the ledger is to hold
  uint32_t rounds = 12;
};

// The keep-or-revert loop. It takes up the ledger in `folder`, and leaves what it keeps on the branch `optimized` of
// the clone there.
void optimize(const BuildRecipe& recipe, const OptimizeSettings& settings, const std::filesystem::path& folder);

}  // namespace ridge
