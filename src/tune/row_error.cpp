#include "tune/row_error.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "measure/samples.h"

namespace ridge {

double RowError::expected_length() const { return std::sqrt(squares_); }

double RowError::value(double least_length) const {
  if (differences_ == 0) return 0;
  if (!std::isfinite(differences_)) return std::numeric_limits<double>::infinity();
  return std::sqrt(differences_) / std::max(expected_length(), least_length);
}

double worst_row_error(std::span<const float> actual, std::span<const float> expected, uint32_t width,
                       double least_share) {
  std::vector<RowError> errors(actual.size() / width);
  std::vector<double> lengths;
  for (size_t row = 0; row < errors.size(); ++row) {
    const float* wanted = &expected[row * width % expected.size()];
    for (size_t i = 0; i < width; ++i) errors[row].add(actual[row * width + i], wanted[i]);
    lengths.push_back(errors[row].expected_length());
  }
  const double least_length = least_share * median(lengths);
  double worst = 0;
  for (const RowError& error : errors) worst = std::max(worst, error.value(least_length));
  return worst;
}

std::vector<float> read_rows(Program& program, Slice slice, uint32_t first_row, uint32_t rows) {
  std::vector<float> values(size_t{rows} * slice.width);
  program.read(slice, first_row, values);
  return values;
}

}  // namespace ridge
