#include "tune/layer_trial.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/arithmetic.h"
#include "graph/instruments.h"
#include "measure/stopwatch.h"
#include "tune/row_error.h"
#include "tune/trial.h"

namespace ridge {
namespace {

constexpr uint32_t kDecodeRounds = 60;
constexpr uint32_t kPrefillRounds = 11;
constexpr uint32_t kPrefillRows = 2048;
constexpr uint32_t kOffloadedLayers = 3;
constexpr uint32_t kMostTokens = 2048;  // of the embedding table, which would take long to load whole
constexpr std::array kCheckedDecodeSteps{1U, 1U, 1U, 1U, 2U, 2U, 4U, 4U, 8U, 8U, 1U, 1U};

// The same arithmetic runs on both devices, but a compiler may fuse it differently.
constexpr double kTolerance = 0.005;

// Where an op with weights puts its result; null for other ops.
const Slice* product_of(const Op& op) {
  if (const auto* project = std::get_if<Project>(&op)) return &project->output;
  const auto* mixture = std::get_if<Mixture>(&op);
  return mixture != nullptr ? &mixture->output : nullptr;
}

// For decode, as many ops as outgrow the GPU's caches, and for prefill a few layers. The last op is a product.
Plan first_layers(const Plan& model, bool decodes) {
  const bool has_more_layers = !decodes && model.layers.size() > kOffloadedLayers;
  const uint32_t end = has_more_layers ? model.layers[kOffloadedLayers] : model.end_of_layers();
  uint32_t last = 0;
  double bytes = 0;
  for (uint32_t op = 0; op < end && !(decodes && bytes >= kUncachedBytes); ++op) {
    if (product_of(model.ops[op]) == nullptr) continue;
    bytes += weight_work(model.ops[op], kLargestTrialBatch).bytes;
    last = op;
  }
  Plan plan = model.subset([last](uint32_t op) { return op <= last; });
  for (Op& op : plan.ops) {
    if (auto* embed = std::get_if<Embed>(&op)) embed->table.rows = std::min(embed->table.rows, kMostTokens);
  }
  return plan;
}

double bytes_per_token(const Plan& plan) {
  double bytes = 0;
  for (const Op& op : plan.ops) bytes += bytes_read(op, 0);
  return bytes;
}

}  // namespace

LayerTrial::LayerTrial(const Plan& model, LoadOptions options, DeviceOption::Affects work)
    : work_(work),
      plan_(first_layers(model, decodes())),
      options_(std::move(options)),
      step_scale_(bytes_per_token(model) / bytes_per_token(plan_)) {
  if (const auto* embed = std::get_if<Embed>(plan_.ops.data())) vocabulary_ = embed->table.rows;
  const uint32_t rows = decodes() ? std::ranges::max(kCheckedDecodeSteps) : kPrefillRows;
  const uint32_t context = std::max(rows, std::reduce(kCheckedDecodeSteps.begin(), kCheckedDecodeSteps.end()));
  pages_.resize(ceil_div(context, kPageTokens));
  std::iota(pages_.begin(), pages_.end(), 0);
  options_.capacity = {.rows = rows, .context = context, .pages = ceil_div(context, kPageTokens)};
  options_.memory_limit = 0;
  options_.offload.cpu_layers = decodes() ? 0 : kOffloadedLayers;
  options_.offload.usage_folder.clear();
}

std::unique_ptr<Program> LayerTrial::load(Backend& backend) const {
  std::unique_ptr<Program> program = backend.load(plan_, options_);
  program->run(batch(decodes() ? 1 : kPrefillRows, 0));
  return program;
}

Timer LayerTrial::timer(Backend& backend, Program& program) const {
  return [this, &backend, &program, step = batch(decodes() ? 1 : kPrefillRows, 0)] {
    const Stopwatch stopwatch;
    const DeviceTime time = backend.instruments()->clock([&] { program.run(step); });
    if (!decodes()) return time.kernels + time.copies + time.cpu;
    // A whole decode step pays for one submission, as this does, but runs more kernels.
    return stopwatch.seconds() + (step_scale_ - 1) * time.kernels;
  };
}

uint32_t LayerTrial::rounds() const { return decodes() ? kDecodeRounds : kPrefillRounds; }

bool LayerTrial::results_agree(Program& first, Program& second) const {
  // Which experts the CPU computes depends on timing, and its rounding differs.
  if (!decodes()) return true;
  uint32_t position = 0;
  return std::ranges::all_of(kCheckedDecodeSteps, [&](uint32_t rows) {
    const Batch step = batch(rows, position);
    position += rows;
    return worst_row_error(results(second, step), results(first, step), product_of(plan_.ops.back())->width) <=
           kTolerance;
  });
}

Batch LayerTrial::batch(uint32_t rows, uint32_t position) const {
  Batch batch{.tokens = std::vector<uint32_t>(rows), .spans = {{.rows = rows, .position = position, .pages = pages_}}};
  for (uint32_t row = 0; row < rows; ++row) batch.tokens[row] = (position + row) % vocabulary_;
  return batch;
}

std::vector<float> LayerTrial::results(Program& program, const Batch& batch) const {
  program.run(batch);
  return read_rows(program, *product_of(plan_.ops.back()), 0, batch.tokens.size());
}

}  // namespace ridge
