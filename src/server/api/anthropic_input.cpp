#include "server/api/anthropic_input.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "server/api/content.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

std::vector<Json> blocks_of(const Json& content) {
  return content.is_list() ? content.items() : std::vector(1, content);
}

bool is_reminder(std::string_view text) {
  return text.starts_with("<system-reminder>") &&
         text.substr(0, text.find_last_not_of('\n') + 1).ends_with("</system-reminder>");
}

// One that failed has no content.
bool is_summary(const Json& block) { return block["type"].str() == "compaction" && !block["content"].str().empty(); }

class InputReader {
 public:
  InputReader(Toolbox& toolbox, std::vector<ChatMessage>& messages) : toolbox_(toolbox), messages_(messages) {}

  void read_message(const Json& given, bool shows_text) {
    message_ = {read_role(given["role"])};
    is_split_ = results_load_tools_ = false;
    for (const Json& block : blocks_of(given.is_object() ? given["content"] : given)) {
      if (shows_text || !(block.is_text() || block["type"].str() == "text")) read_block(block);
    }
    // Claude Code adds notes to tool results. As a user's message they would make a template rewrite earlier turns.
    const bool is_note =
        is_reminder(message_.text) || (results_load_tools_ && message_.text.starts_with("Tool loaded."));
    if (is_split_ && message_.role == Role::User && is_note) message_.role = Role::System;
    if (!is_split_ || !message_.text.empty() || !message_.calls.empty()) end_message();
  }

 private:
  // The prefixes of `tool_use` and `tool_result` name tools that the provider ran, within the assistant's message.
  void read_block(const Json& block) {
    const std::string type = block["type"].str();
    if (type.ends_with("tool_result")) {
      if (!message_.calls.empty()) end_message();
      read_result(block);
    } else if (type.ends_with("tool_use") && message_.role == Role::Assistant) {
      message_.calls.push_back(read_call(block["id"], block["name"].str(), block["input"]));
    } else if (type == "tool_addition" || type == "tool_removal") {
      change_tools(block["tool"], type == "tool_addition");
    } else if (type == "tool_reference") {
      toolbox_.load(block["tool_name"].str(), message_);
    } else if (type == "compaction") {
      read_summary(block);
    } else if (type != "fallback") {
      add_content(block, message_);
    }
  }

  // Results come as blocks of a message, and become messages of their own before it.
  void read_result(const Json& block) {
    ChatMessage result{.role = Role::Tool, .call_id = block["tool_use_id"].str()};
    for (const Json& part : blocks_of(block["content"]["tool_references"].otherwise(block["content"]))) {
      if (part["type"].str() == "tool_reference") {
        toolbox_.load(part["tool_name"].str(), result);
        results_load_tools_ = true;
      } else {
        add_content(part, result);
      }
    }
    if (block["is_error"].is_true() || block["status"].str() == "failed") result.text.insert(0, "Error: ");
    if (block["status"].str() == "running") add_line(result.text, "[the tool is still running]");
    messages_.push_back(std::move(result));
    is_split_ = true;
  }

  void change_tools(const Json& tool, bool adds) {
    if (tool["type"].str().starts_with("mcp_")) {
      throw InputError("a tool of 'mcp_servers' is added or removed; connect in the client, and declare the tools");
    }
    if (!adds) return toolbox_.remove(tool["name"].str(), message_);
    if (tool["definition"].is_null()) return toolbox_.load(tool["name"].str(), message_);
    for (const Offer& offer : toolbox_.read({{"tools", Json::list({tool["definition"]})}}))
      toolbox_.load(offer, message_);
  }

  void read_summary(const Json& block) {
    if (!is_summary(block)) return;
    const Role role = message_.role;
    message_ = message_of(Role::User, block["content"]);
    for (const Json& change : block["tool_changes"].items()) {
      change_tools(change["tool"], change["type"].str() == "tool_addition");
    }
    end_message();
    message_.role = role;
    is_split_ = true;
  }

  void end_message() {
    ChatMessage message = std::exchange(message_, {message_.role});
    ChatMessage& last = messages_.back();
    if (message.role != Role::Assistant || last.role != Role::Assistant) return messages_.push_back(std::move(message));
    // The API reads neighbours of one role as one turn.
    add_line(last.text, message.text);
    add_attachments(message, last);
    add_line(last.thinking, message.thinking);
    last.calls.insert(last.calls.end(), message.calls.begin(), message.calls.end());
  }

  Toolbox& toolbox_;
  std::vector<ChatMessage>& messages_;
  ChatMessage message_;
  bool is_split_ = false;  // some of its blocks have become messages of their own, and nothing may be left
  bool results_load_tools_ = false;
};

}  // namespace

Json read_anthropic_input(const Json& body, Toolbox& toolbox, std::vector<ChatMessage>& messages) {
  const std::vector<Json> given = required_list(body, "messages");
  if (given.empty()) throw InputError("'messages' is empty; give at least one");
  size_t first = 0, last_user = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i]["role"].str() == "user") last_user = i;
    // A summary stands for all the messages before it.
    if (std::ranges::any_of(given[i]["content"].items(), is_summary)) first = i;
  }

  messages.push_back(message_of(Role::System, body["system"]));
  InputReader reader(toolbox, messages);
  Json effort;
  for (size_t i = first; i < given.size(); ++i) {
    reader.read_message(given[i], i >= last_user || given[i]["clear_at"].str() != "next_user_message");
    effort = given[i]["output_config"]["effort"].otherwise(effort);
  }
  return {{"effort", effort}};
}

}  // namespace ridge::server
