#include "backend/host/add_normed.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "backend/host/row_math.h"

namespace ridge {
namespace {

// The two rows may be the same.
void normalise(const float* source, const Norm& norm, float* target) {
  const size_t width = norm.weight.size();
  const float factor =
      1 / std::sqrt(std::transform_reduce(source, source + width, source, 0.0F) / width + norm.epsilon);
  for (size_t i = 0; i < width; ++i) target[i] = source[i] * factor * norm.weight[i];
}

}  // namespace

void add_normed(const AddNormed& op, const Step& step) {
  std::vector<float> branch(op.input.width);
  std::vector<float> second(op.input.width);
  for (uint32_t row = 0; row < step.rows; ++row) {
    const float* input = step.memory.rows(op.input)[row];
    if (op.pair) {
      normalise(input, op.pair->first_norm, branch.data());
      normalise(step.memory.rows(op.pair->second)[row], op.pair->second_norm, second.data());
      std::ranges::transform(branch, second, branch.begin(), std::plus());
    }
    normalise(op.pair ? branch.data() : input, op.norm, branch.data());
    const float* base = step.memory.rows(op.base)[row];
    float* output = step.memory.rows(op.output)[row];
    for (size_t i = 0; i < branch.size(); ++i)
      output[i] = op.scale * (base[i] + branch[i]) * (op.gated ? tanh_gelu(output[i]) : 1);
    if (op.cleared) std::fill_n(step.memory.rows(*op.cleared)[row], op.cleared->width, 0.0F);
  }
}

}  // namespace ridge
