#pragma once

// Records a list of dispatches, with the barriers that their reads and writes call for.

#include <memory>
#include <vector>

#include "backend/gpu/runtime/executor.h"

namespace ridge::gpu {

// Dispatches that are recorded once and can then run any number of times. They see the results of all earlier work, and
// the host sees theirs. The pacer cuts them into jobs.
class Commands {
 public:
  // If `timed`, they run one at a time.
  Commands(Executor& executor, Dispatches dispatches, const Buffers& buffers, bool timed = false);

  const Recording& recording() const { return *recording_; }
  const Dispatches& dispatches() const { return dispatches_; }

  // If so, they must have run before `review`.
  bool is_stamped() const { return stamped_; }

  // Lets the pacer learn from the last run, which took at least `seconds`. True if the dispatches should be recorded
  // again, to be cut differently.
  bool review(double seconds) const;

  // Of each timed dispatch in the last run.
  std::vector<double> seconds() const;

 private:
  void record_pieces(const Buffers& buffers, bool one_at_a_time);
  void record_piece(const Piece& piece, const Buffers& buffers);

  Pacer& pacer_;
  Dispatches dispatches_;
  std::vector<Piece> pieces_;
  bool stamped_;  // after each piece
  std::unique_ptr<Recording> recording_;
};

}  // namespace ridge::gpu
