#pragma once

// Turns a chat request into the text of its prompt, whatever the template's habits.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/prompt/image_writer.h"
#include "runtime/prompt/template_habits.h"
#include "runtime/request.h"
#include "text/chat_template.h"

namespace ridge {

// The prompt's text, and how the reply will start.
struct RenderedChat {
  MarkedText text;
  std::vector<WrittenImage> images;
  size_t stable_bytes = 0;  // of the text: as Prompt::stable_length
  CallFormat calls = CallFormat::Hermes;
  ThoughtStart thought = ThoughtStart::Never;
  ThoughtTags thought_tags = kThinkTags;
  const MessageSyntax* messages = nullptr;
  bool thinks = false;           // a thought is expected
  bool forbids_thought = false;  // one that the model opens all the same is to be closed at once
};

// Any number of threads may use one at once.
class ChatRenderer {
 public:
  // `thinking` is for requests that do not say; without it the template decides.
  ChatRenderer(ChatTemplate chat_template, std::optional<bool> thinking);

  bool thinks() const { return format_.thinks; }
  bool reads_clock() const { return template_.reads_clock(); }

  // As Prompter::see_with. Without a geometry, a request may have no images.
  void see_with(const std::optional<ImageGeometry>& geometry, const Tokenizer& tokenizer);
  const std::optional<ImageWriter>& image_writer() const { return image_writer_; }

  // Both throw InputError: the first if the template can render no chat, and the second if it cannot render this one.
  void require_usable() const { template_.require_messages_shown(); }
  RenderedChat render(const Request& request) const;

 private:
  // Each form is tried if the template throws on the one before.
  enum class Form { AsGiven, ToolsAsText, StrictTurns };

  void map_efforts();
  Json variables(const Request& request, std::optional<bool> thinking) const;
  std::vector<ChatMessage> fitted(Form form, std::vector<ChatMessage> history, const Request& request) const;
  void reopen_turn(MarkedText& text, const Json& variables) const;
  TextWithImages render_turns(const std::vector<ChatMessage>& history, const Request& request,
                              const Json& variables) const;
  RenderedChat render_in(Form form, std::vector<ChatMessage> history, const Request& request, Json variables) const;
  RenderedChat render_somehow(const std::vector<ChatMessage>& history, const Request& request,
                              const Json& variables) const;
  std::vector<ChatMessage> history_of(const Request& request) const;
  void begin_reply(const ChatMessage& begun, bool may_think, bool may_call, RenderedChat& chat) const;

  ChatTemplate template_;
  std::optional<bool> thinking_;
  ReplyFormat format_;
  TemplateHabits habits_;
  std::optional<ImageWriter> image_writer_;
  std::array<Json, std::size(kEffortNames)> efforts_;  // the nearest that the template takes, if any
};

}  // namespace ridge
