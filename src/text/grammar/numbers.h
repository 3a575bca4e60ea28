// Grammar terms for JSON numbers within bounds.

#pragma once

#include <optional>

#include "text/grammar/terms.h"

namespace ridge::grammar {

inline constexpr uint32_t kMaxMultiple = 1024;

struct Bound {
  long double value = 0;  // holds any double and any 64-bit integer
  bool is_exclusive = false;
};

struct NumberLimits {
  std::optional<Bound> low;
  std::optional<Bound> high;
  uint32_t multiple = 0;  // none if 0; at most kMaxMultiple

  bool holds(long double value) const;
};

// JSON numbers that lie within the limits, also once they are rounded to a double.
Term number_term(Terms& terms, const NumberLimits& limits, bool allows_fractions);

}  // namespace ridge::grammar
