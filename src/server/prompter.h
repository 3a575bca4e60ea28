#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "engine/job.h"
#include "server/request.h"
#include "server/template_habits.h"
#include "text/chat_template.h"
#include "text/tokenizer.h"

namespace ridge::server {

struct Prepared {
  Prompt prompt;
  ReplyRules rules;
  bool thinks = false;                    // a thought is expected, which chooses the sampling defaults
  uint32_t thinking_budget = UINT32_MAX;  // 0 if thinking is off, so that a thought begun anyway ends at once
};

// Turns requests into prompts for one model. Any number of threads may use one at once.
class Prompter {
 public:
  // `thinking` is for requests that do not say; without it the template decides.
  Prompter(Tokenizer tokenizer, std::optional<ChatTemplate> chat_template, std::optional<bool> thinking);

  bool thinks() const { return format_.thinks; }

  // Throws InputError.
  Prepared prepare(const Request& request) const;

 private:
  // Each form is tried if the template throws on the one before.
  enum class Form { AsGiven, ToolsAsText, StrictTurns };
  struct Rendered {
    MarkedText text;
    size_t stable_bytes = 0;
    CallFormat calls = CallFormat::Hermes;
  };

  void map_efforts();
  Json variables(const Request& request, std::optional<bool> thinking) const;
  std::vector<Message> fitted(Form form, std::vector<Message> history, const Request& request) const;
  void reopen_turn(MarkedText& text, const Json& variables) const;
  Rendered render_in(Form form, std::vector<Message> history, const Request& request, Json variables) const;
  Rendered render_somehow(const std::vector<Message>& history, const Request& request, const Json& variables) const;
  std::vector<Message> history_of(const Request& request) const;
  void begin_reply(const Message& begun, bool may_think, MarkedText& text, ReplyRules& rules) const;
  Prepared prepare_chat(const Request& request) const;
  std::vector<uint32_t> boundaries(std::span<const uint32_t> tokens) const;

  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  std::optional<bool> thinking_;
  ReplyFormat format_;
  TemplateHabits habits_;
  std::array<Json, std::size(kEffortNames)> efforts_;  // the nearest that the template takes, if any
};

}  // namespace ridge::server
