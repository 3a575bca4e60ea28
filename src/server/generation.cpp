#include "server/generation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace ridge::server {
namespace {

constexpr double kImpossible = -9999;  // JSON has no infinity

}  // namespace

Generation::Generation(const Request& request, const Prepared& prepared, const Tokenizer& tokenizer, Sampler sampler,
                       uint32_t vocabulary_size, std::unique_ptr<Grammar> grammar)
    : tokenizer_(tokenizer),
      sampler_(std::move(sampler)),
      vocabulary_size_(vocabulary_size),
      grammar_(std::move(grammar)),
      decoder_(tokenizer),
      parser_(prepared.rules),
      thought_ending_(prepared.rules.thought_tags.ending),
      max_tokens_(request.max_tokens),
      thinking_budget_(prepared.thinking_budget),
      alternatives_(request.alternatives),
      streams_(request.stream),
      outcome_{.prompt_tokens = static_cast<uint32_t>(prepared.prompt.tokens.size())} {
  sampler_.observe(prepared.prompt.tokens);
}

Output Generation::request() {
  Output output = sampler_.request(0);
  if (grammar_) output.mask = grammar_->mask();
  return output;
}

std::vector<uint32_t> Generation::advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) {
  std::vector<uint32_t> tokens{sampler_.draw(candidates, read_logits)};
  if (max_tokens_ == 0) return {};
  if (grammar_ && !grammar_->accept(tokens[0])) throw Error("the device drew a token that the grammar forbids");
  stopped_ = tokenizer_.is_stop(tokens[0]);
  if (stopped_) {
    ++outcome_.reply_tokens;
    return {};
  }
  if (alternatives_) {
    TokenChances chances = chances_of(tokens[0], read_logits);
    const std::lock_guard lock(mutex_);
    pending_.chances.push_back(std::move(chances));
  }
  if (!write(tokens[0])) return {};
  if (parser_.is_thinking() && !in_call_ && outcome_.thinking_tokens >= thinking_budget_) close_thought(tokens);
  sampler_.observe(tokens);
  return tokens;
}

// False if the reply ends with it.
bool Generation::write(uint32_t token) {
  ++outcome_.reply_tokens;
  outcome_.tokens.push_back(token);
  add_events(parser_.push(decoder_.push(token)));
  outcome_.thinking_tokens += parser_.is_thinking();
  return outcome_.reply_tokens < max_tokens_ && !parser_.stop_string();
}

void Generation::close_thought(std::vector<uint32_t>& tokens) {
  const std::vector<uint32_t> closing = tokenizer_.encode(MarkedText::trusted(thought_ending_));
  if (outcome_.reply_tokens + closing.size() >= max_tokens_) return;
  for (const uint32_t token : closing) {
    if (grammar_ && !grammar_->accept(token)) return;
    write(token);
    tokens.push_back(token);
  }
}

void Generation::add_events(ReplyEvents events) {
  if (events.empty()) return;
  const ReplyEvent::Kind last = events.back().kind;
  in_call_ = last == ReplyEvent::Kind::CallStart || last == ReplyEvent::Kind::CallArguments;
  {
    const std::lock_guard lock(mutex_);
    std::ranges::move(events, std::back_inserter(pending_.events));
  }
  if (streams_) news_.notify_one();
}

// After the grammar, the biases and the penalties, but before the temperature.
TokenChances Generation::chances_of(uint32_t token, const Sampler::ReadLogits& read_logits) const {
  std::vector<float> logits(vocabulary_size_);
  read_logits(logits);
  const float top = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - top);
  const auto chance = [&](uint32_t id) {
    return Chance{std::string(tokenizer_.bytes(id)), std::max(logits[id] - top - std::log(sum), kImpossible)};
  };

  std::vector<uint32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  const std::span likeliest = std::span(order).first(std::min<size_t>(*alternatives_, order.size()));
  std::ranges::partial_sort(order, order.begin() + likeliest.size(), {},
                            [&](uint32_t id) { return std::pair(-logits[id], id); });
  TokenChances chances{chance(token)};
  for (const uint32_t id : likeliest) chances.likeliest.push_back(chance(id));
  return chances;
}

Outcome::Reason Generation::reason_for(const JobReport& report) const {
  using Reason = Outcome::Reason;
  if (!report.failure.empty()) return Reason::Failed;
  if (report.status == JobReport::Status::Cancelled) return Reason::Cancelled;
  if (report.status == JobReport::Status::ContextFull) return Reason::ContextFull;
  if (in_call_ || (!stopped_ && !parser_.stop_string())) return Reason::Length;
  if (parser_.complete_calls() > 0) return Reason::Calls;
  return parser_.stop_string() ? Reason::StopString : Reason::Stop;
}

void Generation::finish(const JobReport& report) {
  add_events(parser_.push(decoder_.finish()));
  add_events(parser_.finish());
  outcome_.reason = reason_for(report);
  outcome_.stop_string = parser_.stop_string().value_or("");
  outcome_.report = report;
  const std::lock_guard lock(mutex_);
  pending_.outcome = outcome_;
  news_.notify_one();
}

Update Generation::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  const auto has_news = [this] { return pending_.outcome || (streams_ && !pending_.events.empty()); };
  return news_.wait_for(lock, patience, has_news) ? std::exchange(pending_, {}) : Update();
}

}  // namespace ridge::server
