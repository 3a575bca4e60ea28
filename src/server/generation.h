#pragma once

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/thought_guard.h"
#include "server/prompter.h"
#include "text/grammar/mask_maker.h"
#include "text/reply/reply_parser.h"

namespace ridge::server {

struct Chance {
  std::string bytes;
  double log_probability = 0;
};

struct TokenChances {
  Chance chosen;
  std::vector<Chance> likeliest;
};

struct Outcome {
  enum class Reason { Stop, StopString, Calls, Length, ContextFull, Cancelled, Failed };

  Reason reason = Reason::Cancelled;
  std::string stop_string;
  uint32_t prompt_tokens = 0;
  uint32_t reply_tokens = 0;  // thinking and the stop token included
  uint32_t thinking_tokens = 0;
  JobReport report;
  std::vector<uint32_t> tokens;        // all that were written, but not the stop token
  std::vector<std::string> log_lines;  // on what a schema asked and the grammar did not enforce

  bool is_cut() const { return reason == Reason::Length || reason == Reason::ContextFull; }
};

// What a reply has gained.
struct Update {
  ReplyEvents events;
  std::vector<TokenChances> chances;
  std::optional<Outcome> outcome;  // in the last
};

// One reply: the scheduler's thread draws and parses it, and the connection's thread takes it away.
class Generation final : public Job {
 public:
  Generation(const Request& request, const Prepared& prepared, const Tokenizer& tokenizer, Sampler sampler,
             uint32_t vocabulary_size, std::unique_ptr<Grammar> grammar);

  bool is_ready() override { return !masks_ || masks_->is_ready(); }
  Output request() override;
  std::vector<uint32_t> advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) override;
  void finish(const JobReport& report) override;

  // All that is new, or nothing after `patience`. An unstreamed reply comes as one update.
  Update take(std::chrono::milliseconds patience);

 private:
  TokenChances chances_of(uint32_t token, const Sampler::ReadLogits& read_logits) const;
  bool write(uint32_t token);
  bool has_spent_thinking_budget() const;
  void add_events(ReplyEvents events);
  Outcome::Reason reason_for(const JobReport& report) const;

  Tokenizer tokenizer_;
  Sampler sampler_;
  uint32_t vocabulary_size_;
  ThoughtGuard guard_;
  std::optional<MaskMaker> masks_;
  StreamDecoder decoder_;
  ReplyParser parser_;
  uint32_t max_tokens_;
  uint32_t thinking_budget_;
  std::optional<uint32_t> alternatives_;
  bool streams_;
  bool in_call_ = false;
  bool stopped_ = false;  // by a stop token
  Outcome outcome_;

  std::mutex mutex_;
  std::condition_variable news_;
  Update pending_;
};

}  // namespace ridge::server
