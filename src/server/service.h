#pragma once

// Answers each route: HTTP in, a generator's events out.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "runtime/generator.h"
#include "server/access.h"
#include "server/api/apis.h"
#include "server/delivery.h"
#include "server/http.h"
#include "server/metrics.h"

namespace ridge::server {

struct ServiceOptions {
  Access access;
  bool logs_requests = false;  // their bodies
  std::function<void(std::string_view)> log;
  SettingNames names = plain_name;  // for the remedies in refusals
};

// Any number of threads may use it at once.
class Service {
 public:
  Service(ServiceOptions options, std::shared_ptr<Generator> generator);

  // As HttpHandlers has them.
  std::optional<HttpResponse> screen(const HttpRequest& request);
  std::optional<HttpResponse> admit(HttpRequest& request);
  HttpResponse answer(const HttpRequest& request);

 private:
  HttpResponse route(const HttpRequest& request);
  std::optional<HttpResponse> inform(std::string_view path) const;
  HttpResponse health() const;
  Refusal no_place() const;
  Refusal refusal_for_current_exception() const;
  std::string worded(const Message& message) const { return message.text(options_.names); }
  HttpResponse answer_body(const HttpRequest& request, const std::string& path);
  std::shared_ptr<Delivery> generate(const HttpRequest& http, Exchange exchange, QueuePlace& place);
  void record(std::string_view path, const Outcome& outcome);
  HttpResponse refuse(const HttpRequest& request, const Refusal& refusal) const;
  HttpResponse finish(const HttpRequest& request, HttpResponse response);

  ServiceOptions options_;
  std::shared_ptr<Generator> generator_;
  Metrics metrics_;
  std::mutex large_bodies_;  // held while one is parsed and tokenized, which takes many times its size
};

}  // namespace ridge::server
