#pragma once

// Writes one reply as a job of the scheduler, and hands it to another thread as events.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/job.h"
#include "engine/thought_guard.h"
#include "runtime/completion_end.h"
#include "runtime/prompt/prompter.h"
#include "runtime/update.h"
#include "text/grammar/mask_maker.h"
#include "text/reply/reply_parser.h"

namespace ridge {

class Generation final : public Job {
 public:
  Generation(const Request& request, const Prepared& prepared, const Tokenizer& tokenizer,
             const SamplingSettings& sampling, uint32_t vocabulary_size, std::unique_ptr<Grammar> grammar);

  void has_read(uint32_t tokens) override { tokens_read_ = std::min(tokens, prompt_tokens_); }
  bool is_ready() override { return !masks_ || masks_->is_ready(); }
  bool has_slow_request() const override { return masks_ || sampler_.has_long_request(); }
  Output request() override;
  const Sampler* sampler() const override { return &sampler_; }
  std::vector<uint32_t> advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) override;
  void catch_up() override;
  std::vector<uint32_t> forced_tokens() override;
  void finish(const JobReport& report) override;

  // Any thread may call these. Reply explains them.
  uint32_t prompt_tokens() const { return prompt_tokens_; }
  uint32_t prompt_tokens_read() const { return tokens_read_; }
  Update take(std::chrono::milliseconds patience);

 private:
  TokenChances chances_of(uint32_t token, const Sampler::ReadLogits& read_logits) const;
  void parse_new_token();
  void add_text(const std::string& text, bool is_plain);
  void add_events(ReplyEvents events);
  void add_without_headers(const ReplyEvents& events);
  bool has_spent_thinking_budget() const;
  Outcome::Reason reason_for(const JobReport& report) const;
  void publish();
  bool has_news() const;

  Tokenizer tokenizer_;
  Sampler sampler_;
  uint32_t vocabulary_size_;
  ThoughtGuard guard_;
  std::optional<MaskMaker> masks_;
  StreamDecoder decoder_;
  ReplyParser parser_;
  CompletionEnd completion_end_;
  uint32_t prompt_tokens_;
  uint32_t max_tokens_;
  uint32_t thinking_budget_;
  std::optional<uint32_t> alternatives_;
  bool streams_;
  bool wants_verbatim_;
  bool has_headers_;
  bool has_control_tags_;
  bool can_end_in_text_;

  size_t parsed_tokens_ = 0;
  std::optional<uint32_t> next_input_;  // drawn, but not yet known to the grammar
  bool in_call_ = false;
  bool shows_thought_ = false;  // the verbatim text has opened one in place of its header
  bool stopped_ = false;        // by a stop token
  Outcome outcome_;
  Update unpublished_;

  std::atomic<uint32_t> tokens_read_ = 0;
  std::mutex mutex_;
  std::condition_variable news_;
  Update pending_;
};

}  // namespace ridge
