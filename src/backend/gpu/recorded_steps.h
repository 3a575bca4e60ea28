#pragma once

// A program's recordings, one for each shape of batch that it has run lately.

#include <map>
#include <vector>

#include "backend/gpu/lowered_plan.h"
#include "backend/gpu/runtime/commands.h"

namespace ridge::gpu {

// A stretch of a step that the GPU runs without the host. A step is one segment unless experts are offloaded. Then
// each turn is a segment, and the one before a layer's turns ends with that layer's routing.
struct Segment {
  Commands commands;
  Turn turn = Turn::None;
  size_t layer = 0;
  uint32_t rows = 0;
};

using Segments = std::vector<Segment>;

// Which of the ops that a batch asks for.
enum class StepPart { Whole, BeforePick, Pick };

struct StepKey {
  BatchShape shape;
  StepPart part = StepPart::Whole;

  auto operator<=>(const StepKey&) const = default;
};

class RecordedSteps {
 public:
  // Each prompt length is a shape of its own, so there is no end to them.
  static constexpr size_t kMostSteps = 64;

  RecordedSteps(Executor& executor, const LoweredPlan& lowered, const Buffers& buffers)
      : executor_(executor), lowered_(lowered), buffers_(buffers) {}

  // Records the step if it is new, in place of the least recently used one if there is no room.
  const Segments& get(const StepKey& key);

  // After a run that took at least `seconds`. Forgets the step if the pacer would now cut it differently.
  void review(const StepKey& key, double seconds);

  // With a time for each dispatch. Only the last is kept, since a measurement repeats one batch.
  const Segments& get_timed(const BatchShape& shape);

 private:
  struct Step {
    Segments segments;
    uint64_t last_use = 0;
  };

  Segments record(const StepKey& key, bool timed) const;

  Executor& executor_;
  const LoweredPlan& lowered_;
  const Buffers& buffers_;
  std::map<StepKey, Step> steps_;
  uint64_t uses_ = 0;
  BatchShape timed_shape_;
  Segments timed_;
};

}  // namespace ridge::gpu
