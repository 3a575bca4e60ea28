#include "server/service.h"

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/utf8.h"
#include "server/content_coding.h"
#include "server/page/page.h"

namespace ridge::server {
namespace {

constexpr float kForbiddingBias = -1e4F;
constexpr std::string_view kShorten = "shorten it, or start the server with a larger -c";

using ReadRequest = Exchange (*)(const Json&, const ModelCard&);

const std::map<std::string_view, ReadRequest> kGenerators{
    {"/v1/chat/completions", read_openai_chat},
    {"/v1/completions", read_openai_completion},
    {"/v1/responses", read_openai_response},
    {"/v1/messages", read_anthropic_message},
    {"/api/chat", read_ollama_chat},
    {"/api/generate", read_ollama_generate},
};

const std::map<std::string_view, ReadRequest> kCounters{
    {"/v1/messages/count_tokens", read_anthropic_message},
    {"/v1/responses/input_tokens", read_openai_response},
};

const std::map<std::string_view, Json (*)(const ModelCard&)> kDescriptions{
    {"/v1/models", list_models}, {"/api/tags", ollama_tags},       {"/api/ps", ollama_running},
    {"/api/show", ollama_show},  {"/api/version", ollama_version},
};

// Clients disagree on whether a base address ends in /v1, and users cannot tell which kind theirs is.
std::string canonical_path(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  while (path.starts_with("/v1/")) path.remove_prefix(3);
  const bool is_bare = path == "/" || path == "/health" || path == "/metrics" || path.starts_with("/api/");
  return (is_bare ? "" : "/v1") + std::string(path);
}

DescribeRefusal dialect_of(const HttpRequest& request) {
  const std::string path = canonical_path(request.path);
  if (path.starts_with("/api/")) return ollama_refusal;
  const bool is_anthropic =
      path.starts_with("/v1/messages") || (!kGenerators.contains(path) && !request.header("anthropic-version").empty());
  return is_anthropic ? anthropic_refusal : openai_refusal;
}

// What is wrong with the way in which a request is sent, as far as its headers tell.
std::optional<Refusal> check_transport(const HttpRequest& request) {
  // Only this status sends Codex straight to plain HTTP.
  if (lower_case(request.header("upgrade")).find("websocket") != std::string::npos) {
    return Refusal{426, "this server has no WebSockets; send the request over plain HTTP"};
  }
  if (request.oversized) return body_too_large();
  return check_content_coding(request.header("content-encoding"));
}

std::string summary(const Outcome& outcome) {
  constexpr std::string_view kReasons[] = {"stop", "stop string", "tool calls", "length", "context full"};
  const JobReport& report = outcome.report;
  if (outcome.reason == Outcome::Reason::Failed) return format_text("failed: {}", report.failure);
  if (outcome.reason == Outcome::Reason::Cancelled) return format_text("prompt {}; cancelled", outcome.prompt_tokens);
  std::string line = format_text("prompt {} ({} cached) in {:.2f} s; reply {}", outcome.prompt_tokens,
                                 report.cached_tokens, report.prefill_seconds, outcome.reply_tokens);
  if (outcome.reply_tokens > 1)
    line += format_text(" at {:.1f} tok/s", (outcome.reply_tokens - 1) / report.decode_seconds);
  if (report.drafts.drafted() > 0) line += ", " + describe(report.drafts);
  return format_text("{}; {}", line, kReasons[static_cast<size_t>(outcome.reason)]);
}

}  // namespace

Service::Service(ServiceOptions options, const Tokenizer& tokenizer, Prompter prompter, Scheduler& scheduler)
    : options_(std::move(options)),
      tokenizer_(tokenizer),
      prompter_(std::move(prompter)),
      spellings_(tokenizer, options_.spellings),
      grammars_(tokenizer),
      scheduler_(scheduler) {}

std::optional<HttpResponse> Service::screen(const HttpRequest& request) {
  std::optional<Refusal> refusal = options_.access.check_site(request);
  if (!refusal && request.method == "OPTIONS") return finish(request, {204});
  if (!refusal && canonical_path(request.path) != "/health") refusal = options_.access.check_key(request);
  if (!refusal) refusal = check_transport(request);
  if (!refusal) return std::nullopt;
  return finish(request, refuse(request, *refusal));
}

std::optional<HttpResponse> Service::admit(HttpRequest& request) {
  request.place = scheduler_.reserve();
  if (request.place) return std::nullopt;
  return finish(request, refuse(request, no_place()));
}

Refusal Service::no_place() const {
  if (scheduler_.status().state != Scheduler::State::Serving) return stopping();
  return {429, "the queue is full; try again, or raise --queue"};
}

HttpResponse Service::answer(const HttpRequest& request) {
  try {
    return finish(request, route(request));
  } catch (const Refused& error) {
    return finish(request, refuse(request, error.refusal));
  } catch (const InputError& error) {
    return finish(request, refuse(request, {400, error.what()}));
  } catch (const std::exception& error) {
    return finish(request, refuse(request, {500, error.what()}));
  }
}

HttpResponse Service::refuse(const HttpRequest& request, const Refusal& refusal) const {
  // The message of a 400 may quote the request.
  const std::string reason = refusal.overflows() ? "the prompt is longer than the context"
                             : refusal.status == 400 && !options_.logs_requests ? "bad request"
                                                                                : refusal.message;
  options_.log(format_text("{} {}: {}", printable(request.path), refusal.status, reason));
  Refusal sent = refusal;
  sent.message = unicode::as_utf8(refusal.message);
  HttpResponse response = json_response(dialect_of(request)(sent), refusal.status);
  if (refusal.status == 401)
    response.headers["WWW-Authenticate"] = request.path == "/" ? R"(Basic realm="Ridge")" : "Bearer";
  if (refusal.status == 415) response.headers["Accept-Encoding"] = kContentCodings;
  if (refusal.status == 426) response.headers["Upgrade"] = "HTTP/1.1";
  return response;
}

HttpResponse Service::finish(const HttpRequest& request, HttpResponse response) {
  metrics_.count_response(response.status);
  response.headers.merge(options_.access.sharing_headers(request));
  response.headers["X-Content-Type-Options"] = "nosniff";
  if (response.status == 429 || response.status == 503) response.headers["Retry-After"] = "2";
  return response;
}

HttpResponse Service::route(const HttpRequest& request) {
  const std::string path = canonical_path(request.path);
  if (std::optional<HttpResponse> response = inform(path)) return std::move(*response);
  if (!kGenerators.contains(path) && !kCounters.contains(path)) {
    throw Refused({404, format_text("there is nothing at {}; docs/apis.md lists the routes", printable(request.path))});
  }
  if (request.method != "POST") {
    HttpResponse response = refuse(request, {405, "this route takes a JSON body; send it with POST"});
    response.headers["Allow"] = "POST";
    return response;
  }
  return answer_body(request, path);
}

HttpResponse Service::answer_body(const HttpRequest& request, const std::string& path) {
  const std::shared_ptr<QueuePlace> place = request.place ? request.place : scheduler_.reserve();
  if (!place) throw Refused(no_place());
  const std::optional<std::string> expanded = decompress(request.body, request.header("content-encoding"));
  const std::string& text = expanded ? *expanded : request.body;
  std::unique_lock turn(large_bodies_, std::defer_lock);
  if (text.size() > kLargestSmallBody) {
    turn.lock();
    if (request.client_left()) return {kClientLeft};
  }
  const Json body = Json::parse(text);
  if (!body.is_object()) throw InputError("the body is not a JSON object; make it one");
  if (options_.logs_requests) options_.log(format_text("{} {}", path, body.dump()));

  if (kCounters.contains(path)) {
    const Exchange exchange = kCounters.at(path)(body, options_.model);
    Prepared prepared = prompter_.prepare(exchange.request);
    spellings_.respell(exchange.request, prepared);
    return json_response({{"object", path.starts_with("/v1/responses") ? "response.input_tokens" : Json()},
                          {"input_tokens", prepared.prompt.tokens.size()}});
  }
  if (const Json loaded = path.starts_with("/api/") ? ollama_loaded(body, options_.model) : Json(); !loaded.is_null()) {
    return json_response(loaded);
  }
  Exchange exchange = kGenerators.at(path)(body, options_.model);
  const bool streams = exchange.request.stream;
  const std::shared_ptr<Delivery> delivery = generate(request, std::move(exchange), *place);
  if (turn) turn.unlock();
  return streams ? Delivery::streamed(delivery) : Delivery::whole(delivery);
}

// The routes that need no body.
std::optional<HttpResponse> Service::inform(std::string_view path) const {
  if (path == "/") return page(options_.model, options_.access.api_key.has_value());
  if (path == "/health") return health();
  if (path == "/metrics") {
    return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8", metrics_.report(scheduler_.status().counts)};
  }
  if (path.starts_with("/v1/models/")) return json_response(describe_model(options_.model));
  if (kDescriptions.contains(path)) return json_response(kDescriptions.at(path)(options_.model));
  return std::nullopt;
}

HttpResponse Service::health() const {
  const Scheduler::Status status = scheduler_.status();
  if (status.state == Scheduler::State::Serving) return json_response({{"status", "ok"}});
  return json_response({{"status", status.state == Scheduler::State::Closing ? "stopping" : "failed"}}, 503);
}

// Counting the tokens of a body that fills its limit takes seconds, so their number is estimated from its start.
void Service::refuse_if_far_too_long(const Request& request) const {
  constexpr size_t kAlwaysCounted = size_t{1} << 20, kSliceBytes = size_t{1} << 16;
  const uint32_t context = options_.model.context;
  std::vector<std::string_view> texts;
  if (request.raw_text) texts.push_back(*request.raw_text);
  for (const Message& message : request.messages) texts.push_back(message.text);
  size_t bytes = 0;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes <= std::max(kAlwaysCounted, size_t{8} * context)) return;

  size_t tokens = 0, seen = 0;
  for (const std::string_view text : texts) {
    for (size_t at = 0; at < text.size(); at += kSliceBytes) {
      const MarkedText slice = MarkedText::trusted(std::string(text.substr(at, kSliceBytes)));
      tokens += tokenizer_.encode(slice).size();
      seen += slice.size();
      if (tokens > size_t{2} * context) throw Refused({400, std::string(kShorten), tokens * bytes / seen, context});
    }
  }
}

void Service::require_fit(const Request& request, const Prompt& prompt) const {
  if (prompt.tokens.size() > options_.model.context) {
    throw Refused({400, std::string(kShorten), prompt.tokens.size(), options_.model.context});
  }
  const uint32_t highest =
      std::max(std::ranges::max(prompt.tokens), request.logit_bias.empty() ? 0 : request.logit_bias.rbegin()->first);
  if (highest >= options_.vocabulary_size) {
    throw InputError("token {} is outside the model's vocabulary of {}; use ids from this model's tokenizer", highest,
                     options_.vocabulary_size);
  }
}

Sampler Service::make_sampler(const Request& request, bool thinks) const {
  const ModelCard& model = options_.model;
  SamplingSettings settings = thinks ? model.thinking_sampling : model.direct_sampling;
  settings = with_values(settings, request.sampling);
  settings.seed = request.seed.value_or(options_.seed.value_or(std::random_device()()));
  settings.logit_bias = request.logit_bias;
  if (request.ignores_stop_tokens) {
    for (const uint32_t token : tokenizer_.stop_tokens()) {
      if (token < options_.vocabulary_size) settings.logit_bias[token] = kForbiddingBias;
    }
  }
  settings.penalty_window = request.penalty_window.value_or(settings.penalty_window);
  return {settings, options_.vocabulary_size};
}

std::shared_ptr<Delivery> Service::generate(const HttpRequest& http, Exchange exchange, QueuePlace& place) {
  exchange.request.max_tokens = std::min(exchange.request.max_tokens, options_.max_tokens);
  const Request& request = exchange.request;
  const std::string path = canonical_path(http.path);
  for (const std::string& line : request.log_lines) options_.log(format_text("{}: {}", path, printable(line, 300)));
  refuse_if_far_too_long(request);
  Prepared prepared = prompter_.prepare(request);
  Spellings::Opening opening = spellings_.respell(request, prepared);
  prepared.prompt.salt = cache_salt(request.cache_salt);
  require_fit(request, prepared.prompt);
  const auto generation =
      std::make_shared<Generation>(request, prepared, tokenizer_, make_sampler(request, prepared.thinks),
                                   options_.vocabulary_size, grammars_.compile(prepared.rules));
  auto on_end = [this, path, opening = std::move(opening)](const Outcome& outcome) {
    spellings_.remember(opening, outcome.tokens);
    record(path, outcome);
  };
  auto delivery = std::make_shared<Delivery>(
      generation, prepared.prompt.tokens.size(),
      Delivery::Route{std::move(exchange.responder), dialect_of(http), http.client_left, std::move(on_end)});

  if (!scheduler_.submit(place, generation, std::move(prepared.prompt))) throw Refused(stopping());
  return delivery;
}

void Service::record(std::string_view path, const Outcome& outcome) {
  if (outcome.reply_tokens > 0)
    metrics_.count_first_token(outcome.report.queue_seconds + outcome.report.prefill_seconds);
  for (const std::string& line : outcome.log_lines) options_.log(format_text("{}: {}", path, line));
  options_.log(format_text("{}: {}", path, summary(outcome)));
}

}  // namespace ridge::server
