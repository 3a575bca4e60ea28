// llama.cpp's own routes for completions, which editors use.

#include <algorithm>

#include "server/api/apis.h"
#include "server/api/fields.h"
#include "server/api/reading.h"

namespace ridge::server {
namespace {

constexpr size_t kMostResponseFields = 64;

Json describe_timings(const Outcome& outcome) {
  const auto ratio = [](double amount, double per) { return per > 0 ? amount / per : 0; };
  const JobReport& report = outcome.report;
  return {{"cache_n", report.cached_tokens},
          {"prompt_n", outcome.read_tokens},
          {"prompt_ms", 1e3 * report.prefill_seconds},
          {"prompt_per_token_ms", ratio(1e3 * report.prefill_seconds, outcome.read_tokens)},
          {"prompt_per_second", ratio(outcome.read_tokens, report.prefill_seconds)},
          {"predicted_n", outcome.reply_tokens},
          {"predicted_ms", 1e3 * report.decode_seconds},
          {"predicted_per_token_ms", ratio(1e3 * report.decode_seconds, outcome.decoded_tokens())},
          {"predicted_per_second", ratio(outcome.decoded_tokens(), report.decode_seconds)}};
}

// The path's names have slashes between them.
Json member_at(const Json& object, std::string_view path) {
  const size_t slash = path.find('/');
  const Json member = object[path.substr(0, slash)];
  return slash == std::string_view::npos || member.is_null() ? member : member_at(member, path.substr(slash + 1));
}

class ContentResponder final : public Responder {
 public:
  ContentResponder(const Json& body, const ModelCard& model) : model_(model.name) {
    if (body["response_fields"].is_null()) return;
    for (const Json& path : required_list(body, "response_fields")) fields_.push_back(path.str());
    if (fields_.size() > kMostResponseFields) {
      throw InputError("'response_fields' has more than {} items; send fewer", kMostResponseFields);
    }
  }

 private:
  static Json piece_of(std::string_view text) { return {{"index", 0}, {"content", text}, {"stop", false}}; }

  Json ending(std::string_view text, const Outcome& outcome) const {
    const bool by_string = outcome.reason == Outcome::Reason::StopString;
    Json all = piece_of(text).with({{"stop", true},
                                    {"model", model_},
                                    {"tokens_predicted", outcome.reply_tokens},
                                    {"tokens_evaluated", outcome.prompt_tokens},
                                    {"tokens_cached", outcome.prompt_tokens + outcome.decoded_tokens()},
                                    {"has_new_line", joined(Block::Kind::Text).find('\n') != std::string::npos},
                                    {"truncated", outcome.is_prompt_trimmed},
                                    {"stop_type", outcome.is_cut() ? "limit"
                                                  : by_string      ? "word"
                                                                   : "eos"},
                                    {"stopping_word", outcome.stop_string},
                                    {"timings", describe_timings(outcome)},
                                    {"cache_miss", describe_miss(outcome)}});
    if (fields_.empty()) return all;
    Json chosen = Json::object();
    for (const std::string& path : fields_) chosen = chosen.with({{path, member_at(all, path)}});
    return chosen;
  }

  void on_piece(const Block& /*block*/, std::string_view piece) override { send_data(piece_of(piece)); }
  void on_silence() override { send_data(piece_of("")); }
  void on_end(const Outcome& outcome) override { send_data(ending("", outcome)); }
  void on_failure(const Refusal& refusal) override { send_data(openai_refusal(refusal)); }
  Json describe(const Outcome& outcome) override { return ending(joined(Block::Kind::Text), outcome); }

  std::string model_;
  std::vector<std::string> fields_;
};

// llama.cpp's `infill` sampler keeps only tokens that are nearly certain, so taking the likeliest comes closest to it.
void read_samplers(const Json& body, Request& request) {
  const std::vector<Json> samplers = body["samplers"].items();
  const auto lists = [&](std::string_view name) { return std::ranges::count(samplers, name, &Json::str) > 0; };
  // Editors warm the cache with a request that lists no sampler and asks for no token.
  const bool has_own_list = lists("infill") || request.max_tokens == 0;
  read_sampling(has_own_list ? body.without({"samplers"}) : body, request);
  if (!has_own_list) return;
  SamplingDefaults& sampling = request.sampling;
  sampling.temperature = 0;
  if (lists("penalties")) return;
  sampling.repeat_penalty = 1;
  sampling.presence_penalty = sampling.frequency_penalty = 0;
}

Exchange read_common(const Json& body, const ModelCard& model, std::string_view own_fields, Request request) {
  screen_fields(
      body,
      {own_fields, "prompt max_tokens n_indent t_max_predict_ms response_fields", kSamplingFields, kExtensionFields},
      request);
  request.max_tokens = read_limit(body, "n_predict", read_limit(body, "max_tokens"));
  read_samplers(body, request);
  request.line_limits.least_indent = body.whole("n_indent", 0, INT32_MAX).value_or(0);
  if (const double limit = body.real("t_max_predict_ms", -1, 1e12).value_or(0); limit > 0) {
    request.line_limits.seconds = limit / 1e3;
  }
  read_extensions(body, request);
  return {std::move(request), std::make_unique<ContentResponder>(body, model)};
}

std::string required_text(const Json& object, std::string_view name) {
  if (std::optional<std::string> text = object.text(name)) return std::move(*text);
  throw InputError("'{}' is missing; give a string, which may be empty", name);
}

}  // namespace

Exchange read_llama_infill(const Json& body, const ModelCard& model) {
  // `prompt` is the start of the cursor's line.
  Infill infill{.prefix = required_text(body, "input_prefix") + body.text("prompt").value_or(""),
                .suffix = required_text(body, "input_suffix"),
                .other_files = std::vector<SourceFile>(),
                .may_trim = true};
  for (const Json& file : body["input_extra"].is_null() ? std::vector<Json>() : required_list(body, "input_extra")) {
    infill.other_files->push_back({file.text("filename").value_or("tmp"), required_text(file, "text")});
  }
  return read_common(body, model, "input_prefix input_suffix input_extra", {.infill = std::move(infill)});
}

Exchange read_llama_completion(const Json& body, const ModelCard& model) {
  Request request;
  read_raw_prompt(body["prompt"], request);
  return read_common(body, model, "", std::move(request));
}

}  // namespace ridge::server
