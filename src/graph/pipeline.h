#pragma once

// What a program in stages offers so that its devices can work at once, each on another batch.

#include <cstddef>

#include "graph/backend.h"

namespace ridge {

// Each stage takes its batches in the order of the calls, and Program's own calls queue up behind them. So no result
// differs from that of running the batches in turn. Both kinds of batch are copied, and must be of Pass::Read. If a
// stage fails meanwhile, the next call that needs it throws.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  // At least two.
  virtual size_t stages() const = 0;

  // Runs a batch without outputs, but returns once the first stage is free for another.
  virtual void push(const Batch& batch) = 0;

  // Starts a batch on all stages but the last, and returns at once. The last stage keeps its logits meanwhile.
  virtual void send_ahead(const Batch& batch) = 0;

  // As Program::submit, for the oldest batch that was sent ahead. Its outputs are now known in full.
  virtual void resume(const Batch& batch) = 0;

  // Waits until a stage has done all that it was given. Its device is then free for other work.
  virtual Program& idle_stage(size_t index) = 0;
};

// The share of any program that one of its devices runs, counting back from the last, once that is idle.
inline Program& stage_from_last(Program& program, size_t count) {
  Pipeline* pipeline = program.pipeline();
  return pipeline == nullptr ? program : pipeline->idle_stage(pipeline->stages() - 1 - count);
}

// Waits for all that was pushed.
inline void drain(Program& program) { stage_from_last(program, 0); }

}  // namespace ridge
