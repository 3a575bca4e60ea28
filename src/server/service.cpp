#include "server/service.h"

#include <map>
#include <utility>

#include "base/letter_case.h"
#include "base/printable.h"
#include "base/setting.h"
#include "base/utf8.h"
#include "server/api/ollama_models.h"
#include "server/api/ollama_pull.h"
#include "server/content_coding.h"
#include "server/delivery.h"
#include "server/page/clients.h"
#include "server/page/page.h"
#include "server/routes.h"

namespace ridge::server {
namespace {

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

}  // namespace

Service::Service(ServiceOptions options, Models models)
    : options_(std::move(options)), models_(models), model_requests_(models, metrics_, options_.log, options_.names) {}

std::optional<HttpResponse> Service::screen(const HttpRequest& request) {
  std::optional<Refusal> refusal = options_.access.check_site(request, options_.names);
  if (!refusal && request.method == "OPTIONS") return finish(request, {204});
  if (!refusal && canonical_path(request.path) != "/health") refusal = options_.access.check_key(request);
  if (!refusal) refusal = check_transport(request);
  if (!refusal) return std::nullopt;
  return finish(request, refuse(request, *refusal));
}

std::optional<HttpResponse> Service::admit(HttpRequest& request) {
  request.booking = models_.set.book();
  if (request.booking) return std::nullopt;
  return finish(request, refuse(request, no_place()));
}

Refusal Service::no_place() const {
  if (models_.set.status().state != Scheduler::State::Serving) return stopping();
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
  } catch (const Interrupted&) {
    return stopping();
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

// Returns it fit for the client.
Refusal Service::logged(std::string_view path, Refusal refusal) const {
  // The message of a 400 may quote the request.
  const std::string reason = refusal.overflows() ? "the prompt is longer than the context"
                             : refusal.status == 400 && !options_.logs_requests ? "bad request"
                                                                                : refusal.message;
  options_.log(format_text("{} {}: {}", printable(path), refusal.status, reason));
  refusal.message = unicode::as_utf8(refusal.message);
  return refusal;
}

HttpResponse Service::refuse(const HttpRequest& request, const Refusal& refusal) const {
  HttpResponse response = json_response(dialect_of(request)(logged(request.path, refusal)), refusal.status);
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

Service::Manage Service::management_route(std::string_view path) {
  static const std::map<std::string_view, Manage> routes{
      {"/api/show", [](const Service& service, const HttpRequest& /*request*/,
                       const Json& body) { return json_response(show_model(service.models_, body)); }},
      {"/v1/connect",
       [](const Service& service, const HttpRequest& /*request*/, const Json& body) {
         return json_response(describe_clients(body, service.options_.access.api_key.has_value()));
       }},
      {"/api/pull",
       [](const Service& service, const HttpRequest& request, const Json& body) {
         const ServiceOptions& options = service.options_;
         const auto is_stopping = [&] { return service.models_.set.status().state != Scheduler::State::Serving; };
         return ollama_pull(request, body,
                            {options.access, service.models_.served, options.log, options.names, is_stopping});
       }},
  };
  const auto route = routes.find(path);
  return route == routes.end() ? nullptr : route->second;
}

HttpResponse Service::route(const HttpRequest& request) {
  const std::string path = canonical_path(request.path);
  if (std::optional<HttpResponse> response = inform(path)) return std::move(*response);
  const Manage manage = management_route(path);
  if (manage == nullptr && !ModelRequests::takes(path)) {
    const std::string nothing =
        format_text("there is nothing at {}; docs/apis.md lists the routes", printable(request.path));
    throw Refused(refuse_missing_ollama_route(path).value_or(Refusal{404, nothing}));
  }
  // With a model named, /api/show needs no name and so no body.
  if (path == "/api/show" && request.body.empty()) return manage(*this, request, Json::object());
  if (request.method != "POST") {
    HttpResponse response = refuse(request, {405, "this route takes a JSON body; send it with POST"});
    response.headers["Allow"] = "POST";
    return response;
  }
  if (manage == nullptr) return read_for_model(request, path)();
  std::unique_lock turn(large_bodies_, std::defer_lock);
  const Json body = read_body(request, turn);
  if (turn) turn.unlock();
  return manage(*this, request, body);
}

// Takes the turn if the body is large. Null if the client has left meanwhile.
Json Service::read_body(const HttpRequest& request, std::unique_lock<std::mutex>& turn) const {
  const std::optional<std::string> expanded = decompress(request.body, request.header("content-encoding"));
  const std::string& text = expanded ? *expanded : request.body;
  if (text.size() > kLargestSmallBody) {
    turn.lock();
    if (request.client_left()) return {};
  }
  Json body = parse_body(text);
  if (options_.logs_requests) options_.log(format_text("{} {}", canonical_path(request.path), body.dump()));
  return body;
}

// The body and its turn are given up before the request waits for its model.
ModelRequests::Respond Service::read_for_model(const HttpRequest& request, const std::string& path) {
  std::shared_ptr<Booking> booking = request.booking ? request.booking : models_.set.book();
  if (!booking) throw Refused(no_place());
  std::unique_lock turn(large_bodies_, std::defer_lock);
  const Json body = read_body(request, turn);
  if (body.is_null()) return [] { return HttpResponse{kClientLeft}; };
  return model_requests_.read({.path = path,
                               .body = body,
                               .booking = std::move(booking),
                               .client_left = request.client_left,
                               .large_bodies = turn ? &large_bodies_ : nullptr,
                               .dialect = dialect_of(request),
                               .refuse_late = [this, path] { return logged(path, refusal_for_current_exception()); }});
}

// The routes that need no body.
std::optional<HttpResponse> Service::inform(std::string_view path) const {
  constexpr std::string_view kOneModel = "/v1/models/";
  if (path == "/") return page();
  if (path == "/health") return health();
  if (path == "/metrics")
    return HttpResponse{200, "text/plain; version=0.0.4; charset=utf-8", metrics_.report(models_.set.status())};
  if (path == "/v1/cache_misses") return json_response(model_requests_.misses().list());
  if (path == "/v1/models") return json_response(list_models(models_));
  if (path.starts_with(kOneModel)) {
    const SharedRecipe recipe = require_model(models_, path.substr(kOneModel.size()), ModelKind::Chat);
    return json_response(describe_model(models_, *recipe));
  }
  if (path == "/api/tags") return json_response(list_tags(models_));
  if (path == "/api/ps") return json_response(list_loaded_models(models_));
  if (path == "/api/version") return json_response(ollama_version());
  return std::nullopt;
}

HttpResponse Service::health() const {
  const Scheduler::State state = models_.set.status().state;
  if (state == Scheduler::State::Serving) return json_response({{"status", "ok"}});
  return json_response({{"status", state == Scheduler::State::Closing ? "stopping" : "failed"}}, 503);
}

}  // namespace ridge::server
