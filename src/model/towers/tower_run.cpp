#include "model/towers/tower_run.h"

#include <chrono>
#include <span>
#include <utility>

#include "model/towers/patches.h"

namespace ridge {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// Only products count, since the other ops take a small part of the time.
double operations_of(const Plan& plan, uint32_t index, const Batch& batch) {
  const uint32_t rows = index < plan.trunk().size() ? batch.tokens.size() : batch.outputs.size();
  if (const auto* attention = std::get_if<FullAttention>(&plan.ops[index]))
    return 4.0 * rows * rows * attention->output.width;
  return weight_work(plan.ops[index], rows).operations;
}

}  // namespace

TowerRun::TowerRun(const Tower& tower, Program& program, std::vector<Picture> tiles)
    : tower_(tower), program_(program), tiles_(std::move(tiles)) {
  const ImageGeometry& geometry = tower.geometry;
  const uint32_t tokens = tiles_.front().size.pixels() / geometry.token_side() / geometry.token_side();
  const uint32_t patches = tokens * geometry.merge * geometry.merge;
  batch_.tokens.resize(patches);
  batch_.spans.push_back({.rows = patches});
  batch_.outputs.resize(tokens);
  batch_.ops.end = 0;
}

bool TowerRun::advance(double seconds) {
  const Clock::time_point start = Clock::now();
  while (tile_ < tiles_.size()) {
    if (batch_.ops.end == 0) begin_tile();
    run_slice(seconds - seconds_since(start));
    if (batch_.ops.end == tower_.plan.ops.size()) end_tile();
    if (seconds_since(start) >= seconds) break;
  }
  return tile_ == tiles_.size();
}

void TowerRun::begin_tile() {
  const auto write = [this](Slice input, uint32_t first_row, std::span<const float> values) {
    program_.write(input, first_row, values);
  };
  write_pixels(tower_, tiles_[tile_], write);
  write_places(tower_, tiles_[tile_].size, write);
}

// Runs as many ops as the last slice's speed would fit into the time.
void TowerRun::run_slice(double seconds) {
  const Plan& plan = tower_.plan;
  OpRange& ops = batch_.ops;
  double operations = 0;
  for (ops.first = ops.end; ops.end < plan.ops.size(); ++ops.end) {
    const double more = operations_of(plan, ops.end, batch_);
    if (operations > 0 && operations + more > seconds * operations_per_second_) break;
    operations += more;
  }
  const Clock::time_point start = Clock::now();
  program_.submit(batch_);
  // Touching this much fresh memory is slow, so it is done while the device works.
  if (ops.end == plan.ops.size()) rows_.resize(tiles_.size() * tile_values());
  program_.wait();
  operations_per_second_ = operations / seconds_since(start);
}

void TowerRun::end_tile() {
  program_.read(tower_.plan.vector, 0, std::span(rows_).subspan(tile_ * tile_values(), tile_values()));
  batch_.ops.end = 0;
  ++tile_;
}

}  // namespace ridge
