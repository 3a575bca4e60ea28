#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "engine/engine.h"
#include "engine/generation.h"
#include "engine/sampler.h"
#include "engine/speculation/speculator.h"
#include "text/reply/reply_rules.h"

namespace ridge {

struct Turn {
  std::span<const uint32_t> prompt;  // the whole conversation so far
  // How much of it the next turn's prompt is sure to repeat. A recurrent model is snapshotted there, unless it is 0.
  uint32_t stable_length = 0;
  SamplingSettings sampling;
  std::span<const uint32_t> stop_tokens;
  uint32_t max_tokens = UINT32_MAX;

  // Either cancels the turn by returning false. The stop token is not passed on.
  std::function<bool(uint32_t tokens_read)> on_progress;
  std::function<bool(uint32_t token)> on_token;
  Draw draw = &Sampler::draw;
  ReplyRules rules;  // for reply_in_text
};

enum class Ending { StopToken, TokenLimit, ContextFull, Cancelled };

struct TurnReport {
  Ending ending = Ending::Cancelled;
  uint32_t reused_tokens = 0;  // of the prompt
  uint32_t read_tokens = 0;    // the rest of it, unless cancelled
  uint32_t reply_tokens = 0;
  uint32_t decode_steps = 0;   // tokens drawn after the first
  double prefill_seconds = 0;  // until the first token was drawn
  double decode_seconds = 0;
  DraftCounts drafts;
};

// One sequence that is kept between turns, so that each reads only what is new. It needs room for one snapshot if
// the model is recurrent and a turn gives a stable length.
class Conversation {
 public:
  explicit Conversation(Engine& engine, Speculation speculation = {})
      : engine_(engine), speculator_(engine, speculation), sequence_(engine.new_sequence()) {}

  TurnReport reply(const Turn& turn);

 private:
  void rewind(std::span<const uint32_t> prompt);
  std::optional<uint32_t> read_prompt(const Turn& turn, Sampler& sampler);
  Ending write_reply(const Turn& turn, Sampler& sampler, uint32_t token, TurnReport& report);

  Engine& engine_;
  Speculator speculator_;
  Sequence sequence_;
  std::optional<Snapshot> snapshot_;  // always a prefix of the sequence
};

}  // namespace ridge
