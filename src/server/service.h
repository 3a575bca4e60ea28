#pragma once

// Answers each route: HTTP in, the models' answers out.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "server/access.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/model_requests.h"

namespace ridge::server {

struct ServiceOptions {
  Access access;
  bool logs_requests = false;  // their bodies
  std::function<void(std::string_view)> log;
  SettingNames names = plain_name;  // for the remedies in refusals
};

// Any number of threads may use it at once. The models must outlive it, and it must outlive its responses.
class Service {
 public:
  Service(ServiceOptions options, Models models);

  // As HttpHandlers has them.
  std::optional<HttpResponse> screen(const HttpRequest& request);
  std::optional<HttpResponse> admit(HttpRequest& request);
  HttpResponse answer(const HttpRequest& request);

 private:
  // For a route that takes a body, but needs no model loaded.
  using Manage = HttpResponse (*)(const Service&, const HttpRequest&, const Json& body);
  static Manage management_route(std::string_view path);

  HttpResponse route(const HttpRequest& request);
  std::optional<HttpResponse> inform(std::string_view path) const;
  HttpResponse health() const;
  Refusal no_place() const;
  Refusal refusal_for_current_exception() const;
  std::string worded(const Message& message) const { return message.text(options_.names); }
  Json read_body(const HttpRequest& request, std::unique_lock<std::mutex>& turn) const;
  ModelRequests::Respond read_for_model(const HttpRequest& request, const std::string& path);
  Refusal logged(std::string_view path, Refusal refusal) const;
  HttpResponse refuse(const HttpRequest& request, const Refusal& refusal) const;
  HttpResponse finish(const HttpRequest& request, HttpResponse response);

  ServiceOptions options_;
  Models models_;
  Metrics metrics_;
  ModelRequests model_requests_;
  std::mutex large_bodies_;  // held while one is parsed and tokenized, which takes many times its size
};

}  // namespace ridge::server
