#include "server/slow_answer.h"

#include <atomic>
#include <future>
#include <memory>
#include <utility>

#include "measure/stopwatch.h"

namespace ridge::server {
namespace {

// Dropping it abandons the work, and waits for its end.
class RunningAnswer {
 public:
  enum class State { Ready, Silent, ClientLeft };

  explicit RunningAnswer(SlowAnswer answer)
      : answer_(std::move(answer)), json_(std::async(std::launch::async, [this] {
          // What the work holds is let go when it ends, however slowly the client reads.
          return std::exchange(answer_.work, nullptr)([this] { return is_abandoned_.load(); });
        })) {}
  ~RunningAnswer() { is_abandoned_ = true; }
  RunningAnswer(const RunningAnswer&) = delete;
  RunningAnswer& operator=(const RunningAnswer&) = delete;

  State wait() const {
    for (const Stopwatch silence; json_.wait_for(kBetweenLooks) != std::future_status::ready;) {
      if (answer_.client_left()) return State::ClientLeft;
      if (silence.seconds() > kLongestSilence) return State::Silent;
    }
    return State::Ready;
  }

  std::string take() { return json_.get(); }

  bool send_late(const HttpResponse::Write& write) {
    State state = State::Silent;
    while (state == State::Silent && write(" ")) state = wait();
    try {
      return state == State::Ready && write(take());
    } catch (const std::exception&) {
      answer_.on_late_failure();
      return false;
    }
  }

 private:
  SlowAnswer answer_;
  std::atomic<bool> is_abandoned_ = false;
  std::future<std::string> json_;
};

}  // namespace

HttpResponse respond(SlowAnswer answer) {
  const auto running = std::make_shared<RunningAnswer>(std::move(answer));
  const RunningAnswer::State state = running->wait();
  if (state == RunningAnswer::State::ClientLeft) return {kClientLeft};
  if (state == RunningAnswer::State::Ready) return {200, std::string(kJsonType), running->take()};
  return late_json(std::bind_front(&RunningAnswer::send_late, running));
}

HttpResponse late_json(std::function<bool(const HttpResponse::Write&)> stream) {
  return {
      .content_type = std::string(kJsonType), .headers = {{"X-Accel-Buffering", "no"}}, .stream = std::move(stream)};
}

}  // namespace ridge::server
