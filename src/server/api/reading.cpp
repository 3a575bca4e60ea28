#include "server/api/reading.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "base/printable.h"

namespace ridge::server {
namespace {

// Together they fit a batch's adjustments.
constexpr size_t kMostBiases = 1024;
constexpr int64_t kLongestPenaltyWindow = 2048;

constexpr size_t kMostStopStrings = 64;
constexpr size_t kLongestStopString = 1024;
constexpr size_t kMostTools = 2048;
constexpr size_t kLongestList = 1 << 15;

// Claude Code opens its system text with a line that changes on every request.
std::string without_billing_line(std::string text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  return text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
}

std::string read_part(const Json& part, Role role) {
  if (part.is_null()) return "";
  if (part.is_list()) return read_content(part, role);
  const std::string type = part["type"].str();
  const Json source = part["source"];
  for (const Json& text :
       {part, part["text"], part["refusal"], source["type"].str() == "text" ? source["data"] : Json()}) {
    if (text.is_text()) return role == Role::System ? without_billing_line(text.str()) : text.str();
  }
  if (type.ends_with("text") || type.ends_with("thinking")) return "";
  for (const std::string_view medium : {"image", "audio", "video", "file", "document"}) {
    if (type.find(medium) != std::string::npos || !part[medium].is_null() ||
        !part[std::string(medium) + "_url"].is_null()) {
      return format_text("[{} left out: this model reads only text]", medium);
    }
  }
  return part.dump();
}

Message read_chat_message(const Json& given) {
  Message message{read_role(given["role"])};
  message.text = read_content(given.is_object() ? given["content"] : given, message.role);
  for (size_t i = given["images"].items().size(); i > 0; --i)
    message.text += read_part({{"type", "image"}}, Role::User);
  message.call_id = given["tool_call_id"].str();
  if (message.role != Role::Assistant) return message;

  message.thinking = given["reasoning_content"].otherwise(given["reasoning"]).otherwise(given["thinking"]).str();
  std::vector<Json> calls = given["tool_calls"].items();
  if (given["function_call"].is_object()) calls.push_back(given["function_call"]);
  for (const Json& call : calls) {
    const Json function = call["function"].otherwise(call["custom"]).otherwise(call);
    message.calls.push_back(
        read_call(call["id"], function["name"].str(), function["arguments"].otherwise(function["input"])));
  }
  return message;
}

std::string chosen_name(const Json& choice) {
  return choice["function"].otherwise(choice["custom"]).otherwise(choice)["name"].str();
}

void read_biases(const Json& biases, Request& request) {
  if (biases.is_null()) return;
  if (!biases.is_object() || biases.members().size() > kMostBiases) {
    throw InputError("'logit_bias' is not an object of at most {} members; map token ids to numbers", kMostBiases);
  }
  for (const auto& [name, bias] : biases.members()) {
    uint32_t token = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), token);
    if (error != std::errc() || end != name.end() || !bias.is_number() || std::abs(bias.number()) > 100) {
      throw InputError("'logit_bias' cannot take '{}'; map token ids to numbers from -100 to 100", printable(name));
    }
    request.logit_bias[token] = static_cast<float>(bias.number());
  }
}

}  // namespace

std::vector<Json> required_list(const Json& body, std::string_view name) {
  if (!body[name].is_list()) throw InputError("'{}' is missing or is not a list; make it one", name);
  std::vector<Json> items = body[name].items();
  if (items.size() > kLongestList) throw InputError("'{}' has more than {} items; send fewer", name, kLongestList);
  return items;
}

Role read_role(const Json& role) {
  const std::string name = role.str();
  if (name == "system" || name == "developer") return Role::System;
  if (name == "assistant" || name == "model") return Role::Assistant;
  return name == "tool" || name == "function" || name == "ipython" ? Role::Tool : Role::User;
}

std::string read_content(const Json& content, Role role) {
  if (!content.is_list()) return read_part(content, role);
  std::string text;
  for (const Json& part : content.items()) text += read_part(part, role);
  return text;
}

Call read_call(const Json& id, std::string name, const Json& arguments) {
  Call call{id.str(), name.empty() ? "unnamed" : std::move(name), arguments};
  if (arguments.is_text()) call.arguments = Json::parse_object(arguments.str());
  if (call.arguments.is_object()) return call;
  // A model wrote them, and may have been cut short.
  const bool is_empty = arguments.is_null() || (arguments.is_text() && arguments.str().empty());
  call.arguments = is_empty ? Json::object() : Json{{"input", arguments}};
  return call;
}

std::vector<Message> read_chat_messages(const Json& body) {
  std::vector<Message> messages;
  for (const Json& message : required_list(body, "messages")) messages.push_back(read_chat_message(message));
  if (messages.empty()) throw InputError("'messages' is empty; give at least one");
  return messages;
}

void read_chat_tools(const Json& body, Request& request) {
  if (body["tools"].is_null()) return;
  for (const Json& tool : required_list(body, "tools")) {
    const std::string type = tool["type"].str();
    if (type.empty() || type == "function") {
      add_function(tool["function"].otherwise(tool), request);
    } else {
      request.skipped_tools.push_back(type);
    }
  }
}

void add_function(const Json& definition, Request& request) {
  Function function{definition["name"].str(), definition["description"].str(),
                    definition["parameters"].otherwise(definition["input_schema"]), definition["strict"].is_true()};
  if (function.name.empty()) throw InputError("a tool has no name; give each one");
  if (request.tools.size() == kMostTools) throw InputError("there are more than {} tools; declare fewer", kMostTools);
  if (!function.parameters.is_object()) function.parameters = {{"type", "object"}, {"properties", Json::object()}};
  if (std::ranges::count(request.tools, function.name, &Function::name) == 0) request.tools.push_back(function);
}

void read_tool_choice(const Json& choice, Request& request) {
  if (choice.is_null()) return;
  std::string mode = choice.is_text() ? choice.str() : choice["type"].str();
  if (mode == "allowed_tools") {
    const Json allowed = choice["allowed_tools"].otherwise(choice);
    std::set<std::string> names;
    for (const Json& tool : allowed["tools"].items()) names.insert(chosen_name(tool));
    std::erase_if(request.tools, [&](const Function& tool) { return !names.contains(tool.name); });
    mode = allowed["mode"].otherwise("auto").str();
  } else if (const std::string name = chosen_name(choice); !name.empty()) {
    request.required_tool = name;
    request.parallel_calls = false;
    mode = "required";
  } else if (std::ranges::count(request.skipped_tools, mode) > 0) {
    mode = "auto";
  }
  if (mode == "none") {
    request.tool_choice = ToolChoice::None;
  } else if (mode == "required" || mode == "any") {
    request.tool_choice = ToolChoice::Required;
  } else if (mode != "auto") {
    throw InputError("'tool_choice' is not understood; give auto, none, required or a function's name");
  }
}

Json read_format(const Json& format) {
  const std::string type = format["type"].str();
  if (format.is_null() || type == "text") return {};
  Json schema = format["json_schema"].otherwise(format)["schema"];
  if (type == "json_object") return schema.otherwise({{"type", "object"}});
  if (type == "json_schema" && (schema.is_object() || schema.is_flag())) return schema;
  throw InputError(
      "the reply's format is not understood; give the type text, json_object, or json_schema with a schema");
}

void read_effort(const Json& effort, Request& request) {
  const std::string name = effort.str();
  if (name == "none") request.thinking = false;
  const auto* known = std::ranges::find(kEffortNames, name);
  if (known != std::end(kEffortNames)) request.effort = static_cast<Effort>(known - std::begin(kEffortNames));
  if (request.effort && !request.thinking) request.thinking = true;
}

void read_stop(const Json& stop, Request& request) {
  if (stop.is_null()) return;
  for (const Json& text : stop.is_list() ? stop.items() : std::vector(1, stop)) {
    if (!text.is_text() || text.str().size() > kLongestStopString || request.stop.size() == kMostStopStrings) {
      throw InputError("the stop strings cannot be used; give at most {} strings of {} bytes", kMostStopStrings,
                       kLongestStopString);
    }
    if (!text.str().empty()) request.stop.push_back(text.str());
  }
}

uint32_t read_limit(const Json& object, std::string_view name, uint32_t fallback) {
  const int64_t limit = object.whole(name, -2).value_or(fallback);
  return limit < 0 ? UINT32_MAX : std::min<int64_t>(limit, UINT32_MAX);
}

void read_sampling(const Json& settings, Request& request) {
  SamplingDefaults& sampling = request.sampling;
  sampling.temperature = settings.real("temperature", 0, 100);
  if (const auto count = settings.whole("top_k", -1, INT32_MAX)) sampling.top_k = std::max<int64_t>(*count, 0);
  sampling.top_p = settings.real("top_p", 0, 1);
  sampling.min_p = settings.real("min_p", 0, 1);
  for (const std::string_view name : {"repetition_penalty", "repeat_penalty"}) {
    if (const auto penalty = settings.real(name, 0, 100)) sampling.repeat_penalty = *penalty < 0.01 ? 1 : *penalty;
  }
  sampling.presence_penalty = settings.real("presence_penalty", -100, 100);
  sampling.frequency_penalty = settings.real("frequency_penalty", -100, 100);
  if (const auto window = settings.whole("repeat_last_n", -1)) {
    request.penalty_window = *window < 0 ? kLongestPenaltyWindow : std::min(*window, kLongestPenaltyWindow);
  }
  if (const auto seed = settings.whole("seed"); seed && seed != -1) request.seed = *seed;
  read_biases(settings["logit_bias"], request);
}

void read_extensions(const Json& body, Request& request) {
  request.stream = body.flag("stream").value_or(request.stream);
  request.cache_salt = body.text("cache_salt").value_or("");
  request.ignores_stop_tokens = body.flag("ignore_eos").value_or(false);
  request.thinking_budget = read_limit(body, "thinking_budget_tokens", request.thinking_budget);

  const Json variables = body["chat_template_kwargs"];
  if (!variables.is_null() && !variables.is_object()) {
    throw InputError("'chat_template_kwargs' is not an object; make it one");
  }
  request.template_variables = variables;
  read_effort(variables["reasoning_effort"], request);
  if (variables["reasoning_effort"].str() == "none") request.effort = Effort::Minimal;
  const Json& source = variables["enable_thinking"].is_null() ? body : variables;
  if (const auto thinking = source.flag("enable_thinking")) request.thinking = thinking;
}

}  // namespace ridge::server
