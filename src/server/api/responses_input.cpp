#include "server/api/responses_input.h"

#include <algorithm>
#include <set>

#include "base/printable.h"
#include "runtime/prompt/history.h"
#include "server/api/content.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

// One short reference can stand for every tool.
constexpr size_t kMostToolChanges = 1 << 15;

std::string type_of(const Json& item) {
  const bool is_bare_reference = item["id"].is_text() && item["role"].is_null() && item["content"].is_null();
  return item["type"].otherwise(is_bare_reference ? "item_reference" : "message").str();
}

// What the provider's tool returned, which it keeps in the item of the call.
Json hosted_result(const Json& call) {
  if (call["type"].str() == "image_generation_call") return {{"type", "image"}, {"data", call["result"]}};
  return call["results"].otherwise(call["outputs"]).otherwise(call["output"]).otherwise(call["error"]);
}

Json arguments_of(const Json& call) {
  if (call["type"].str() == "custom_tool_call") return {{"input", call["input"].str()}};
  const Json others = call.without({"type", "id", "call_id", "name", "namespace", "status", "caller", "async",
                                    "execution", "fingerprint", "results", "outputs", "output", "result", "error"});
  return call["arguments"].otherwise(call["action"].is_object() ? call["action"] : call["operation"]).otherwise(others);
}

class InputReader {
 public:
  InputReader(Toolbox& toolbox, std::vector<ChatMessage>& messages) : toolbox_(toolbox), messages_(messages) {}

  void read_item(const Json& item) {
    const std::string type = type_of(item);
    if (type == "message") {
      read_message(item);
    } else if (type == "reasoning") {
      const std::string thinking = text_of(item["content"]);
      add_line(assistant_turn().thinking, thinking.empty() ? text_of(item["summary"]) : thinking);
    } else if (type.ends_with("_output")) {
      read_output(item);
    } else if (type.ends_with("_call") || type == "program") {
      read_call_item(item, type);
    } else if (type == "additional_tools") {
      load(item, messages_.emplace_back(Role::System));
    } else if (type == "configuration_update") {
      reasoning_ = reasoning_.with(item["reasoning"]);
      text_ = text_.with(item["text"]);
      change_tools(item["tools"], messages_.emplace_back(Role::System));
    } else if (type == "agent_message") {
      add_content(item["content"], messages_.emplace_back(Role::User, format_text("From {}:", item["author"].str())));
    } else if (type == "current_time_reminder") {
      messages_.push_back({Role::System, "The time is " + item["current_time"].str()});
    } else if (type == "item_reference") {
      throw InputError(
          "an 'item_reference' is not supported; nothing is stored, so set 'store' to false and send the item itself");
    } else {
      throw InputError("an input item of type '{}' is not supported; send its content as a message", printable(type));
    }
  }

  Json updates() const { return {{"reasoning", reasoning_}, {"text", text_}}; }

 private:
  // A turn of the assistant's comes as several items.
  ChatMessage& assistant_turn() {
    if (messages_.back().role != Role::Assistant) messages_.push_back({Role::Assistant});
    return messages_.back();
  }

  void read_message(const Json& item) {
    ChatMessage message = message_of(read_role(item["role"]), item.is_object() ? item["content"] : item);
    if (message.role != Role::Assistant) return messages_.push_back(std::move(message));
    add_paragraph(assistant_turn().text, message.text);
    add_attachments(message, assistant_turn());
  }

  void read_call_item(const Json& item, const std::string& type) {
    const std::string name = item["name"].otherwise(type.substr(0, type.rfind("_call"))).str();
    const Json id = item["call_id"].otherwise(item["id"]);
    const std::string group = item["namespace"].otherwise(item["server_label"]).str();
    assistant_turn().calls.push_back(read_call(id, flat_name(group, name), arguments_of(item)));
    if (const Json result = hosted_result(item); !result.is_null()) {
      messages_.emplace_back(message_of(Role::Tool, result)).call_id = id.str();
    }
  }

  void read_output(const Json& item) {
    ChatMessage& result = messages_.emplace_back(message_of(Role::Tool, item["output"].otherwise(item["result"])));
    result.call_id = item["call_id"].otherwise(item["id"]).str();
    if (item["name"].is_text()) result.tool = flat_name(item["namespace"].str(), item["name"].str());
    if (item["status"].str() == "failed") result.text.insert(0, "Error: ");
    if (type_of(item) != "tool_search_output") return;
    load(item, result);
    if (result.text.empty()) result.text = "No tools were found.";
  }

  void load(const Json& holder, ChatMessage& message) {
    for (const Offer& offer : toolbox_.read(holder)) toolbox_.load(offer, message);
  }

  std::vector<std::string> counted(std::vector<std::string> names) {
    tool_changes_ += names.size() + 1;
    if (tool_changes_ > kMostToolChanges) {
      throw InputError("the input adds or removes tools more than {} times; declare them once", kMostToolChanges);
    }
    return names;
  }

  void change_tools(const Json& change, ChatMessage& message) {
    const bool replaces = change["replace"].is_list();
    const std::vector<std::string> before = replaces ? counted(toolbox_.callable()) : std::vector<std::string>();
    std::set<std::string> added;
    for (const Json& entry : change[replaces ? "replace" : "add"].items()) {
      if (entry["definition"].is_object()) {
        for (const Offer& offer : toolbox_.read({{"tools", Json::list({entry["definition"]})}})) {
          toolbox_.load(offer, message);
          added.insert(offer.function.name);
        }
        continue;
      }
      for (const std::string& name : counted(toolbox_.named_by(entry["reference"]))) {
        toolbox_.load(name, message);
        added.insert(name);
      }
    }
    for (const std::string& name : before) {
      if (!added.contains(name)) toolbox_.remove(name, message);
    }
    for (const Json& reference : change["remove"].items()) {
      for (const std::string& name : counted(toolbox_.named_by(reference))) toolbox_.remove(name, message);
    }
  }

  Toolbox& toolbox_;
  std::vector<ChatMessage>& messages_;
  Json reasoning_;
  Json text_;
  size_t tool_changes_ = 0;
};

}  // namespace

Json read_responses_input(const Json& body, Toolbox& toolbox, std::vector<ChatMessage>& messages) {
  const std::vector<Json> items =
      body["input"].is_text() ? std::vector(1, body["input"]) : required_list(body, "input");
  messages.push_back(message_of(Role::System, body["instructions"]));
  InputReader reader(toolbox, messages);

  // Tools that come before anybody has spoken belong to the template's list. Codex sends all of its own so.
  std::vector<Offer> offers = toolbox.read(body);
  auto item = items.begin();
  for (; item != items.end(); ++item) {
    if (type_of(*item) == "additional_tools") {
      std::ranges::move(toolbox.read(*item), std::back_inserter(offers));
    } else if (type_of(*item) == "message" && read_role((*item)["role"]) == Role::System) {
      reader.read_item(*item);
    } else {
      break;
    }
  }
  toolbox.declare(offers, std::ranges::any_of(
                              offers, [](const Offer& offer) { return offer.origin.kind == Origin::Kind::Search; }));
  for (; item != items.end(); ++item) reader.read_item(*item);
  return reader.updates();
}

}  // namespace ridge::server
