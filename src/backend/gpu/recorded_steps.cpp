#include "backend/gpu/recorded_steps.h"

#include <algorithm>
#include <utility>

namespace ridge::gpu {

const Segments& RecordedSteps::get(const StepKey& key) {
  auto step = steps_.find(key);
  if (step == steps_.end()) {
    if (steps_.size() == kMostSteps)
      steps_.erase(std::ranges::min_element(steps_, {}, [](const auto& entry) { return entry.second.last_use; }));
    step = steps_.emplace(key, Step{record(key, false)}).first;
  }
  step->second.last_use = ++uses_;
  return step->second.segments;
}

void RecordedSteps::review(const StepKey& key, double seconds) {
  bool outdated = false;
  for (const Segment& segment : steps_.at(key).segments) outdated = segment.commands.review(seconds) || outdated;
  if (outdated) steps_.erase(key);
}

const Segments& RecordedSteps::get_timed(const BatchShape& shape) {
  if (timed_.empty() || shape != timed_shape_) {
    timed_ = record({shape}, true);
    timed_shape_ = shape;
  }
  return timed_;
}

Segments RecordedSteps::record(const StepKey& key, bool timed) const {
  const Context& context = lowered_.context();
  Dispatches dispatches = lowered_.step(key.shape);
  std::erase_if(dispatches, [&](const Dispatch& dispatch) {
    const bool picks = dispatch.op + 1 == context.plan.ops.size();
    return key.part == (picks ? StepPart::BeforePick : StepPart::Pick);
  });
  // All at once, which keeps more cores busy than each segment's few would.
  executor_.device().pipelines().prepare(dispatches);

  Segments segments;
  Dispatches part;
  const auto close_segment = [&] {
    const Turn turn = part.empty() ? Turn::None : part[0].turn;
    const size_t layer =
        turn == Turn::None ? 0 : context.experts.index_of(std::get<Mixture>(context.plan.ops[part[0].op]));
    const uint32_t rows = part.empty() ? 0 : part[0].turn_rows;
    segments.push_back({Commands(executor_, std::exchange(part, {}), buffers_, timed), turn, layer, rows});
  };
  for (Dispatch& dispatch : dispatches) {
    if (dispatch.turn != Turn::None) close_segment();
    if (part.emplace_back(std::move(dispatch)).ends_turn) close_segment();
  }
  close_segment();
  return segments;
}

}  // namespace ridge::gpu
