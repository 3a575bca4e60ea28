#include "backend/gpu/kernels/experts/expert_biases.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge::gpu {

ExpertBiases::ExpertBiases(const Mixture& op, const ExpertLayout& layout, Resources& resources)
    : hidden_(round_up(op.hidden(), kTileRows)), width_(round_up(op.output.width, kTileRows)) {
  const bool interleaved = layout.products().front().finish == Finish::GateInterleaved;
  const uint32_t run = interleaved ? kTileRows / 2 : hidden_;
  const uint32_t floats = 2 * hidden_ + width_;
  const auto write = [&op, run, floats, first_down = 2 * hidden_](uint32_t index, std::byte* target) {
    const Expert& expert = op.experts[index];
    auto* biases = reinterpret_cast<float*>(target);
    std::fill_n(biases, floats, 0.0F);
    for (uint32_t row = 0; row < op.hidden(); ++row) {
      const uint32_t place = row / run * 2 * run + row % run;
      biases[place] = expert.gate_bias[row];
      biases[place + run] = expert.up_bias[row];
    }
    std::ranges::copy(expert.down_bias, biases + first_down);
  };
  const uint32_t experts = op.router.rows;
  const uint64_t bytes = floats * sizeof(float);
  buffer_ = op.has_biases() ? resources.add({Content::Weights, experts * bytes, {{0, experts, bytes, write}}})
                            : resources.add_constants(std::vector<float>());
}

params::View ExpertBiases::view(const ExpertLayout::Product& product) const {
  const uint32_t offset = product.finish == Finish::Add          ? 2 * hidden_
                          : product.finish == Finish::GateStored ? hidden_
                                                                 : 0;
  return {.offset = offset, .stride = 2 * hidden_ + width_};
}

}  // namespace ridge::gpu
