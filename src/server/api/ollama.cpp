// Ollama's API.

#include "server/api/apis.h"
#include "server/api/fields.h"
#include "server/api/reading.h"
#include "server/api/toolbox.h"

namespace ridge::server {
namespace {

// Clients take the version for a list of features, and refuse to work with an old one.
constexpr std::string_view kApiVersion = "0.14.0";

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

Json heading(const ModelCard& model) { return {{"model", model.name}, {"created_at", iso_time(unix_time())}}; }

Json describe_output(bool is_chat, std::string_view text, std::string_view thinking, const std::vector<Json>& calls) {
  const Json thought = thinking.empty() ? Json() : thinking;
  if (!is_chat) return {{"response", text}, {"thinking", thought}};
  const Json message{
      {"role", "assistant"}, {"content", text}, {"thinking", thought}, {"tool_calls", calls.empty() ? Json() : calls}};
  return {{"message", message}};
}

Json describe_call(const Block& block) {
  const Json arguments = Json::parse_object(block.text).otherwise(Json::object());
  return {{"id", "call_" + block.id},
          {"function", {{"index", block.call}, {"name", block.name}, {"arguments", arguments}}}};
}

Json describe_ending(const Outcome& outcome) {
  const JobReport& report = outcome.report;
  return {{"done", true},
          {"done_reason", outcome.is_cut() ? "length" : "stop"},
          {"total_duration", nanoseconds(report.queue_seconds + report.prefill_seconds + report.decode_seconds)},
          {"load_duration", 0},
          {"prompt_eval_count", outcome.prompt_tokens},
          {"prompt_eval_cached_count", report.cached_tokens},
          {"cache_miss", describe_miss(outcome)},
          {"prompt_eval_duration", nanoseconds(report.prefill_seconds)},
          {"eval_count", outcome.reply_tokens},
          {"eval_duration", nanoseconds(report.decode_seconds)}};
}

class LineResponder final : public Responder {
 public:
  LineResponder(ModelCard model, bool is_chat) : model_(std::move(model)), is_chat_(is_chat) {}

  std::string_view stream_type() const override { return "application/x-ndjson"; }

 private:
  Json line(std::string_view text = "", std::string_view thinking = "", const std::vector<Json>& calls = {}) {
    const std::vector<TokenChances> chances = take_chances();
    return heading(model_)
        .with(describe_output(is_chat_, text, thinking, calls))
        .with({{"logprobs", chances.empty() ? Json() : describe_chances(chances)}, {"done", false}});
  }

  void send(const Json& data) { send_text(data.dump() + "\n"); }

  void on_piece(const Block& block, std::string_view piece) override {
    if (!block.is_call()) send(block.kind == Block::Kind::Text ? line(piece) : line("", piece));
  }

  void on_close(const Block& block) override {
    if (block.is_call() && block.complete) send(line("", "", std::vector(1, describe_call(block))));
  }

  void on_silence() override { send(line()); }
  void on_end(const Outcome& outcome) override { send(line().with(describe_ending(outcome))); }
  void on_failure(const Refusal& refusal) override { send(ollama_refusal(refusal)); }

  Json describe(const Outcome& outcome) override {
    std::vector<Json> calls;
    for (const Block& block : blocks()) {
      if (block.is_call() && block.complete) calls.push_back(describe_call(block));
    }
    return line(joined(Block::Kind::Text), joined(Block::Kind::Thinking), calls).with(describe_ending(outcome));
  }

  ModelCard model_;
  bool is_chat_;
};

// A prompt that is too long is refused, so `truncate` and `shift` never apply.
constexpr std::string_view kCommonFields = "options format think logprobs top_logprobs truncate shift";

// How a model is loaded is the server's to say, so that one client's options cost no other a reload.
constexpr std::string_view kLoadingOptions =
    "numa num_ctx num_batch num_gpu main_gpu low_vram f16_kv logits_all vocab_only use_mmap use_mlock embedding_only "
    "num_thread num_keep";

void read_common(const Json& body, Request& request) {
  const Json options = body["options"];
  screen_fields(options, {"stop num_predict cache_salt", kSamplingFields, kLoadingOptions}, request);
  request.cache_salt = options.text("cache_salt").value_or("");
  read_sampling(options, request);
  read_stop(options["stop"], request);
  request.max_tokens = read_limit(options, "num_predict");

  const Json format = body["format"];
  if (format.is_object()) {
    request.schema = format;
  } else if (format.str() == "json") {
    request.schema = {{"type", "object"}};
  } else if (!format.is_null() && !(format.is_text() && format.str().empty())) {
    throw InputError("'format' is not understood; give \"json\" or a JSON Schema");
  }
  if (body["think"].is_flag()) {
    request.thinking = body["think"].is_true();
  } else {
    read_effort(body, "think", request);
  }
  read_logprobs(body, request);
  request.stream = true;
  read_extensions(body, request);
}

}  // namespace

Exchange read_ollama_chat(const Json& body, const ModelCard& model) {
  Request request{.messages = read_chat_messages(body), .continues_last = true};
  screen_fields(body, {"messages tools tool_choice", kCommonFields, kExtensionFields}, request);
  Toolbox toolbox(request);
  toolbox.declare(toolbox.read(body), false);
  toolbox.choose(body["tool_choice"]);
  read_common(body, request);
  return exchange_of(std::move(request), model, std::make_unique<LineResponder>(model, true));
}

Exchange read_ollama_generate(const Json& body, const ModelCard& model) {
  Request request{.has_next_turn = false};
  screen_fields(
      body, {"prompt system images raw suffix template context width height steps", kCommonFields, kExtensionFields},
      request);
  refuse_field(body, "template", "write the whole prompt and set 'raw'");
  refuse_field(body, "context", "send the conversation to /api/chat");
  for (const char* name : {"width", "height", "steps"}) {
    if (body[name].number() != 0) refuse_field(body, name, "this model writes only text");
  }
  if (std::string suffix = body.text("suffix").value_or(""); !suffix.empty()) {
    for (const char* name : {"system", "images"}) refuse_field(body, name, "leave it out, or give no 'suffix'");
    request.infill = {body.text("prompt").value_or(""), std::move(suffix)};
  } else if (body.flag("raw") == true) {
    for (const char* name : {"system", "images"}) refuse_field(body, name, "leave it out, or do not set 'raw'");
    request.raw_text = body.text("prompt").value_or("");
  } else {
    const Json system{{"role", "system"}, {"content", body["system"]}};
    const Json user{{"content", body.text("prompt").value_or("")}, {"images", body["images"]}};
    request.messages = read_chat_messages({{"messages", Json::list({system, user})}});
    if (request.messages.front().text.empty()) request.messages.erase(request.messages.begin());
  }
  read_common(body, request);
  return exchange_of(std::move(request), model, std::make_unique<LineResponder>(model, false));
}

bool ollama_has_no_prompt(const Json& body) {
  const Json prompt = body["prompt"].otherwise("");
  const Json messages = body["messages"].otherwise(Json::list());
  if (!body["suffix"].str().empty() || !body["images"].items().empty()) return false;
  return prompt.is_text() && prompt.str().empty() && messages.is_list() && messages.items().empty();
}

Json ollama_without_reply(const ModelCard& model, std::string_view reason) {
  const Json nothing = describe_output(true, "", "", {}).with(describe_output(false, "", "", {}));
  return heading(model).with(nothing).with({{"done", true}, {"done_reason", reason}});
}

Json ollama_refusal(const Refusal& refusal) {
  if (!refusal.overflows()) return {{"error", refusal.message}};
  return {{"error", format_text("the input length exceeds the context length: {} tokens > {}; {}",
                                refusal.prompt_tokens, refusal.context, refusal.message)}};
}

Json ollama_version() { return {{"version", kApiVersion}}; }

}  // namespace ridge::server
