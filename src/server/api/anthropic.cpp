// The Messages API.

#include "server/api/anthropic_input.h"
#include "server/api/apis.h"
#include "server/api/fields.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

// Clients send a thought back only if it has a signature, which is never checked.
constexpr std::string_view kSignature = "cmlkZ2U=";

void screen_message(const Json& body, Request& request) {
  screen_fields(body,
                {"messages system tools tool_choice thinking output_config output_format stop_sequences max_tokens",
                 "context_management",
                 "mcp_servers container compaction thread resumption",  // refused
                 "betas anthropic_version anthropic_beta billing_policy diagnostics fallbacks fallback_credit_token",
                 "inference_geo server_timeout_minutes speed",  // a provider's bookkeeping
                 kSamplingFields, kExtensionFields},
                request);
  screen_fields(body["output_config"], {"effort format task_budget"}, request);
  refuse_field(body["output_config"], "task_budget", "limit each reply with 'max_tokens'");
  refuse_field(body, "mcp_servers", "connect to them in the client, and declare their tools");
  refuse_field(body, "container", "run code in the client, through a tool");
  refuse_field(body, "compaction", "ask for a summary in a message");
  refuse_field(body, "thread", "nothing is stored, so send all the messages");
  if (body["resumption"]["type"].str() != "disabled") {
    refuse_field(body, "resumption", "send what was written as a last message from the assistant");
  }
}

// Of the context edits, only the clearing of thoughts is supported, since templates do that themselves.
void read_context_edits(const Json& body, Request& request) {
  for (const Json& edit : body["context_management"]["edits"].items()) {
    const Json keep = edit["keep"];
    const bool keeps_all = keep["type"].otherwise(keep).str() == "all";
    if (!edit["type"].str().starts_with("clear_thinking") || !(keeps_all || keep["value"].otherwise(1).number() == 1)) {
      throw InputError(
          "'context_management' can only keep all thoughts or the last turn's; make other edits in the client");
    }
    keep_thoughts(keeps_all, request);
  }
}

Json describe_usage(const Outcome& outcome) {
  return {{"input_tokens", outcome.prompt_tokens - outcome.report.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", outcome.report.cached_tokens},
          {"cache_miss", describe_miss(outcome)},
          {"output_tokens", outcome.reply_tokens}};
}

Json describe_ending(const Outcome& outcome) {
  using Reason = Outcome::Reason;
  const bool by_string = outcome.reason == Reason::StopString;
  return {{"stop_reason", by_string                               ? "stop_sequence"
                          : outcome.reason == Reason::Calls       ? "tool_use"
                          : outcome.reason == Reason::Length      ? "max_tokens"
                          : outcome.reason == Reason::ContextFull ? "model_context_window_exceeded"
                                                                  : "end_turn"},
          {"stop_sequence", by_string ? outcome.stop_string : Json(nullptr)}};
}

Json describe_block(const Block& block) {
  if (block.kind == Block::Kind::Text) return {{"type", "text"}, {"text", block.text}};
  if (block.kind == Block::Kind::Thinking) {
    return {{"type", "thinking"}, {"thinking", block.text}, {"signature", block.text.empty() ? "" : kSignature}};
  }
  return {{"type", "tool_use"},
          {"id", "toolu_" + block.id},
          {"name", block.name},
          {"input", Json::parse_object(block.text).otherwise(Json::object())}};
}

class MessageResponder final : public Responder {
 public:
  explicit MessageResponder(const ModelCard& model)
      : message_{{"id", "msg_" + random_id()}, {"type", "message"},       {"role", "assistant"},
                 {"model", model.name},        {"content", Json::list()}, {"stop_reason", nullptr},
                 {"stop_sequence", nullptr}} {}

 private:
  void send_about_block(std::string_view type, const Json& data) {
    send_event(type, Json{{"index", blocks().size() - 1}}.with(data));
  }

  void send_delta(std::string_view type, std::string_view name, std::string_view text) {
    send_about_block("content_block_delta", {{"delta", {{"type", type}, {name, text}}}});
  }

  // How much is cached is not known until the request's turn comes; the last event corrects these counts.
  void on_begin(uint32_t prompt_tokens) override {
    send_event("message_start",
               {{"message", message_.with({{"usage", describe_usage({.prompt_tokens = prompt_tokens})}})}});
  }

  void on_open(const Block& block) override {
    send_about_block("content_block_start", {{"content_block", describe_block(block)}});
  }

  void on_piece(const Block& block, std::string_view piece) override {
    if (block.is_call()) return send_delta("input_json_delta", "partial_json", piece);
    if (block.kind == Block::Kind::Text) return send_delta("text_delta", "text", piece);
    send_delta("thinking_delta", "thinking", piece);
  }

  // Agents run a call when its block stops, so one that was cut short is left open.
  void on_close(const Block& block) override {
    if (block.kind == Block::Kind::Thinking) send_delta("signature_delta", "signature", kSignature);
    if (block.complete) send_about_block("content_block_stop", {});
  }

  void on_silence() override { send_event("ping", {}); }

  void on_end(const Outcome& outcome) override {
    send_event("message_delta", {{"delta", describe_ending(outcome)}, {"usage", describe_usage(outcome)}});
    send_event("message_stop", {});
  }

  void on_failure(const Refusal& refusal) override { send_event("error", anthropic_refusal(refusal)); }

  Json describe(const Outcome& outcome) override {
    std::vector<Json> content;
    for (const Block& block : blocks()) {
      if (block.complete) content.push_back(describe_block(block));
    }
    return message_.with(describe_ending(outcome)).with({{"content", content}, {"usage", describe_usage(outcome)}});
  }

  Json message_;
};

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    case 503:
      return "overloaded_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

}  // namespace

Exchange read_anthropic_message(const Json& body, const ModelCard& model) {
  Request request{.continues_last = true};
  screen_message(body, request);
  Toolbox toolbox(request);
  toolbox.declare(toolbox.read(body), true);
  const Json later_config = read_anthropic_input(body, toolbox, request.messages);
  request.parallel_calls = !body["tool_choice"]["disable_parallel_tool_use"].is_true();
  toolbox.choose(body["tool_choice"]);

  read_thinking(body["thinking"].otherwise(false), request);
  read_effort(body["output_config"].with(later_config), "effort", request);
  read_context_edits(body, request);
  read_format(body["output_config"]["format"].otherwise(body["output_format"]), request);
  read_sampling(body, request);
  read_stop(body["stop_sequences"], request);
  request.max_tokens = read_limit(body, "max_tokens");
  read_extensions(body, request);
  return exchange_of(std::move(request), model, std::make_unique<MessageResponder>(model));
}

Json anthropic_refusal(const Refusal& refusal) {
  // Clients look for these words, and then shorten the conversation.
  const std::string message = refusal.overflows() ? format_text("prompt is too long: {} tokens > {} maximum; {}",
                                                                refusal.prompt_tokens, refusal.context, refusal.message)
                                                  : refusal.message;
  return {{"type", "error"}, {"error", {{"type", error_type(refusal.status)}, {"message", message}}}};
}

}  // namespace ridge::server
