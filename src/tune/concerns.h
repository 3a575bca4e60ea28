#pragma once

// Finds the variants that a record shows to be wrong, fatal or slow, for notes and for the doctor.

#include <string>
#include <vector>

#include "tune/record.h"

namespace ridge {

struct Concern {
  enum class Kind { Fatal, Rejected, Slow, SlowerThanBefore };

  Kind kind;
  std::string variant;  // "op=variant"
  std::string detail;   // follows the variant in a sentence
};

std::vector<Concern> find_concerns(const Record& record);

// Sets each variant's slowdown against its times with the previous driver.
void compare_with_previous(ShapeResult& shape, const ShapeResult& previous);

}  // namespace ridge
