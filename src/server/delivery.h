#pragma once

#include <functional>
#include <memory>

#include "measure/stopwatch.h"
#include "server/api/apis.h"
#include "server/http.h"

namespace ridge::server {

// A reply on its way from the scheduler to a client. Dropping it cancels the work.
class Delivery {
 public:
  struct Route {
    std::unique_ptr<Responder> responder;
    DescribeRefusal describe_refusal = nullptr;
    std::function<bool()> client_left;
    std::function<void(const Outcome&)> on_end;  // called once; without the counts if the client left
  };

  Delivery(std::shared_ptr<Generation> generation, uint32_t prompt_tokens, Route route);
  ~Delivery() { generation_->cancel(); }
  Delivery(const Delivery&) = delete;
  Delivery& operator=(const Delivery&) = delete;

  static HttpResponse streamed(const std::shared_ptr<Delivery>& delivery);

  // Waits a few seconds for the reply. After that the headers go out, and spaces before the JSON keep the line alive.
  // If the reply then fails, the connection is broken: under status 200, clients would take an error for a reply.
  static HttpResponse whole(const std::shared_ptr<Delivery>& delivery);

 private:
  void note_departure() const { route_.on_end({.prompt_tokens = prompt_tokens_}); }
  std::optional<Update> next_update();
  bool stream(const HttpResponse::Write& write);
  bool send_late(const HttpResponse::Write& write);
  HttpResponse conclude(Update last);

  std::shared_ptr<Generation> generation_;
  uint32_t prompt_tokens_;
  Route route_;
  Stopwatch silence_;
};

HttpResponse json_response(const Json& body, int status = 200);

}  // namespace ridge::server
