#pragma once

// Words the events of a reply in one API's form.

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/json.h"
#include "runtime/update.h"
#include "server/refusal.h"

namespace ridge::server {

// A stretch of thinking or text, or one call.
struct Block {
  enum class Kind { Thinking, Text, Call };

  Kind kind = Kind::Text;
  std::string text;  // a call's arguments
  std::string name;
  std::string id;  // random letters, to which an API adds its prefix
  uint32_t call = 0;
  bool complete = false;  // false for a call that was cut short

  bool is_call() const { return kind == Kind::Call; }
};

// Puts one reply into an API's form. Streams and whole replies are made from the same blocks, so they cannot differ.
class Responder {
 public:
  virtual ~Responder() = default;

  virtual std::string_view stream_type() const { return "text/event-stream"; }

  // Words of the server's own for the user. They go before the answer, after any thought.
  void set_notice(std::string notice) { notice_ = std::move(notice); }

  // Each returns what to send next in a stream.
  std::string begin(uint32_t prompt_tokens);
  std::string pass_on(Update update);
  std::string keep_alive();
  std::string end(const Outcome& outcome);
  std::string fail(const Refusal& refusal);

  // For a reply that is not streamed.
  Json whole(Update update);

 protected:
  virtual void on_begin(uint32_t /*prompt_tokens*/) {}
  // These three are about the last block.
  virtual void on_open(const Block& /*block*/) {}
  virtual void on_piece(const Block& block, std::string_view piece) = 0;
  virtual void on_close(const Block& /*block*/) {}
  virtual void on_silence() = 0;
  virtual void on_end(const Outcome& outcome) = 0;
  virtual void on_failure(const Refusal& refusal) = 0;
  virtual Json describe(const Outcome& outcome) = 0;

  void send_text(std::string_view text) { unsent_ += text; }
  void send_data(const Json& data) { unsent_ += "data: " + data.dump() + "\n\n"; }
  void send_event(std::string_view type, const Json& data);

  const std::vector<Block>& blocks() const { return blocks_; }
  std::string joined(Block::Kind kind) const;
  // Those that no earlier call took.
  std::vector<TokenChances> take_chances();

 private:
  void add(const ReplyEvent& event);
  void give_notice();
  void close_block();

  std::vector<Block> blocks_;
  std::vector<TokenChances> chances_;
  bool is_open_ = false;
  bool streams_ = false;
  std::string notice_;
  std::string unsent_;
};

std::string random_id();
int64_t unix_time();
std::string iso_time(int64_t seconds);

// Absent if there was none.
Json describe_miss(const Outcome& outcome);

// In the form that OpenAI's chat and Ollama share.
Json describe_chances(std::span<const TokenChances> chances);

}  // namespace ridge::server
