#include "runtime/generation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/text_format.h"
#include "text/reply/control_tags.h"

namespace ridge {
namespace {

constexpr double kImpossible = -9999;  // JSON has no infinity

std::string describe(const std::set<std::string>& passed_over) {
  std::string keywords;
  for (const std::string& keyword : passed_over) keywords += (keywords.empty() ? "" : ", ") + keyword;
  return "passed over what cannot be enforced in a schema: " + keywords;
}

}  // namespace

Generation::Generation(const Request& request, const Prepared& prepared, const Tokenizer& tokenizer,
                       const SamplingSettings& sampling, uint32_t vocabulary_size, std::unique_ptr<Grammar> grammar)
    : tokenizer_(tokenizer),
      sampler_(sampling, vocabulary_size),
      vocabulary_size_(vocabulary_size),
      guard_(tokenizer, prepared.rules.thought_ending()),
      decoder_(tokenizer, prepared.rules.starts_text()),
      parser_(prepared.rules),
      completion_end_(request.line_limits, prepared.fim),
      prompt_tokens_(prepared.prompt.tokens.size()),
      max_tokens_(prepared.max_tokens),
      thinking_budget_(prepared.thinking_budget),
      alternatives_(request.alternatives),
      streams_(request.stream),
      wants_verbatim_(request.wants_verbatim),
      has_headers_(prepared.rules.messages != nullptr),
      has_control_tags_(has_control_tags(prepared.rules, tokenizer)),
      can_end_in_text_(!prepared.rules.stop.empty() || completion_end_.has_limits()),
      outcome_{.prompt_tokens = prompt_tokens_, .seed = sampling.seed, .is_prompt_trimmed = prepared.is_trimmed} {
  sampler_.observe(prepared.prompt.tokens);
  parser_.read_schemas();
  if (grammar) masks_.emplace(std::move(grammar));
}

Output Generation::request() {
  Output output = sampler_.request(0);
  if (masks_) output.mask = masks_->mask();
  return output;
}

std::vector<uint32_t> Generation::advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) {
  const uint32_t token = guard_.draw(sampler_, candidates, read_logits, parser_);
  if (max_tokens_ == 0) return {};
  ++outcome_.reply_tokens;
  stopped_ = tokenizer_.is_stop(token) || completion_end_.is_stop(token, tokenizer_);
  if (stopped_) return {};
  if (alternatives_) unpublished_.chances.push_back(chances_of(token, read_logits));
  outcome_.tokens.push_back(token);
  // Without a stop string or a limit on lines, parsing can wait until the next step runs.
  if (can_end_in_text_) parse_new_token();
  if (outcome_.reply_tokens >= max_tokens_ || parser_.stop_string() || completion_end_.is_reached()) return {};
  sampler_.observe({&token, 1});
  next_input_ = token;
  return {token};
}

void Generation::catch_up() {
  parse_new_token();
  if (const std::optional<uint32_t> token = std::exchange(next_input_, std::nullopt)) {
    if (has_spent_thinking_budget()) guard_.close_thought();
    if (masks_) masks_->accept(*token);
  }
  publish();
}

std::vector<uint32_t> Generation::forced_tokens() {
  return masks_ ? masks_->forced_tokens(next_input_) : std::vector<uint32_t>();
}

void Generation::parse_new_token() {
  if (parsed_tokens_ == outcome_.tokens.size()) return;
  const uint32_t token = outcome_.tokens[parsed_tokens_++];
  add_text(completion_end_.pass(decoder_.push(token)), has_control_tags_ && !tokenizer_.is_control(token));
  outcome_.thinking_tokens += parser_.is_thinking();
}

void Generation::add_text(const std::string& text, bool is_plain) {
  if (wants_verbatim_ && !has_headers_) unpublished_.verbatim += text;
  add_events(is_plain ? parser_.push_plain(text) : parser_.push(text));
}

// Closing a thought is of no use unless there is room for an answer.
bool Generation::has_spent_thinking_budget() const {
  return parser_.is_thinking() && outcome_.thinking_tokens >= thinking_budget_ &&
         outcome_.reply_tokens + guard_.closing_size() < max_tokens_;
}

void Generation::add_events(ReplyEvents events) {
  if (events.empty()) return;
  if (wants_verbatim_ && has_headers_) add_without_headers(events);
  const ReplyEvent::Kind last = events.back().kind;
  in_call_ = last == ReplyEvent::Kind::CallStart || last == ReplyEvent::Kind::CallArguments;
  std::ranges::move(events, std::back_inserter(unpublished_.events));
}

void Generation::add_without_headers(const ReplyEvents& events) {
  for (const ReplyEvent& event : events) {
    const bool is_thought = event.kind == ReplyEvent::Kind::Thinking;
    if (std::exchange(shows_thought_, is_thought) != is_thought)
      unpublished_.verbatim += is_thought ? format_text("{}\n", kThinkTags.opening) : std::string(kThinkTags.ending);
    unpublished_.verbatim += event.text;
  }
}

// After the grammar, the biases and the penalties, but before the temperature.
TokenChances Generation::chances_of(uint32_t token, const Sampler::ReadLogits& read_logits) const {
  const std::vector<float> logits = sampler_.adjusted_row(read_logits);
  const float top = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - top);
  const auto chance = [&](uint32_t id) {
    return Chance{std::string(tokenizer_.bytes(id)), std::max(logits[id] - top - std::log(sum), kImpossible)};
  };

  std::vector<uint32_t> order(vocabulary_size_);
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
  add_text(completion_end_.pass(decoder_.finish()), has_control_tags_);
  add_events(parser_.finish(!stopped_));
  if (masks_ && !masks_->passed_over().empty()) outcome_.log_lines.push_back(describe(masks_->passed_over()));
  outcome_.reason = reason_for(report);
  outcome_.stop_string = parser_.stop_string().value_or("");
  outcome_.report = report;
  outcome_.read_tokens = std::max(prompt_tokens_read(), report.cached_tokens) - report.cached_tokens;
  unpublished_.outcome = std::move(outcome_);
  publish();
}

void Generation::publish() {
  Update update = std::exchange(unpublished_, {});
  const std::lock_guard lock(mutex_);
  std::ranges::move(update.events, std::back_inserter(pending_.events));
  std::ranges::move(update.chances, std::back_inserter(pending_.chances));
  pending_.verbatim += update.verbatim;
  pending_.outcome = std::move(update.outcome);
  if (has_news()) news_.notify_one();
}

bool Generation::has_news() const {
  return pending_.outcome || (streams_ && !(pending_.events.empty() && pending_.verbatim.empty()));
}

Update Generation::take(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return news_.wait_for(lock, patience, [this] { return has_news(); }) ? std::exchange(pending_, {}) : Update();
}

}  // namespace ridge
