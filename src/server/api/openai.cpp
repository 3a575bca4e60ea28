// Chat completions, completions and the list of models.

#include "base/utf8.h"
#include "server/api/apis.h"
#include "server/api/fields.h"
#include "server/api/reading.h"
#include "server/api/toolbox.h"

namespace ridge::server {
namespace {

Json describe_usage(const Outcome& outcome) {
  return {{"prompt_tokens", outcome.prompt_tokens},
          {"completion_tokens", outcome.reply_tokens},
          {"total_tokens", outcome.prompt_tokens + outcome.reply_tokens},
          {"prompt_tokens_details",
           {{"cached_tokens", outcome.report.cached_tokens}, {"cache_miss", describe_miss(outcome)}}},
          {"completion_tokens_details", {{"reasoning_tokens", outcome.thinking_tokens}}}};
}

Json describe_function(const Block& block) { return {{"name", block.name}, {"arguments", block.text}}; }

// What both kinds of completion share: one choice in an envelope, and the end of a stream.
class ChoiceResponder : public Responder {
 protected:
  ChoiceResponder(const Json& body, const ModelCard& model, std::string_view id_prefix, std::string_view chunk_kind)
      : heading_{{"id", std::string(id_prefix) + random_id()},
                 {"object", chunk_kind},
                 {"created", unix_time()},
                 {"model", model.name}},
        streams_usage_(body["stream_options"]["include_usage"].is_true()) {}

  // The members of a choice that has nothing to add.
  virtual Json nothing() const = 0;
  virtual Json take_logprobs() = 0;
  virtual std::string_view reason_for_calls() const { return "tool_calls"; }

  Json finish_reason(const Outcome& outcome) const {
    return outcome.is_cut() ? "length" : outcome.reason == Outcome::Reason::Calls ? reason_for_calls() : "stop";
  }

  Json envelope(const Json& choice, const Json& reason = nullptr) {
    const Json ending{{"logprobs", take_logprobs()}, {"finish_reason", reason}};
    return heading_.with({{"choices", Json::list({Json{{"index", 0}}.with(choice).with(ending)})}});
  }

  void on_silence() override { send_data(envelope(nothing())); }

  void on_end(const Outcome& outcome) override {
    send_data(envelope(nothing(), finish_reason(outcome)));
    if (streams_usage_) send_data(heading_.with({{"choices", Json::list()}, {"usage", describe_usage(outcome)}}));
    send_text("data: [DONE]\n\n");
  }

  void on_failure(const Refusal& refusal) override { send_data(openai_refusal(refusal)); }

 private:
  Json heading_;
  bool streams_usage_;
};

class ChatResponder final : public ChoiceResponder {
 public:
  // A request with the deprecated `functions` gets its one call as `function_call`.
  ChatResponder(const Json& body, const ModelCard& model, Origins origins, bool has_functions)
      : ChoiceResponder(body, model, "chatcmpl-", "chat.completion.chunk"),
        origins_(std::move(origins)),
        has_functions_(has_functions) {}

 private:
  std::string_view reason_for_calls() const override { return has_functions_ ? "function_call" : "tool_calls"; }

  bool is_free_form(const Block& block) const {
    return block.is_call() && origin_of(block.name, origins_).kind == Origin::Kind::FreeForm;
  }

  Json describe_call(const Block& block) const {
    const Json call{{"id", "call_" + block.id}};
    if (!is_free_form(block)) return call.with({{"type", "function"}, {"function", describe_function(block)}});
    return call.with({{"type", "custom"}, {"custom", {{"name", block.name}, {"input", free_text(block.text)}}}});
  }

  Json nothing() const override { return {{"delta", Json::object()}}; }

  Json take_logprobs() override {
    const std::vector<TokenChances> chances = take_chances();
    return chances.empty() ? Json(nullptr) : Json{{"content", describe_chances(chances)}, {"refusal", nullptr}};
  }

  void send_delta(const Json& delta) { send_data(envelope({{"delta", delta}})); }

  void send_call(const Block& block, const Json& part) {
    if (has_functions_) return send_delta({{"function_call", part["function"]}});
    send_delta({{"tool_calls", Json::list({Json{{"index", block.call}}.with(part)})}});
  }

  void on_begin(uint32_t /*prompt_tokens*/) override { send_delta({{"role", "assistant"}, {"content", ""}}); }

  void on_open(const Block& block) override {
    if (block.is_call() && !is_free_form(block)) send_call(block, describe_call(block));
  }

  void on_close(const Block& block) override {
    if (is_free_form(block) && block.complete) send_call(block, describe_call(block));
  }

  void on_piece(const Block& block, std::string_view piece) override {
    if (is_free_form(block)) return;
    if (block.is_call()) return send_call(block, {{"function", {{"arguments", piece}}}});
    send_delta({{block.kind == Block::Kind::Text ? "content" : "reasoning_content", piece}});
  }

  Json describe(const Outcome& outcome) override {
    std::vector<Json> calls;
    for (const Block& block : blocks()) {
      if (block.is_call() && (block.complete || !is_free_form(block))) calls.push_back(describe_call(block));
    }
    const std::string text = joined(Block::Kind::Text);
    const std::string thinking = joined(Block::Kind::Thinking);
    const Json message{{"role", "assistant"},
                       {"content", text.empty() && !calls.empty() ? Json(nullptr) : text},
                       {"refusal", nullptr},
                       {"reasoning_content", thinking.empty() ? Json() : thinking},
                       {"tool_calls", calls.empty() || has_functions_ ? Json() : calls},
                       {"function_call", calls.empty() || !has_functions_ ? Json() : calls[0]["function"]}};
    return envelope({{"message", message}}, finish_reason(outcome))
        .with({{"object", "chat.completion"}, {"usage", describe_usage(outcome)}});
  }

  Origins origins_;
  bool has_functions_;
};

class CompletionResponder final : public ChoiceResponder {
 public:
  CompletionResponder(const Json& body, const ModelCard& model, std::string echo)
      : ChoiceResponder(body, model, "cmpl-", "text_completion"), echo_(std::move(echo)) {}

 private:
  Json nothing() const override { return {{"text", ""}}; }

  Json take_logprobs() override {
    std::vector<Json> tokens, values, likeliest, offsets;
    for (const TokenChances& token : take_chances()) {
      const std::string text = unicode::as_utf8(token.chosen.bytes);
      tokens.emplace_back(text);
      values.emplace_back(token.chosen.log_probability);
      offsets.emplace_back(offset_);
      offset_ += unicode::count_characters(text);
      Json others = Json::object();
      for (const Chance& other : token.likeliest) {
        const std::string name = unicode::as_utf8(other.bytes);
        if (others[name].is_null()) others = others.with({{name, other.log_probability}});
      }
      likeliest.push_back(others);
    }
    if (tokens.empty()) return nullptr;
    return {{"tokens", tokens}, {"token_logprobs", values}, {"top_logprobs", likeliest}, {"text_offset", offsets}};
  }

  void on_begin(uint32_t /*prompt_tokens*/) override {
    if (!echo_.empty()) send_data(envelope({{"text", echo_}}));
  }

  void on_piece(const Block& /*block*/, std::string_view piece) override { send_data(envelope({{"text", piece}})); }

  Json describe(const Outcome& outcome) override {
    return envelope({{"text", echo_ + joined(Block::Kind::Text)}}, finish_reason(outcome))
        .with({{"usage", describe_usage(outcome)}});
  }

  std::string echo_;
  size_t offset_ = 0;
};

constexpr std::string_view kCommonFields = "max_tokens max_completion_tokens logprobs n_probs";

void read_common(const Json& body, Request& request) {
  read_sampling(body, request);
  request.max_tokens = read_limit(body, "max_completion_tokens", read_limit(body, "max_tokens"));
  if (const int64_t count = body.whole("n_probs", 0, kMostAlternatives).value_or(0)) request.alternatives = count;
  read_extensions(body, request);
}

void screen_chat(const Json& body, Request& request) {
  screen_fields(body,
                {"messages continue_final_message add_generation_prompt tools tool_choice parallel_tool_calls",
                 "functions function_call reasoning_effort reasoning thinking top_logprobs verbosity",
                 "modalities audio web_search_options moderation",  // refused
                 "prediction",                                      // only a hint for speed
                 kCommonFields, kSamplingFields, kExtensionFields},
                request);
  for (const Json& modality : body["modalities"].items()) {
    if (modality.str() != "text") throw InputError("'modalities' asks for more than text; ask for text alone");
  }
  refuse_field(body, "audio", "ask for text alone");
  refuse_field(body, "web_search_options", "give the model a function that searches");
  refuse_field(body, "moderation", "leave it out");
  if (body["add_generation_prompt"].is_false() && !request.continues_last) {
    throw InputError("'add_generation_prompt' cannot be false; set 'continue_final_message', or use /v1/completions");
  }
}

// `reasoning` is OpenRouter's, and `thinking` is DeepSeek's.
void read_chat_thinking(const Json& body, Request& request) {
  const Json reasoning = body["reasoning"];
  request.thinking = reasoning.flag("enabled");
  request.thinking_budget = read_limit(reasoning, "max_tokens");
  read_thinking(body["thinking"], request);
  read_effort(reasoning, "effort", request);
  read_effort(body, "reasoning_effort", request);
}

}  // namespace

Exchange read_openai_chat(const Json& body, const ModelCard& model) {
  Request request{.messages = read_chat_messages(body),
                  .continues_last = body.flag("continue_final_message").value_or(false),
                  .parallel_calls = body.flag("parallel_tool_calls").value_or(true)};
  screen_chat(body, request);
  const bool has_functions = !body["functions"].items().empty();
  if (has_functions && !body["tools"].items().empty()) {
    throw InputError("'functions' and 'tools' are both given; declare all of them in 'tools'");
  }
  if (has_functions) request.parallel_calls = false;
  Toolbox toolbox(request);
  toolbox.declare(toolbox.read(body, has_functions ? "functions" : "tools"), false);
  Origins origins = toolbox.choose(body["tool_choice"].otherwise(body["function_call"]));

  read_chat_thinking(body, request);
  read_verbosity(body["verbosity"], request);
  read_logprobs(body, request);
  read_common(body, request);
  return exchange_of(std::move(request), model,
                     std::make_unique<ChatResponder>(body, model, std::move(origins), has_functions));
}

Exchange read_openai_completion(const Json& body, const ModelCard& model) {
  Request request;
  screen_fields(body, {"prompt suffix echo", kCommonFields, kSamplingFields, kExtensionFields}, request);
  read_raw_prompt(body["prompt"], request);
  if (!body["logprobs"].is_false()) request.alternatives = body.whole("logprobs", 0, kMostAlternatives);
  read_common(body, request);
  const bool echoes = body.flag("echo").value_or(false);
  if (echoes && (request.alternatives || request.raw_tokens)) {
    throw InputError("'echo' works only with a text prompt and no 'logprobs'; score a prompt with `ridge eval`");
  }
  auto responder = std::make_unique<CompletionResponder>(body, model, echoes ? *request.raw_text : "");
  if (std::string suffix = body.text("suffix").value_or(""); !suffix.empty()) {
    if (!request.raw_text) throw InputError("'suffix' works only with a text prompt; send 'prompt' as a string");
    request.infill = {*std::exchange(request.raw_text, std::nullopt), std::move(suffix)};
  }
  return {std::move(request), std::move(responder)};
}

Json openai_refusal(const Refusal& refusal) {
  Json error{{"message", refusal.message},
             {"type", refusal.status >= 500   ? "server_error"
                      : refusal.status == 429 ? "rate_limit_error"
                                              : "invalid_request_error"},
             {"param", nullptr},
             {"code", refusal.status == 401   ? "invalid_api_key"
                      : refusal.status == 429 ? "rate_limit_exceeded"
                                              : Json(nullptr)}};
  if (refusal.overflows()) {
    // Clients look for the code, or for these words.
    error = error.with({{"message", format_text("This model's maximum context length is {} tokens. However, your "
                                                "messages resulted in {} tokens; {}",
                                                refusal.context, refusal.prompt_tokens, refusal.message)},
                        {"param", "messages"},
                        {"code", "context_length_exceeded"}});
  }
  return {{"error", error}};
}

}  // namespace ridge::server
