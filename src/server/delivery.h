#pragma once

// Carries a reply's events to an HTTP client, and keeps the connection alive meanwhile.

#include <functional>
#include <memory>

#include "measure/stopwatch.h"
#include "runtime/reply.h"
#include "server/api/apis.h"
#include "server/http.h"

namespace ridge::server {

// Dropping it cancels the work.
class Delivery {
 public:
  struct Route {
    std::unique_ptr<Responder> responder;
    DescribeRefusal describe_refusal = nullptr;
    std::function<bool()> client_left;
    std::function<void(const Outcome&)> on_end;  // called once; without the counts if the client left
    std::function<Refusal()> refuse_late;        // words the current exception
    SettingNames names = plain_name;
  };

  // Waits a moment for the model, and is null if that is not ready. Until the headers have gone out, what it throws
  // reaches the caller.
  using Start = std::function<std::unique_ptr<Reply>()>;

  Delivery(Start start, Route route);

  // The headers wait a few seconds for a model that is being loaded.
  static HttpResponse streamed(const std::shared_ptr<Delivery>& delivery);

  // Waits a few seconds for the reply. After that the headers go out, and spaces before the JSON keep the line alive.
  // If the reply then fails, the connection is broken: under status 200, clients would take an error for a reply.
  static HttpResponse whole(const std::shared_ptr<Delivery>& delivery);

 private:
  uint32_t prompt_tokens() const { return reply_ ? reply_->prompt_tokens() : 0; }
  void note_departure() const { route_.on_end({.prompt_tokens = prompt_tokens()}); }
  bool await_start();
  std::optional<Refusal> refusal_in(const Outcome& outcome) const;
  std::optional<Update> next_update();
  bool stream(const HttpResponse::Write& write);
  bool send_late(const HttpResponse::Write& write);
  HttpResponse conclude(Update last);

  Start start_;
  std::unique_ptr<Reply> reply_;
  Route route_;
  Stopwatch silence_;
};

HttpResponse json_response(const Json& body, int status = 200);

}  // namespace ridge::server
