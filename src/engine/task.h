#pragma once

// What the batcher knows about one job, and its calls to the job.

#include <cstdint>
#include <exception>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "engine/image_supply.h"
#include "engine/job.h"
#include "engine/sequence.h"
#include "engine/speculation/drafter.h"
#include "measure/stopwatch.h"

namespace ridge {

// A completion that runs on for longer is one that nobody waits for at the cursor.
inline constexpr uint32_t kLongestUrgentReply = 256;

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
  ImageSupply images;
  JobReport report;
  std::optional<JobReport::Status> ending;  // until the step that found it is over
  uint32_t drawn = 0;                       // tokens
  bool started = false;
  bool has_stepped = false;  // since it started or resumed
  bool replying = false;
  bool is_behind = false;  // Job::catch_up is due
  // The row for its next token, if the job's request was not ready when the step ended. It then has nothing unread.
  std::vector<float> postponed_logits;

  std::span<const uint32_t> unread() const { return std::span(prompt.tokens).subspan(sequence->length()); }
  bool is_completion() const { return prompt.worth == Worth::Completion; }
  bool is_urgent() const { return is_completion() && drawn < kLongestUrgentReply; }
  bool awaits_image() const { return images.is_lacking(sequence->length()); }
  bool decodes() const { return replying && unread().size() == 1; }

  // What the cache may supply. The last token must be read again, unless its logits are at hand.
  std::span<const uint32_t> reusable() const {
    return std::span(prompt.tokens).first(prompt.tokens.size() - (postponed_logits.empty() ? 1 : 0));
  }

  // These call the job in the order that it is promised. If it throws, they set `ending` and return nothing.
  std::optional<Output> request();  // also nothing if the job is not ready
  std::optional<std::vector<uint32_t>> advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits);
  void catch_up();

  // These fail in the same way, unless the device is lost.
  void find_images(const Engine& engine);
  void encode_image(double seconds);

 private:
  void fail(const std::exception& error);
};

using Tasks = std::list<Task>;  // by ticket

}  // namespace ridge
