#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "engine/scheduler.h"
#include "server/access.h"
#include "server/api/apis.h"
#include "server/delivery.h"
#include "server/http.h"
#include "server/metrics.h"
#include "server/prompter.h"
#include "server/spellings.h"

namespace ridge::server {

struct ServiceOptions {
  ModelCard model;
  uint32_t vocabulary_size = 0;
  Access access;
  std::optional<uint64_t> seed;  // for requests that give none
  bool logs_requests = false;    // their bodies
  std::function<void(std::string_view)> log;
  uint32_t max_tokens = UINT32_MAX;  // of any reply
  SpellingFile spellings;
};

// The routes. Any number of threads may use it at once.
class Service {
 public:
  Service(ServiceOptions options, const Tokenizer& tokenizer, Prompter prompter, Scheduler& scheduler);

  // As HttpHandlers has them.
  std::optional<HttpResponse> screen(const HttpRequest& request);
  std::optional<HttpResponse> admit(HttpRequest& request);
  HttpResponse answer(const HttpRequest& request);

 private:
  HttpResponse route(const HttpRequest& request);
  std::optional<HttpResponse> inform(std::string_view path) const;
  HttpResponse health() const;
  Refusal no_place() const;
  HttpResponse answer_body(const HttpRequest& request, const std::string& path);
  std::shared_ptr<Delivery> generate(const HttpRequest& http, Exchange exchange, QueuePlace& place);
  Sampler make_sampler(const Request& request, bool thinks) const;
  void refuse_if_far_too_long(const Request& request) const;
  void require_fit(const Request& request, const Prompt& prompt) const;
  void record(std::string_view path, const Outcome& outcome);
  HttpResponse refuse(const HttpRequest& request, const Refusal& refusal) const;
  HttpResponse finish(const HttpRequest& request, HttpResponse response);

  ServiceOptions options_;
  Tokenizer tokenizer_;
  Prompter prompter_;
  Spellings spellings_;
  GrammarCompiler grammars_;
  Scheduler& scheduler_;
  Metrics metrics_;
  std::mutex large_bodies_;  // held while one is parsed and tokenized, which takes many times its size
};

}  // namespace ridge::server
