#include "server/api/responder.h"

#include "base/utf8.h"

#include <chrono>
#include <random>
#include <utility>

namespace ridge::server {
namespace {

Json describe_chance(const Chance& chance) {
  std::vector<Json> bytes;
  bytes.reserve(chance.bytes.size());
  for (const char byte : chance.bytes) bytes.emplace_back(static_cast<uint8_t>(byte));
  return {{"token", unicode::as_utf8(chance.bytes)}, {"logprob", chance.log_probability}, {"bytes", bytes}};
}

}  // namespace

std::string Responder::begin(uint32_t prompt_tokens) {
  streams_ = true;
  on_begin(prompt_tokens);
  return std::exchange(unsent_, {});
}

std::string Responder::pass_on(Update update) {
  std::ranges::move(update.chances, std::back_inserter(chances_));
  for (const ReplyEvent& event : update.events) add(event);
  return std::exchange(unsent_, {});
}

std::string Responder::keep_alive() {
  on_silence();
  return std::exchange(unsent_, {});
}

std::string Responder::end(const Outcome& outcome) {
  give_notice();
  close_block();
  on_end(outcome);
  return std::exchange(unsent_, {});
}

std::string Responder::fail(const Refusal& refusal) {
  on_failure(refusal);
  return std::exchange(unsent_, {});
}

Json Responder::whole(Update update) {
  const Outcome outcome = *update.outcome;
  pass_on(std::move(update));
  give_notice();
  return describe(outcome);
}

void Responder::add(const ReplyEvent& event) {
  using Kind = ReplyEvent::Kind;
  if (event.kind != Kind::Thinking) give_notice();
  if (event.kind == Kind::CallEnd) {
    blocks_.back().complete = true;
    return close_block();
  }
  const Block::Kind kind = event.kind == Kind::Thinking ? Block::Kind::Thinking
                           : event.kind == Kind::Text   ? Block::Kind::Text
                                                        : Block::Kind::Call;
  const bool starts_call = event.kind == Kind::CallStart;
  if (starts_call || !is_open_ || blocks_.back().kind != kind) {
    close_block();
    blocks_.push_back({kind, "", starts_call ? event.text : "", random_id(), event.call, !starts_call});
    is_open_ = true;
    if (streams_) on_open(blocks_.back());
  }
  if (starts_call) return;
  blocks_.back().text += event.text;
  if (streams_) on_piece(blocks_.back(), event.text);
}

void Responder::give_notice() {
  if (!notice_.empty()) add({ReplyEvent::Kind::Text, std::exchange(notice_, {})});
}

void Responder::close_block() {
  if (std::exchange(is_open_, false) && streams_) on_close(blocks_.back());
}

void Responder::send_event(std::string_view type, const Json& data) {
  unsent_ += format_text("event: {}\n", type);
  send_data(Json{{"type", type}}.with(data));
}

std::string Responder::joined(Block::Kind kind) const {
  std::string text;
  for (const Block& block : blocks_) {
    if (block.kind == kind) text += block.text;
  }
  return text;
}

std::vector<TokenChances> Responder::take_chances() { return std::exchange(chances_, {}); }

std::string random_id() {
  std::random_device random;
  return format_text("{:08x}{:08x}{:08x}", random(), random(), random());
}

int64_t unix_time() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

std::string iso_time(int64_t seconds) {
  const std::chrono::year_month_day date(std::chrono::sys_days(std::chrono::days(seconds / 86400)));
  return format_text("{}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), seconds / 3600 % 24,
                     seconds / 60 % 60, seconds % 60);
}

Json describe_miss(const Outcome& outcome) {
  if (!outcome.miss) return {};
  return {{"tokens", outcome.miss->tokens}, {"reason", outcome.miss->reason}};
}

Json describe_chances(std::span<const TokenChances> chances) {
  std::vector<Json> tokens;
  for (const TokenChances& token : chances) {
    std::vector<Json> likeliest;
    likeliest.reserve(token.likeliest.size());
    for (const Chance& chance : token.likeliest) likeliest.push_back(describe_chance(chance));
    tokens.push_back(describe_chance(token.chosen).with({{"top_logprobs", likeliest}}));
  }
  return tokens;
}

}  // namespace ridge::server
