#include "backend/gpu/kernels/kernel.h"

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

// Matrix instructions store this many rows at once.
constexpr uint32_t kRowAlignment = 16;

}  // namespace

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

}  // namespace ridge::gpu
