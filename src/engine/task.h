#pragma once

// What the batcher knows about one job.

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>

#include "engine/job.h"
#include "engine/sequence.h"
#include "engine/speculation/drafter.h"
#include "measure/stopwatch.h"

namespace ridge {

struct Task {
  struct Turn {
    Stopwatch stopwatch;
    double seconds = 0;
  };

  std::shared_ptr<Job> job;
  Prompt prompt;  // its tokens grow with the reply
  Stopwatch stopwatch;
  uint64_t ticket = 0;               // its place in the line; a lower one comes first
  uint64_t last_step = 0;            // the latest step that it had a part in
  Stopwatch since_move;              // since it started or paused
  std::optional<Turn> turn;          // from the first token after a start
  std::optional<Sequence> sequence;  // while it runs
  std::set<uint32_t> marks;          // lengths at which to store the sequence
  std::optional<Drafter> drafter;    // once it decodes
  JobReport report;
  std::optional<JobReport::Status> ending;  // until the step that found it is over
  bool started = false;
  bool replying = false;

  std::span<const uint32_t> unread() const { return std::span(prompt.tokens).subspan(sequence->length()); }
  std::span<const uint32_t> reusable() const { return std::span(prompt.tokens).first(prompt.tokens.size() - 1); }
  bool decodes() const { return replying && unread().size() == 1; }
};

using Tasks = std::list<Task>;  // by ticket

}  // namespace ridge
