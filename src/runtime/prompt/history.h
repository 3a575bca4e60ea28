#pragma once

// A client sends its history again on every turn, so a history that is refused once ends the conversation. These make
// any history fit a template, and leave the start of one as it was when more is added.

#include <vector>

#include "runtime/request.h"
#include "text/marked_text.h"

namespace ridge {

// The result has at most one system message, which leads; then a user's; and after each message with calls one result
// for each, in their order, unless that message is the last.
std::vector<ChatMessage> repair_history(std::vector<ChatMessage> messages);

// For templates that take one call in a message: each call is followed by its result.
std::vector<ChatMessage> with_one_call_a_turn(std::vector<ChatMessage> repaired);

// Llama's calls are plain text, so parallel ones can stay in the one message that the model wrote.
std::vector<ChatMessage> with_llama_calls_joined(std::vector<ChatMessage> repaired);

// For templates that take no two messages of the user's or the assistant's in a row.
std::vector<ChatMessage> with_neighbours_merged(std::vector<ChatMessage> repaired);

// For templates that want the assistant to answer results before the user speaks, or take no empty answer.
std::vector<ChatMessage> with_results_answered(std::vector<ChatMessage> repaired);
std::vector<ChatMessage> with_answers_filled(std::vector<ChatMessage> repaired);

// For templates that take a thought or text before a call, but not both: the text becomes the thought's last paragraph.
std::vector<ChatMessage> with_preambles_as_thoughts(std::vector<ChatMessage> repaired);

// For templates that refuse an assistant's message which quotes a channel's tag. The second function undoes the first
// in what the template has printed.
std::vector<ChatMessage> with_channel_tags_hidden(std::vector<ChatMessage> repaired);
MarkedText with_channel_tags_shown(const MarkedText& rendered);

// For templates that take only ids of nine letters and digits.
std::vector<ChatMessage> with_short_ids(std::vector<ChatMessage> repaired);

// For templates that would leave the system message out: it opens the user's first message, or the last.
std::vector<ChatMessage> with_system_as_user(std::vector<ChatMessage> repaired, bool in_last);

// For templates that show calls, but no list of tools.
std::vector<ChatMessage> with_tools_declared(std::vector<ChatMessage> repaired, const std::vector<Function>& tools,
                                             CallFormat calls);

// For templates that know nothing of tools: declares them, and writes calls and results, in the messages' text.
std::vector<ChatMessage> with_tools_as_text(std::vector<ChatMessage> repaired, const std::vector<Function>& tools);

// For templates that take only a user and an assistant, in strict turns. There must be no calls or results.
std::vector<ChatMessage> in_strict_turns(std::vector<ChatMessage> repaired);

// For templates that join a choice's default to a string, whatever its type.
std::vector<Function> with_defaults_as_text(std::vector<Function> tools);

Json describe_tool(const Function& tool);

// Nothing for the forms that are made of control tokens, which no message can hold.
std::string how_to_call(CallFormat calls);

void add_paragraph(std::string& text, std::string_view more);

}  // namespace ridge
