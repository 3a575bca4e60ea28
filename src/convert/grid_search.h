#pragma once

// Finds the evenly spaced levels that round a run of weights with the least squared error. Each of four lanes holds
// another run, so the search has no branch and no sum across lanes.

#include <array>
#include <cstddef>
#include <initializer_list>
#include <limits>
#include <span>

namespace ridge::grid {

inline constexpr size_t kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

inline Lanes all(float value) { return Lanes{} + value; }
inline Lanes least(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes most(Lanes a, Lanes b) { return a > b ? a : b; }
inline Lanes ratio(Lanes a, Lanes b) { return most(b, -b) > std::numeric_limits<float>::min() ? a / b : Lanes{}; }

// The nearest whole number from `lowest` to `highest`: adding 1.5 * 2^23 leaves no bit for a fraction.
inline Lanes nearest(Lanes value, float lowest, float highest) {
  constexpr float kShift = 12582912;
  return least(most(value, all(lowest)), all(highest)) + kShift - kShift;
}

// A weight is scale * code - offset.
struct Grid {
  Lanes scale{};
  Lanes offset{};
};

// Keeps, lane by lane, the grid with the least error so far.
struct Best {
  Grid grid;
  Lanes error = all(std::numeric_limits<float>::infinity());

  void offer(Grid other, Lanes other_error) {
    const auto better = other_error < error;
    grid = {better ? other.scale : grid.scale, better ? other.offset : grid.offset};
    error = better ? other_error : error;
  }
};

// Four runs of kLength weights, whose codes go from kLowest to kHighest.
template <size_t kLength, int kLowest, int kHighest>
class Runs {
 public:
  static constexpr size_t kWeights = kLanes * kLength;

  // Takes the first kWeights; runs past the end are zero.
  explicit Runs(std::span<const float> weights) {
    for (size_t lane = 0; lane < kLanes && lane * kLength < weights.size(); ++lane) {
      for (size_t i = 0; i < kLength; ++i) values_[i][lane] = weights[lane * kLength + i];
    }
    for (const Lanes value : values_) {
      low_ = least(low_, value);
      high_ = most(high_, value);
      sum_ += value;
    }
  }

  // The weight of the largest magnitude, with its sign.
  Lanes peak() const { return high_ > -low_ ? high_ : low_; }

  Lanes error(Grid grid) const {
    Lanes total{};
    for_each_code(grid, [&](size_t i, Lanes code) {
      const Lanes miss = grid.scale * code - grid.offset - values_[i];
      total += miss * miss;
    });
    return total;
  }

  // Writes kWeights codes, counted from 0, in the order of the weights.
  void write_codes(Grid grid, unsigned char* codes) const {
    for_each_code(grid, [&](size_t i, Lanes code) {
      for (size_t lane = 0; lane < kLanes; ++lane) codes[lane * kLength + i] = static_cast<int>(code[lane]) - kLowest;
    });
  }

  // Fits a grid without an offset. The peak is put near the lowest code, which has a larger magnitude than the highest.
  // Each trial only decides the codes; the scale then follows from them by least squares.
  Lanes fit_scale() const {
    Best best;
    for (const float beyond : {0.F, -0.25F, 0.25F, -0.5F, 0.5F, -0.75F, 0.75F, -1.F, 1.F, -1.5F}) {
      const Moments m = moments({peak() / (kLowest - beyond)});
      const Lanes scale = ratio(m.code_weight, m.code_code);
      best.offer({scale}, -scale * m.code_weight);
    }
    return best.grid.scale;
  }

  // Fits a grid with an offset that is not negative. The trials stretch or shrink the run's range, and clip or pad it
  // at the bottom, at the top or at both ends.
  Grid fit_scale_and_offset() const {
    constexpr float kCount = kLength;
    Best best;
    for (const float beyond : {-1.F, -0.6F, -0.2F, 0.2F, 0.6F, 1.F}) {
      const Lanes step = (high_ - low_) / (kHighest + beyond);
      for (const float at_bottom : {0.F, 0.5F, 1.F}) {
        const Moments m = moments({step, -low_ - at_bottom * beyond * step});
        Lanes scale = ratio(kCount * m.code_weight - m.code * sum_, kCount * m.code_code - m.code * m.code);
        const Lanes free_offset = (scale * m.code - sum_) / kCount;
        scale = free_offset < 0 ? ratio(m.code_weight, m.code_code) : scale;
        const Lanes offset = most(free_offset, Lanes{});
        best.offer({scale, offset}, offset * sum_ - scale * m.code_weight);
      }
    }
    return best.grid;
  }

 private:
  struct Moments {
    Lanes code{};
    Lanes code_code{};
    Lanes code_weight{};
  };

  template <class Visit>
  void for_each_code(Grid grid, Visit visit) const {
    const Lanes inverse = ratio(all(1), grid.scale);
    for (size_t i = 0; i < kLength; ++i) visit(i, nearest((values_[i] + grid.offset) * inverse, kLowest, kHighest));
  }

  Moments moments(Grid grid) const {
    Moments sums;
    for_each_code(grid, [&](size_t i, Lanes code) {
      sums.code += code;
      sums.code_code += code * code;
      sums.code_weight += code * values_[i];
    });
    return sums;
  }

  std::array<Lanes, kLength> values_{};
  Lanes low_{};  // the range always includes 0
  Lanes high_{};
  Lanes sum_{};
};

}  // namespace ridge::grid
