#include "backend/gpu/matrix_layout.h"

#include <algorithm>
#include <set>
#include <vector>

namespace ridge::gpu {
namespace {

using Elements = ProbedMatrices::Elements;

constexpr int32_t kSize = MatrixLayout::kSize;
constexpr int32_t kLanes = MatrixLayout::kLanes;

int32_t first_line(const MatrixLayout& layout, uint32_t lane) {
  return static_cast<int32_t>(layout.partners_adjacent ? lane / layout.partners : lane % (kLanes / layout.partners));
}

uint32_t partner(const MatrixLayout& layout, uint32_t lane) {
  return layout.partners_adjacent ? lane % layout.partners : lane / (kLanes / layout.partners);
}

// The places, rising, that each partner holds of a line.
using Places = std::vector<std::vector<int32_t>>;

Places places_of(const MatrixLayout& layout, const Elements& elements) {
  Places places(layout.partners);
  for (uint32_t lane = 0; lane < kLanes; ++lane) {
    std::set<int32_t> own;
    for (const int32_t element : elements[lane]) {
      if (element >= 0) own.insert(element % kSize);
    }
    places[partner(layout, lane)].assign(own.begin(), own.end());
  }
  return places;
}

// The digits that give every lane's elements, `run` of them to a digit.
std::optional<uint32_t> digits_of(const MatrixLayout& layout, const Elements& elements, const Places& places,
                                  uint32_t run) {
  const size_t line_elements = places[0].size();
  const uint32_t own_lines = layout.partners / 2;
  const size_t count = own_lines * line_elements;
  if (count > size_t{8} * run || count % run != 0) return {};
  std::set<uint32_t> seen;
  uint32_t digits = 0;
  for (size_t first = 0; first < count; first += run) {
    const uint32_t line = elements[0][first] >= kSize ? 1 : 0;
    const size_t rank = (std::ranges::find(places[0], elements[0][first] % kSize) - places[0].begin()) / run;
    if (line >= own_lines || (rank + 1) * run > line_elements || !seen.insert(8 * line + rank).second) return {};
    digits |= (8 * line + rank) << (first / run * 4);
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      const std::vector<int32_t>& own = places[partner(layout, lane)];
      if (own.size() != line_elements || (count < kSize && elements[lane][count] >= 0)) return {};
      for (uint32_t i = 0; i < run; ++i) {
        const int32_t expected = (first_line(layout, lane) + (line == 0 ? 0 : kSize / 2)) * kSize + own[rank * run + i];
        if (elements[lane][first + i] != expected) return {};
      }
    }
  }
  return digits;
}

bool describe_operands(MatrixLayout& layout, const ProbedMatrices& probed) {
  const Places places = places_of(layout, probed.left);
  std::multiset<int32_t> all;
  for (const std::vector<int32_t>& own : places) all.insert(own.begin(), own.end());
  layout.partners_repeat = layout.partners == 2 && all.size() == size_t{2} * kSize;
  if (std::set(all.begin(), all.end()).size() != kSize || (all.size() != kSize && !layout.partners_repeat))
    return false;
  const std::optional<uint32_t> left = digits_of(layout, probed.left, places, 2);
  const std::optional<uint32_t> right = digits_of(layout, probed.right, places, 2);
  layout.left_pairs = left.value_or(0);
  layout.right_pairs = right.value_or(0);
  return left && right;
}

bool describe_sums(MatrixLayout& layout, Elements sums) {
  for (auto& lane : sums) {
    for (int32_t& element : lane) {
      if (layout.sums_follow_right && element >= 0) element = element % kSize * kSize + element / kSize;
    }
  }
  const uint32_t own = kSize / layout.partners;
  for (layout.sum_run = 1; layout.sum_run <= own; layout.sum_run *= 2) {
    const uint32_t run = layout.sum_run;
    Places places(layout.partners);
    for (int32_t place = 0; place < kSize; ++place) places[place / run % layout.partners].push_back(place);
    if (const std::optional<uint32_t> digits = digits_of(layout, sums, places, 1)) {
      layout.sums = *digits;
      return true;
    }
  }
  return false;
}

}  // namespace

params::LayoutConstants MatrixLayout::constants() const {
  return {.partners = partners,
          .partners_adjacent = partners_adjacent,
          .partners_repeat = partners_repeat,
          .sums_follow_right = sums_follow_right,
          .sum_run = sum_run,
          .left_pairs = left_pairs,
          .right_pairs = right_pairs,
          .sum_digits = sums};
}

std::optional<MatrixLayout> recognise_layout(const ProbedMatrices& probed) {
  for (const uint32_t partners : {2, 4}) {
    for (const bool adjacent : {false, true}) {
      for (const bool follow_right : {false, true}) {
        MatrixLayout layout{.partners = partners, .partners_adjacent = adjacent, .sums_follow_right = follow_right};
        if (describe_operands(layout, probed) && describe_sums(layout, probed.sums)) return layout;
      }
    }
  }
  return {};
}

bool has_a_line_in_each_lane(const ProbedMatrices& probed) {
  const Elements& left = probed.left;
  const bool whole = left[0].back() >= 0;
  for (int32_t lane = 0; lane < kLanes; ++lane) {
    for (int32_t e = 0; e < kSize; ++e) {
      const int32_t place = whole ? e : lane / kSize * kSize / 2 + e;
      if (left.at(lane).at(e) != (whole || e < kSize / 2 ? lane % kSize * kSize + place : -1)) return false;
    }
  }
  return probed.right == left;
}

}  // namespace ridge::gpu
