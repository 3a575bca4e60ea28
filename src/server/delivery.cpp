#include "server/delivery.h"

#include <utility>

#include "server/slow_answer.h"

namespace ridge::server {

HttpResponse json_response(const Json& body, int status) { return {status, std::string(kJsonType), body.dump()}; }

Delivery::Delivery(Start start, Route route) : start_(std::move(start)), route_(std::move(route)) {}

std::optional<Refusal> Delivery::refusal_in(const Outcome& outcome) const {
  if (outcome.reason == Outcome::Reason::Cancelled) return stopping();
  if (outcome.reason != Outcome::Reason::Failed) return std::nullopt;
  return Refusal{outcome.is_refused() ? 400 : 500, outcome.report.failure.text(route_.names)};
}

// Returns when the reply has started, or after a long silence. False if the client has left.
bool Delivery::await_start() {
  while (!reply_ && !(reply_ = start_())) {
    if (route_.client_left()) {
      note_departure();
      return false;
    }
    if (silence_.seconds() > kLongestSilence) return true;
  }
  start_ = nullptr;  // and with it the request
  return true;
}

// Empty after a long silence, and nothing if the client has left.
std::optional<Update> Delivery::next_update() {
  if (!await_start()) return std::nullopt;
  if (!reply_) return Update();
  for (;;) {
    Update update = reply_->take(kBetweenLooks);
    if (update.outcome) {
      route_.on_end(*update.outcome);
    } else if (route_.client_left()) {
      note_departure();
      return std::nullopt;
    }
    if (update.outcome || !update.events.empty() || silence_.seconds() > kLongestSilence) return update;
  }
}

bool Delivery::stream(const HttpResponse::Write& write) {
  Responder& responder = *route_.responder;
  for (std::string text = responder.begin(prompt_tokens()); write(text);) {
    if (!text.empty()) silence_.lap();
    std::optional<Update> update = next_update();
    if (!update) return false;
    const std::optional<Outcome> outcome = update->outcome;
    text = responder.pass_on(std::move(*update));
    if (outcome) {
      const std::optional<Refusal> refusal = refusal_in(*outcome);
      return write(text + (refusal ? responder.fail(*refusal) : responder.end(*outcome)));
    }
    if (text.empty() && silence_.seconds() > kLongestSilence) text = responder.keep_alive();
  }
  note_departure();
  return false;
}

HttpResponse Delivery::streamed(const std::shared_ptr<Delivery>& delivery) {
  if (!delivery->await_start()) return {kClientLeft};
  const auto stream = [delivery](const HttpResponse::Write& write) {
    try {
      return delivery->stream(write);
    } catch (const std::exception&) {
      return write(delivery->route_.responder->fail(delivery->route_.refuse_late()));
    }
  };
  // Without a charset, some clients read text as Latin-1.
  return {.content_type = std::string(delivery->route_.responder->stream_type()) + "; charset=utf-8",
          .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
          .stream = stream};
}

HttpResponse Delivery::conclude(Update last) {
  const std::optional<Refusal> refusal = refusal_in(*last.outcome);
  if (refusal) return json_response(route_.describe_refusal(*refusal), refusal->status);
  return json_response(route_.responder->whole(std::move(last)));
}

bool Delivery::send_late(const HttpResponse::Write& write) {
  while (write(" ")) {
    silence_.lap();
    std::optional<Update> update = next_update();
    if (!update) return false;
    if (update->outcome) return !refusal_in(*update->outcome) && write(conclude(std::move(*update)).body);
  }
  note_departure();
  return false;
}

HttpResponse Delivery::whole(const std::shared_ptr<Delivery>& delivery) {
  std::optional<Update> first = delivery->next_update();
  if (!first) return {kClientLeft};
  if (first->outcome) return delivery->conclude(std::move(*first));
  return late_json([delivery](const HttpResponse::Write& write) {
    try {
      return delivery->send_late(write);
    } catch (const std::exception&) {
      delivery->route_.refuse_late();
      return false;
    }
  });
}

}  // namespace ridge::server
