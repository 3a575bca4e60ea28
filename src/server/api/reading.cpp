#include "server/api/reading.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/letter_case.h"
#include "base/printable.h"
#include "server/api/content.h"

namespace ridge::server {
namespace {

constexpr size_t kMostBiases = 1024;
constexpr size_t kLongestList = 1 << 15;

ChatMessage read_chat_message(const Json& given) {
  ChatMessage message = message_of(read_role(given["role"]), given.is_object() ? given["content"] : given);
  add_content(given["refusal"], message);
  if (given["audio"].is_object()) add_content({{"type", "audio"}}, message);
  for (const Json& image : given["images"].items()) {
    add_content({{"type", "image"}, {"data", image}}, message);
    message.attachments.back().leads = true;
  }
  if (message.role == Role::Tool) {
    message.call_id = given["tool_call_id"].str();
    message.tool = given["tool_name"].otherwise(given["name"]).str();
  }
  if (message.role != Role::Assistant) return message;

  const std::string thinking =
      given["reasoning_content"].otherwise(given["reasoning"]).otherwise(given["thinking"]).str();
  if (!thinking.empty()) message.thinking = thinking;
  std::vector<Json> calls = given["tool_calls"].items();
  if (given["function_call"].is_object() && calls.empty()) calls.push_back(given["function_call"]);
  for (const Json& call : calls) {
    const Json function = call["function"].otherwise(call["custom"]).otherwise(call);
    const Json arguments = call["custom"].is_object() ? Json{{"input", function["input"].str()}}
                                                      : function["arguments"].otherwise(function["input"]);
    message.calls.push_back(read_call(call["id"], function["name"].str(), arguments));
  }
  return message;
}

// Templates show no names, so a participant's goes before the text. The first assistant to have one is taken for the
// model itself, which would imitate a label on its own replies.
void label_speaker(const Json& given, std::string& own_name, ChatMessage& message) {
  const std::string name = given["name"].str();
  if (name.empty() || name == given["role"].str() || message.role == Role::Tool || message.text.empty()) return;
  if (message.role == Role::Assistant && own_name.empty()) own_name = name;
  if (message.role != Role::Assistant || name != own_name) message.text.insert(0, name + ": ");
}

void add_instruction(std::string text, Request& request) {
  std::vector<ChatMessage>& messages = request.messages;
  const auto first = std::ranges::find_if(messages, [](const ChatMessage& one) { return one.role != Role::System; });
  messages.insert(first, {.role = Role::System, .text = std::move(text), .is_hint = true});
}

std::optional<Effort> effort_named(std::string_view name) {
  if (name == "ultra") return Effort::Max;
  const auto* known = std::ranges::find(kEffortNames, name);
  if (known == std::end(kEffortNames)) return std::nullopt;
  return static_cast<Effort>(known - std::begin(kEffortNames));
}

// llama.cpp's list chooses the samplers and their order. Ours are fixed, and those that we lack must be off anyway.
void check_samplers(const Json& samplers) {
  if (samplers.is_null()) return;
  const std::vector<std::string> ours{"penalties", "temperature", "top_k", "top_p", "min_p"};
  std::vector<std::string> given;
  for (const Json& name : samplers.items()) {
    if (std::ranges::count(ours, name.str()) > 0) given.push_back(name.str());
  }
  // Its own default has the temperature last, and its clients send that whether or not the user has chosen it.
  const std::vector<std::string> usual{"penalties", "top_k", "top_p", "min_p", "temperature"};
  if (given == ours || given == usual) return;
  throw InputError(
      "'samplers' is not supported; leave it out, since the order is penalties, temperature, top_k, top_p, min_p");
}

// llama.cpp's and vLLM's fields, which hold a bare schema.
void read_bare_schema(const Json& body, std::string_view name, Request& request) {
  const Json schema = body[name];
  if (schema.is_null()) return;
  if (!schema.is_object()) throw InputError("'{}' is not an object; give a JSON Schema", name);
  const std::string earlier = request.schema.dump();
  if (!request.schema.is_null() && earlier != schema.dump() && earlier != R"({"type":"object"})") {
    throw InputError("'{}' differs from the request's other schema; give only one", name);
  }
  request.schema = schema;
}

void read_template_variables(const Json& body, Request& request) {
  const Json variables = body["chat_template_kwargs"];
  if (!variables.is_null() && !variables.is_object()) {
    throw InputError("'chat_template_kwargs' is not an object; make it one");
  }
  request.template_variables = request.template_variables.with(variables);
  // An effort with a name of the template's own reaches it as it is.
  const std::string effort = variables["reasoning_effort"].str();
  if (effort == "none" || effort_named(effort)) read_effort(variables, "reasoning_effort", request);
  if (effort == "none") request.effort = Effort::Minimal;
  const Json& source = variables["enable_thinking"].is_null() ? body : variables;
  if (const auto thinking = source.flag("enable_thinking")) request.thinking = thinking;
}

void read_biases(const Json& biases, Request& request) {
  if (biases.is_null() || (biases.is_list() && biases.items().empty())) return;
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

Call read_call(const Json& id, std::string name, const Json& arguments) {
  Call call{id.str(), name.empty() ? "unnamed" : std::move(name), arguments};
  if (arguments.is_text()) call.arguments = Json::parse_object(arguments.str());
  if (call.arguments.is_object()) return call;
  // A model wrote them, and may have been cut short.
  const bool is_empty = arguments.is_null() || (arguments.is_text() && arguments.str().empty());
  call.arguments = is_empty ? Json::object() : Json{{"input", arguments}};
  return call;
}

std::vector<ChatMessage> read_chat_messages(const Json& body) {
  std::vector<ChatMessage> messages;
  std::string own_name;
  for (const Json& given : required_list(body, "messages")) {
    label_speaker(given, own_name, messages.emplace_back(read_chat_message(given)));
  }
  if (messages.empty()) throw InputError("'messages' is empty; give at least one");
  return messages;
}

void read_raw_prompt(Json prompt, Request& request) {
  if (const std::vector<Json> items = prompt.items(); items.size() == 1 && !items[0].is_number()) prompt = items[0];
  if (prompt.is_text()) {
    request.raw_text = prompt.str();
    return;
  }
  request.raw_tokens.emplace();
  for (const Json& item : prompt.is_list() ? prompt.items() : std::vector(1, prompt)) {
    const double id = item.number();
    if (!item.is_number() || id < 0 || id > INT32_MAX || id != std::floor(id)) {
      throw InputError("'prompt' is not a string or a list of token ids; send one prompt in each request");
    }
    request.raw_tokens->push_back(static_cast<uint32_t>(id));
  }
}

void read_format(const Json& format, Request& request) {
  if (format.is_null()) return;
  const std::string type = format["type"].str();
  const Json shape = format["json_schema"].otherwise(format), schema = shape["schema"];
  if (type != "text" && type != "json_object" && (type != "json_schema" || !(schema.is_object() || schema.is_flag()))) {
    throw InputError(
        "the reply's format is not understood; give the type text, json_object, or json_schema with a schema");
  }
  request.schema = type == "text" ? Json() : schema.otherwise({{"type", "object"}});
  request.strict_schema = shape["strict"].is_true();
  if (const std::string description = shape["description"].str(); !description.empty()) {
    add_instruction("The format of your answer: " + description, request);
  }
}

void read_verbosity(const Json& verbosity, Request& request) {
  const std::string name = verbosity.otherwise("medium").str();
  if (name == "medium") return;
  if (name != "low" && name != "high") throw InputError("'verbosity' is not understood; give low, medium or high");
  add_instruction(name == "low" ? "Keep your answers concise." : "Give detailed answers.", request);
}

void read_effort(const Json& holder, std::string_view name, Request& request) {
  const std::string word = lower_case(holder.text(name).value_or(""));
  if (word.empty() || word == "auto" || word == "default") return;
  // LM Studio's clients have on and off, and LiteLLM's have disable.
  if (word == "none" || word == "off" || word == "disable" || word == "on") {
    request.thinking = word == "on";
    return;
  }
  request.effort = effort_named(word);
  if (!request.effort) {
    throw InputError("'{}' cannot be '{}'; give none, minimal, low, medium, high, xhigh or max", name, printable(word));
  }
  if (!request.thinking) request.thinking = true;
}

void read_thinking(const Json& thinking, Request& request) {
  if (thinking.is_null()) return;
  const std::string type = thinking["type"].str();
  if (thinking.is_flag()) {
    request.thinking = thinking.is_true();
  } else if (type == "between_tools") {
    const auto speaks = [](const ChatMessage& message) { return message.role != Role::System; };
    const auto last = std::find_if(request.messages.rbegin(), request.messages.rend(), speaks);
    request.thinking = last != request.messages.rend() && last->role == Role::Tool;
  } else if (type == "enabled" || type == "adaptive" || type == "disabled") {
    request.thinking = type != "disabled";
  } else if (type.empty() && !thinking["budget_tokens"].is_null()) {
    request.thinking = true;
  } else if (type != "auto" && !(thinking.is_object() && thinking.members().empty())) {
    throw InputError("'thinking' is not understood; give the type enabled, adaptive, between_tools or disabled");
  }
  request.thinking_budget = read_limit(thinking, "budget_tokens", request.thinking_budget);
}

void keep_thoughts(bool kept, Request& request) {
  request.template_variables = request.template_variables.with({{"preserve_thinking", kept}});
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

void read_logprobs(const Json& body, Request& request) {
  const int64_t others = body.whole("top_logprobs", 0, kMostAlternatives).value_or(0);
  if (body.flag("logprobs").value_or(others > 0)) request.alternatives = others;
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
  if (!settings["repeat_last_n"].is_null()) request.penalty_window = read_limit(settings, "repeat_last_n");
  if (const auto seed = settings.whole("seed"); seed && seed != -1) request.seed = *seed;
  read_biases(settings["logit_bias"], request);
  check_samplers(settings["samplers"]);
  if (settings["penalize_newline"].is_false() && sampling.repeat_penalty.value_or(1) != 1) {
    throw InputError("'penalize_newline' cannot be false; leave it out, since the penalties treat all tokens alike");
  }
}

void read_extensions(const Json& body, Request& request) {
  request.stream = body.flag("stream").value_or(request.stream);
  request.cache_salt = body.text("cache_salt").value_or(request.cache_salt);
  request.ignores_stop_tokens = body.flag("ignore_eos").value_or(false);
  read_stop(body["stop"], request);
  request.max_tokens =
      std::min({request.max_tokens, read_limit(body, "n_predict"), read_limit(body, "max_new_tokens")});

  read_format(body["response_format"], request);
  read_bare_schema(body, "json_schema", request);
  read_bare_schema(body, "guided_json", request);

  request.thinking_budget =
      read_limit(body, "thinking_budget_tokens", read_limit(body, "reasoning_budget_tokens", request.thinking_budget));
  if (const std::string place = body.text("reasoning_format").value_or("auto");
      place != "auto" && place != "deepseek" && place != "parsed") {
    throw InputError(
        "'reasoning_format' cannot be '{}'; leave it out, since thoughts always come apart from the answer",
        printable(place));
  }
  read_template_variables(body, request);
}

}  // namespace ridge::server
