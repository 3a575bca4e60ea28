#include "server/service.h"

#include <map>
#include <utility>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/utf8.h"
#include "server/content_coding.h"
#include "server/page/clients.h"
#include "server/page/page.h"
#include "server/routes.h"

namespace ridge::server {
namespace {

const std::map<std::string_view, Json (*)(const ModelCard&)> kDescriptions{
    {"/v1/models", list_models}, {"/api/tags", ollama_tags},       {"/api/ps", ollama_running},
    {"/api/show", ollama_show},  {"/api/version", ollama_version},
};

DescribeRefusal dialect_of(const HttpRequest& request) {
  const std::string path = canonical_path(request.path);
  if (path.starts_with("/api/")) return ollama_refusal;
  const bool is_anthropic = path.starts_with("/v1/messages") ||
                            (generating_route(path) == nullptr && !request.header("anthropic-version").empty());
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

std::string summary(const Outcome& outcome, SettingNames names) {
  constexpr std::string_view kReasons[] = {"stop", "stop string", "tool calls", "length", "context full"};
  const JobReport& report = outcome.report;
  if (outcome.reason == Outcome::Reason::Failed) return format_text("failed: {}", report.failure.text(names));
  if (outcome.reason == Outcome::Reason::Cancelled) return format_text("prompt {}; cancelled", outcome.prompt_tokens);
  std::string line = format_text("prompt {} ({} cached) in {:.2f} s; reply {}", outcome.prompt_tokens,
                                 report.cached_tokens, report.prefill_seconds, outcome.reply_tokens);
  if (outcome.reply_tokens > 1)
    line += format_text(" at {:.1f} tok/s", outcome.decoded_tokens() / report.decode_seconds);
  if (report.drafts.drafted() > 0) line += ", " + describe(report.drafts);
  return format_text("{}; {}", line, kReasons[static_cast<size_t>(outcome.reason)]);
}

}  // namespace

Service::Service(ServiceOptions options, std::shared_ptr<Generator> generator)
    : options_(std::move(options)), generator_(std::move(generator)) {}

std::optional<HttpResponse> Service::screen(const HttpRequest& request) {
  std::optional<Refusal> refusal = options_.access.check_site(request, options_.names);
  if (!refusal && request.method == "OPTIONS") return finish(request, {204});
  if (!refusal && canonical_path(request.path) != "/health") refusal = options_.access.check_key(request);
  if (!refusal) refusal = check_transport(request);
  if (!refusal) return std::nullopt;
  return finish(request, refuse(request, *refusal));
}

std::optional<HttpResponse> Service::admit(HttpRequest& request) {
  request.place = generator_->reserve();
  if (request.place) return std::nullopt;
  return finish(request, refuse(request, no_place()));
}

Refusal Service::no_place() const {
  if (generator_->status().state != Scheduler::State::Serving) return stopping();
  return {429, worded(Message::format("the queue is full; try again, or raise {}", Setting::QueueLength))};
}

HttpResponse Service::answer(const HttpRequest& request) {
  try {
    return finish(request, route(request));
  } catch (const std::exception&) {
    return finish(request, refuse(request, refusal_for_current_exception()));
  }
}

Refusal Service::refusal_for_current_exception() const {
  try {
    throw;
  } catch (const Refused& error) {
    return error.refusal;
  } catch (const PromptTooLong& error) {
    return {400, worded(Message::format("shorten it, or start the server with a larger {}", Setting::Context)),
            error.tokens, error.context};
  } catch (const NoChatTemplate& error) {
    return {400, worded(Message::format("{}; use /v1/completions, or start the server with {} FILE",
                                        error.message().cause(), Setting::Template))};
  } catch (const InputError& error) {
    return {400, worded(error.message())};
  } catch (const std::exception& error) {
    return {500, worded(ridge::message_of(error))};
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
  if (path == "/v1/connect") {
    return json_response(describe_clients(parse_body(request.body), options_.access.api_key.has_value()));
  }
  if (generating_route(path) == nullptr && counting_route(path) == nullptr) {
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
  const std::shared_ptr<QueuePlace> place = request.place ? request.place : generator_->reserve();
  if (!place) throw Refused(no_place());
  const std::optional<std::string> expanded = decompress(request.body, request.header("content-encoding"));
  const std::string& text = expanded ? *expanded : request.body;
  std::unique_lock turn(large_bodies_, std::defer_lock);
  if (text.size() > kLargestSmallBody) {
    turn.lock();
    if (request.client_left()) return {kClientLeft};
  }
  const Json body = parse_body(text);
  if (options_.logs_requests) options_.log(format_text("{} {}", path, body.dump()));

  const ModelCard& model = generator_->card();
  if (const ReadRequest read = counting_route(path)) {
    return json_response({{"object", path.starts_with("/v1/responses") ? "response.input_tokens" : Json()},
                          {"input_tokens", generator_->count_prompt_tokens(read(body, model).request)}});
  }
  if (const Json loaded = path.starts_with("/api/") ? ollama_loaded(body, model) : Json(); !loaded.is_null()) {
    return json_response(loaded);
  }
  Exchange exchange = generating_route(path)(body, model);
  const bool streams = exchange.request.stream;
  const std::shared_ptr<Delivery> delivery = generate(request, std::move(exchange), *place);
  if (turn) turn.unlock();
  return streams ? Delivery::streamed(delivery) : Delivery::whole(delivery);
}

// The routes that need no body.
std::optional<HttpResponse> Service::inform(std::string_view path) const {
  const ModelCard& model = generator_->card();
  if (path == "/") return page();
  if (path == "/health") return health();
  if (path == "/metrics") {
    return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8", metrics_.report(generator_->status().counts)};
  }
  if (path.starts_with("/v1/models/")) return json_response(describe_model(model));
  if (kDescriptions.contains(path)) return json_response(kDescriptions.at(path)(model));
  return std::nullopt;
}

HttpResponse Service::health() const {
  const Scheduler::Status status = generator_->status();
  if (status.state == Scheduler::State::Serving) return json_response({{"status", "ok"}});
  return json_response({{"status", status.state == Scheduler::State::Closing ? "stopping" : "failed"}}, 503);
}

std::shared_ptr<Delivery> Service::generate(const HttpRequest& http, Exchange exchange, QueuePlace& place) {
  const std::string path = canonical_path(http.path);
  for (const std::string& line : exchange.request.log_lines)
    options_.log(format_text("{}: {}", path, printable(line, 300)));
  std::unique_ptr<Reply> reply = generator_->generate(exchange.request, generator_->prepare(exchange.request), place);
  if (!reply) throw Refused(stopping());
  return std::make_shared<Delivery>(std::move(reply),
                                    Delivery::Route{std::move(exchange.responder), dialect_of(http), http.client_left,
                                                    std::bind_front(&Service::record, this, path), options_.names});
}

void Service::record(std::string_view path, const Outcome& outcome) {
  if (outcome.reply_tokens > 0)
    metrics_.count_first_token(outcome.report.queue_seconds + outcome.report.prefill_seconds);
  for (const std::string& line : outcome.log_lines) options_.log(format_text("{}: {}", path, line));
  options_.log(format_text("{}: {}", path, summary(outcome, options_.names)));
}

}  // namespace ridge::server
