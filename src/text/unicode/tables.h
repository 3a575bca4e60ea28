// Unicode's data for normalisation and case.

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace ridge::unicode {

// The code points first, first + stride, ... last share a value.
struct Run {
  char32_t first, last;
  uint32_t stride;
  int32_t value;
};

// One step of a canonical decomposition. `second` may be 0.
struct Decomposition {
  char32_t code, first, second;
  int recomposes;
};

// A change of case that gives two or three characters.
struct Expansion {
  char32_t code, first, second, third;
};

struct CaseTable {
  std::span<const Run> offsets;
  std::span<const Expansion> expansions;
};

// Every table is sorted by code point.
extern const std::span<const Run> kCombiningClasses;
extern const std::span<const Decomposition> kDecompositions;
extern const CaseTable kUpperCase, kLowerCase, kTitleCase;

// 0 for a code point in no run.
inline int32_t value_of(std::span<const Run> runs, char32_t code) {
  const auto run = std::ranges::lower_bound(runs, code, {}, &Run::last);
  return run != runs.end() && run->first <= code && (code - run->first) % run->stride == 0 ? run->value : 0;
}

template <class Row>
const Row* find_row(std::span<const Row> rows, char32_t code) {
  const auto row = std::ranges::lower_bound(rows, code, {}, &Row::code);
  return row != rows.end() && row->code == code ? &*row : nullptr;
}

}  // namespace ridge::unicode
