// The Responses API. Nothing is stored, so each request brings its whole input.

#include <algorithm>

#include "server/api/apis.h"
#include "server/api/fields.h"
#include "server/api/reading.h"
#include "server/api/responses_input.h"

namespace ridge::server {
namespace {

using Kind = Origin::Kind;

Json describe_usage(const Outcome& outcome) {
  return {{"input_tokens", outcome.prompt_tokens},
          {"input_tokens_details",
           {{"cached_tokens", outcome.report.cached_tokens},
            {"cache_write_tokens", 0},
            {"cache_miss", describe_miss(outcome)}}},
          {"output_tokens", outcome.reply_tokens},
          {"output_tokens_details", {{"reasoning_tokens", outcome.thinking_tokens}}},
          {"total_tokens", outcome.prompt_tokens + outcome.reply_tokens}};
}

class ResponsesResponder final : public Responder {
 public:
  ResponsesResponder(const Json& body, const ModelCard& model, Origins origins)
      : origins_(std::move(origins)),
        response_{{"id", "resp_" + random_id()},
                  {"object", "response"},
                  {"created_at", unix_time()},
                  {"status", "in_progress"},
                  {"model", model.name},
                  {"output", Json::list()},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"usage", nullptr},
                  {"store", false},
                  {"parallel_tool_calls", !body["parallel_tool_calls"].is_false()},
                  {"tool_choice", body["tool_choice"].otherwise("auto")},
                  {"tools", body["tools"].otherwise(Json::list())}} {
    for (const std::string_view name :
         {"instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p"}) {
      response_ = response_.with({{name, body[name].otherwise(nullptr)}});
    }
  }

 private:
  static std::string item_id(const Block& block) {
    return (block.is_call() ? "fc_" : block.kind == Block::Kind::Text ? "msg_" : "rs_") + block.id;
  }

  Json describe_part(const Block& block) const {
    if (block.kind == Block::Kind::Thinking) return {{"type", "reasoning_text"}, {"text", block.text}};
    return {{"type", "output_text"},
            {"text", block.text},
            {"annotations", Json::list()},
            {"logprobs", block.text.empty() ? Json::list() : describe_chances(chances_)}};
  }

  Json describe_item(const Block& block, bool is_open) const {
    const Json item{{"id", item_id(block)},
                    {"status", is_open          ? "in_progress"
                               : block.complete ? "completed"
                                                : "incomplete"}};
    if (!block.is_call()) {
      const Json content = is_open ? Json::list() : Json::list({describe_part(block)});
      return item.with(block.kind == Block::Kind::Text
                           ? Json{{"type", "message"}, {"role", "assistant"}, {"content", content}}
                           : Json{{"type", "reasoning"}, {"summary", Json::list()}, {"content", content}});
    }
    const Origin origin = origin_of(block.name, origins_);
    if (origin.kind == Kind::Search) {
      return item.with({{"type", "tool_search_call"},
                        {"call_id", "call_" + block.id},
                        {"execution", "client"},
                        {"arguments", Json::parse_object(block.text).otherwise(Json::object())}});
    }
    const bool free_form = origin.kind == Kind::FreeForm;
    return item.with({{"type", free_form ? "custom_tool_call" : "function_call"},
                      {"call_id", "call_" + block.id},
                      {"name", origin.name},
                      {"namespace", origin.group.empty() ? Json() : origin.group},
                      {free_form ? "input" : "arguments", free_form ? free_text(block.text) : block.text}});
  }

  Json gather_chances() {
    const std::vector<TokenChances> more = take_chances();
    chances_.insert(chances_.end(), more.begin(), more.end());
    return describe_chances(more);
  }

  void send(std::string_view type, const Json& data) {
    send_event(format_text("response.{}", type), data.with({{"sequence_number", events_++}}));
  }

  void send_item(std::string_view type, const Block& block, bool is_open) {
    send(type, {{"output_index", blocks().size() - 1}, {"item", describe_item(block, is_open)}});
  }

  void send_about(const Block& block, std::string_view type, const Json& data) {
    send(type, data.with({{"item_id", item_id(block)},
                          {"output_index", blocks().size() - 1},
                          {"content_index", block.is_call() ? Json() : 0}}));
  }

  void on_begin(uint32_t /*prompt_tokens*/) override {
    send("created", {{"response", response_}});
    on_silence();
  }

  void on_open(const Block& block) override {
    send_item("output_item.added", block, true);
    if (!block.is_call()) send_about(block, "content_part.added", {{"part", describe_part(block)}});
  }

  void on_piece(const Block& block, std::string_view piece) override {
    if (block.kind == Block::Kind::Text) {
      send_about(block, "output_text.delta", {{"delta", piece}, {"logprobs", gather_chances()}});
    } else if (origin_of(block.name, origins_).kind == Kind::Function) {
      send_about(block, block.is_call() ? "function_call_arguments.delta" : "reasoning_text.delta", {{"delta", piece}});
    }
  }

  // Agents run a call when its item is done, so one that was cut short is left open.
  void on_close(const Block& block) override {
    if (!block.complete) return;
    if (const Origin origin = origin_of(block.name, origins_); origin.kind == Kind::FreeForm) {
      send_about(block, "custom_tool_call_input.delta", {{"delta", free_text(block.text)}});
      send_about(block, "custom_tool_call_input.done", {{"input", free_text(block.text)}});
    } else if (block.is_call() && origin.kind == Kind::Function) {
      send_about(block, "function_call_arguments.done", {{"name", origin.name}, {"arguments", block.text}});
    } else if (!block.is_call()) {
      const Json part = describe_part(block);
      send_about(block, part["type"].str() + ".done", {{"text", block.text}, {"logprobs", part["logprobs"]}});
      send_about(block, "content_part.done", {{"part", part}});
    }
    send_item("output_item.done", block, false);
  }

  void on_silence() override { send("in_progress", {{"response", response_}}); }

  void on_end(const Outcome& outcome) override {
    send(outcome.is_cut() ? "incomplete" : "completed", {{"response", describe(outcome)}});
  }

  void on_failure(const Refusal& refusal) override {
    const Json error{{"code", "server_error"}, {"message", refusal.message}};
    send("failed", {{"response", response_.with({{"status", "failed"}, {"error", error}})}});
  }

  Json describe(const Outcome& outcome) override {
    gather_chances();
    std::vector<Json> items;
    for (const Block& block : blocks()) items.push_back(describe_item(block, false));
    return response_.with({{"status", outcome.is_cut() ? "incomplete" : "completed"},
                           {"incomplete_details", outcome.is_cut() ? Json{{"reason", "max_output_tokens"}} : Json()},
                           {"output", items},
                           {"usage", describe_usage(outcome)}});
  }

  Origins origins_;
  Json response_;
  std::vector<TokenChances> chances_;
  uint32_t events_ = 0;
};

void screen_response(const Json& body, Request& request) {
  // As an object it names a stored prompt. As a string it is another API's field.
  if (body["prompt"].is_object()) refuse_field(body, "prompt", "nothing is stored, so send the whole input");
  screen_fields(body,
                {"input instructions tools tool_choice parallel_tool_calls text reasoning max_output_tokens max_tokens",
                 "include top_logprobs",
                 "previous_response_id conversation background context_management moderation personality",  // refused
                 // A prompt that is too long is refused, and no tool runs here.
                 "truncation max_tool_calls access_programs background_options storage_routing image", kSamplingFields,
                 kExtensionFields},
                request);
  for (const char* name : {"previous_response_id", "conversation"}) {
    refuse_field(body, name, "nothing is stored, so send the whole input");
  }
  refuse_field(body, "background", "nothing is stored, so wait for the response or stream it");
  refuse_field(body, "context_management", "shorten the input in the client");
  refuse_field(body, "moderation", "leave it out");
  refuse_field(body, "personality", "describe it in 'instructions'");
}

void read_reasoning(const Json& reasoning, Request& request) {
  screen_fields(reasoning, {"effort context mode experimental", "summary generate_summary"}, request);
  if (reasoning["mode"].str() != "standard") refuse_field(reasoning, "mode", "choose an 'effort'");
  refuse_field(reasoning["experimental"], "persistent", "choose an 'effort'");
  read_effort(reasoning, "effort", request);
  const std::string context = reasoning.text("context").value_or("auto");
  if (context != "auto") keep_thoughts(context == "all_turns", request);
}

}  // namespace

Exchange read_openai_response(const Json& body, const ModelCard& model) {
  Request request{.parallel_calls = body.flag("parallel_tool_calls").value_or(true)};
  screen_response(body, request);
  Toolbox toolbox(request);
  const Json updates = read_responses_input(body, toolbox, request.messages);
  Origins origins = toolbox.choose(body["tool_choice"]);

  const Json text = body["text"].with(updates["text"]);
  screen_fields(text, {"format verbosity"}, request);
  read_verbosity(text["verbosity"], request);
  read_format(text["format"], request);
  read_reasoning(body["reasoning"].with(updates["reasoning"]), request);
  read_sampling(body, request);
  request.max_tokens = read_limit(body, "max_output_tokens", read_limit(body, "max_tokens"));
  if (body["prompt_cache_options"]["prewarm"].is_true()) request.max_tokens = 0;
  const bool includes_logprobs =
      std::ranges::count(body["include"].items(), "message.output_text.logprobs", &Json::str) > 0;
  read_logprobs({{"logprobs", includes_logprobs ? true : Json()}, {"top_logprobs", body["top_logprobs"]}}, request);
  read_extensions(body, request);
  return exchange_of(std::move(request), model, std::make_unique<ResponsesResponder>(body, model, std::move(origins)));
}

}  // namespace ridge::server
