#pragma once

// What the scheduler is given to write one reply, and what it reports back.

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/digest.h"
#include "base/message.h"
#include "engine/cache/ranks.h"
#include "engine/prompt_image.h"
#include "engine/sampler.h"
#include "engine/speculation/settings.h"

namespace ridge {

struct Prompt {
  std::vector<uint32_t> tokens;       // at least one, and at most a context
  std::vector<uint32_t> boundaries;   // rising: where messages start, and so where a later prompt may differ
  uint32_t stable_length = 0;         // how much the template will leave as it is when the user next speaks
  Digest salt;                        // prompts share cached state only if this is the same; see cache_salt()
  Worth worth = Worth::Conversation;  // a completion also overtakes other prompts
  std::vector<PromptImage> images;    // in order; those past the last token are ignored
};

struct JobReport {
  enum class Status { Done, Cancelled, ContextFull, BadInput, Failed };

  Status status = Status::Cancelled;
  Message failure;
  uint32_t cached_tokens = 0;  // of the prompt
  uint32_t paged_tokens = 0;   // for which the cache had pages; more if it lacked a snapshot
  double queue_seconds = 0;
  double prefill_seconds = 0;  // from then until the first token was drawn, or the job ended without one
  double decode_seconds = 0;
  DraftCounts drafts;
};

// A reply that the scheduler writes. It calls the virtual functions on its own thread, so they must not block.
// An exception from `request`, `advance` or `catch_up` ends this job alone.
class Job {
 public:
  virtual ~Job() = default;

  // After each step of prefill: so many tokens are in the sequence, cached ones included.
  virtual void has_read(uint32_t /*tokens*/) {}

  // False while the job works out its next request on another thread. Until then it is left out of the steps, though
  // it may be finished.
  virtual bool is_ready() { return true; }

  // What to ask of the device after the tokens so far. The scheduler fills in the row, and may ask more than once.
  virtual Output request() = 0;

  // Whether `request` takes long enough, as with a grammar's mask, to be worth a second submission to the GPU. If so,
  // it comes after `catch_up`, while the step's layers run. If not, it may come before.
  virtual bool has_slow_request() const { return false; }

  // What `advance` draws with, so that drafts can be drawn alike. Without it, each draft is the likeliest token.
  virtual const Sampler* sampler() const { return nullptr; }

  // The tokens to read next, or none to end the reply.
  virtual std::vector<uint32_t> advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) = 0;

  // The work on the latest tokens that the next step need not wait for: detokenizing, parsing, waking the client. It is
  // called once after each `advance` and before the next, or `finish`; usually while the device runs the next step.
  virtual void catch_up() {}

  // The tokens that the reply's rules should force after the latest, which may not have been caught up with. They are
  // verified as drafts, so a wrong one changes nothing.
  virtual std::vector<uint32_t> forced_tokens() { return {}; }

  // Called once, last.
  virtual void finish(const JobReport& report) = 0;

  // Any thread may cancel. What has been read stays in the cache.
  void cancel() { cancelled_ = true; }
  bool cancelled() const { return cancelled_; }

 private:
  std::atomic<bool> cancelled_ = false;
};

}  // namespace ridge
