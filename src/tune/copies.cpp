#include "tune/copies.h"

#include <numeric>

#include "base/arithmetic.h"
#include "graph/instruments.h"
#include "measure/samples.h"

namespace ridge {
namespace {

constexpr uint32_t kLayers = 3;
constexpr uint32_t kRows = 2048;
constexpr uint32_t kRounds = 11;

Plan first_layers(const Plan& model) {
  Plan plan{model.buffers};
  uint32_t layers = 0;
  for (const Op& op : model.trunk()) {
    plan.ops.push_back(op);
    if (std::holds_alternative<Mixture>(op) && ++layers == kLayers) break;
  }
  return plan;
}

}  // namespace

CopyMode faster_copies(Backend& shared, Backend& separate, const Plan& model, const LoadOptions& options) {
  const Plan plan = first_layers(model);
  std::vector<uint32_t> pages(ceil_div(kRows, kPageTokens));
  std::iota(pages.begin(), pages.end(), 0);
  Batch batch{std::vector<uint32_t>(kRows), {{.rows = kRows, .pages = pages}}};
  if (const auto* embed = std::get_if<Embed>(plan.ops.data())) {
    for (uint32_t row = 0; row < kRows; ++row) batch.tokens[row] = row % embed->table.rows;
  }
  LoadOptions trial = options;
  trial.capacity = {.rows = kRows, .context = kRows, .pages = ceil_div(kRows, kPageTokens)};
  trial.memory_limit = 0;
  trial.offload.cpu_layers = kLayers;
  trial.offload.usage_folder.clear();

  const auto timer_on = [&](Backend& backend) -> Timer {
    const std::shared_ptr<Program> program = backend.load(plan, trial);
    program->run(batch);
    return [&backend, &batch, program] {
      const DeviceTime time = backend.instruments()->clock([&] { program->run(batch); });
      return time.kernels + time.copies + time.cpu;
    };
  };
  const Ratio ratio = compare_times(timer_on(shared), timer_on(separate), kRounds);
  return ratio.interval.low > 1 ? CopyMode::Separate : CopyMode::Shared;
}

}  // namespace ridge
