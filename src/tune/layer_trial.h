#pragma once

// A model's first layers, on which device options are timed and checked. Unlike in a Trial, each op reads what the
// one before it wrote, as in a real step.

#include <memory>
#include <vector>

#include "graph/backend.h"
#include "graph/device_options.h"
#include "measure/samples.h"

namespace ridge {

class LayerTrial {
 public:
  // `options` are the model's, with its chosen variants.
  LayerTrial(const Plan& model, LoadOptions options, DeviceOption::Affects work);

  // Also compiles the kernels of the timed step. The trial must outlive the program.
  std::unique_ptr<Program> load(Backend& backend) const;

  Timer timer(Backend& backend, Program& program) const;
  uint32_t rounds() const;

  // Runs the same steps on both, each with new tokens, so that a kernel that reads stale data gives other results.
  bool results_agree(Program& first, Program& second) const;

 private:
  bool decodes() const { return work_ == DeviceOption::Affects::Decode; }
  Batch batch(uint32_t rows, uint32_t position) const;
  std::vector<float> results(Program& program, const Batch& batch) const;

  DeviceOption::Affects work_;
  Plan plan_;
  LoadOptions options_;
  std::vector<uint32_t> pages_;
  uint32_t vocabulary_ = 1;
  double step_scale_ = 1;  // how many times longer the kernels of the whole model take
};

}  // namespace ridge
