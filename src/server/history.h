#pragma once

// A client sends its history again on every turn, so a history that is refused once ends the conversation. These make
// any history fit a template, and leave the start of one as it was when more is added.

#include <vector>

#include "server/request.h"

namespace ridge::server {

// The result has at most one system message, which leads; then a user's; and after each message with calls one result
// for each, in their order, unless that message is the last.
std::vector<Message> repair_history(std::vector<Message> messages);

// For templates that take one call in a message: each call is followed by its result.
std::vector<Message> with_one_call_a_turn(std::vector<Message> repaired);

// Llama's calls are plain text, so parallel ones can stay in the one message that the model wrote.
std::vector<Message> with_llama_calls_joined(std::vector<Message> repaired);

// For templates that take no two messages of the user's or the assistant's in a row.
std::vector<Message> with_neighbours_merged(std::vector<Message> repaired);

// For templates that want the assistant to answer results before the user speaks, or take no empty answer.
std::vector<Message> with_results_answered(std::vector<Message> repaired);
std::vector<Message> with_answers_filled(std::vector<Message> repaired);

// For templates that take only ids of nine letters and digits.
std::vector<Message> with_short_ids(std::vector<Message> repaired);

// For templates that would leave the system message out: it opens the user's first message, or the last.
std::vector<Message> with_system_as_user(std::vector<Message> repaired, bool in_last);

// For templates that show calls, but no list of tools.
std::vector<Message> with_tools_declared(std::vector<Message> repaired, const std::vector<Function>& tools,
                                         CallFormat calls);

// For templates that know nothing of tools: declares them, and writes calls and results, in the messages' text.
std::vector<Message> with_tools_as_text(std::vector<Message> repaired, const std::vector<Function>& tools);

// For templates that take only a user and an assistant, in strict turns. There must be no calls or results.
std::vector<Message> in_strict_turns(std::vector<Message> repaired);

Json describe_tool(const Function& tool);

// Nothing for the forms that are made of control tokens, which no message can hold.
std::string how_to_call(CallFormat calls);

void add_paragraph(std::string& text, std::string_view more);

}  // namespace ridge::server
