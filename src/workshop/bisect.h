// Finds the commit that slowed a benchmark.

#pragma once

#include <string>
#include <vector>

#include "workshop/workshop.h"

namespace ridge {

struct MovedRow {
  std::string name;
  double before = 0;  // seconds
  double after = 0;
};

struct Bisection {
  TestComparison ends;  // of the test that lost most
  // The first slow commit, and before it any that could not be measured and so may be at fault instead. Empty if the
  // ends are alike.
  std::vector<std::string> suspects;
  std::vector<MovedRow> moved;  // most first
};

// Follows first parents. Builds in `folder`.
Bisection bisect(const BuildRecipe& recipe, const std::filesystem::path& folder, const std::string& good,
                 const std::string& bad);

}  // namespace ridge
