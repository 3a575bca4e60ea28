#include "backend/gpu/kernels/kernel.h"

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

// Matrix instructions store this many rows at once.
constexpr uint32_t kRowAlignment = 16;

class RowKernel final : public Kernel {
 public:
  explicit RowKernel(Dispatches steps) : steps_(std::move(steps)) {}

  void encode(const BatchShape& shape, Dispatches& dispatches) const override {
    for (Dispatch step : steps_) {
      step.groups[1] = shape.rows;
      add_dispatch(dispatches, std::move(step));
    }
  }

 private:
  Dispatches steps_;
};

}  // namespace

std::unique_ptr<Kernel> for_each_row(Dispatches steps) { return std::make_unique<RowKernel>(std::move(steps)); }

void append_rope(const Rope& rope, std::vector<float>& constants) {
  constants.insert(constants.end(), rope.frequencies.begin(), rope.frequencies.end());
  for (const RopeAxis axis : rope.axes) constants.push_back(static_cast<uint8_t>(axis));
}

Context::Context(const Features& device, const Plan& model, const LoadOptions& wishes)
    : features(device),
      plan(model),
      options(wishes),
      banks(resources, device.buffer_bytes),
      batch(resources, wishes.capacity, model.logits.width),
      experts(resources, device, model, wishes) {
  for (uint32_t i = 0; i < plan.buffers.size(); ++i) {
    const uint64_t rows = round_up(most_rows({i}), kRowAlignment);
    activations.push_back(resources.add({.bytes = rows * plan.buffers[i].stride * sizeof(float)}));
  }
}

params::RoundingBuffers Context::rounding_buffers(const BatchShape& shape, BufferId results) const {
  const RoundedRows rows = shape.rounded_output.value_or(RoundedRows{.buffer = results});
  return {.next_operand = rows.buffer, .next_weights = rows.weights.value_or(code_tables)};
}

params::Rounding rounding_of(const BatchShape& shape) {
  const RoundedRows rows = shape.rounded_output.value_or(RoundedRows());
  return {.units = rows.units, .together_bits = rows.together_bits, .weighted = rows.weights.has_value()};
}

}  // namespace ridge::gpu
