#pragma once

// What a chat template refuses or leaves out, found by rendering made-up conversations. Knowing it beforehand keeps the
// form of a conversation's prompt the same from turn to turn, which the cache depends on.

#include <functional>
#include <string>
#include <vector>

#include "runtime/request.h"
#include "text/chat_template.h"

namespace ridge {

// Where a template looks for a message's thought.
enum class ThoughtField {
  ReasoningContent,
  Thinking,
  ContentPart,  // {"type": "thinking"} in a list of parts
};

struct TemplateHabits {
  ThoughtField thought_field = ThoughtField::ReasoningContent;
  bool lists_tools = false;
  bool shows_results = false;
  bool takes_one_call = false;
  bool refuses_preamble = false;  // text between a thought and a call
  bool refuses_channel_tags = false;
  bool needs_text_defaults = false;
  bool needs_short_ids = false;
  bool needs_alternation = false;
  bool needs_results_answered = false;
  bool needs_answer_text = false;
  bool drops_system = false;
  bool drops_system_after_results = false;
  bool drops_turns = false;
  std::string turn_ending;  // what follows the assistant's text
  // Both are empty unless the template ends the assistant's turn and then lets it go on without opening another.
  std::string any_heading;  // how the heading of every turn starts
  std::string lost_heading;
};

// It does not throw.
TemplateHabits observe_habits(const ChatTemplate& chat_template);

std::vector<ChatMessage> fit_habits(std::vector<ChatMessage> repaired, const TemplateHabits& habits);

// What the template is given as a message's content.
using ContentOf = std::function<Json(const ChatMessage&)>;

// Throws InputError.
MarkedText render_history(const ChatTemplate& chat_template, const std::vector<ChatMessage>& history,
                          const Json& variables, const ContentOf& content_of = &ChatMessage::text,
                          ThoughtField thought_field = ThoughtField::ReasoningContent);

// The same for a history that `fit_habits` has made, with the template's faults put right in the result.
MarkedText render_fitted(const ChatTemplate& chat_template, const TemplateHabits& habits,
                         const std::vector<ChatMessage>& history, const Json& variables,
                         const ContentOf& content_of = &ChatMessage::text);

Json tool_variables(const std::vector<Function>& tools);

// What the template adds after a user's message for the assistant to speak. Throws InputError.
MarkedText turn_opening(const ChatTemplate& chat_template, const Json& variables);

}  // namespace ridge
