#pragma once

// Works out how the next turn's prompt will start, so that the engine can read it before it comes.

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "runtime/prompt/prompter.h"
#include "runtime/prompt/spellings.h"

namespace ridge {

// Rendering a long conversation takes a while, so it has a thread of its own, and no client waits for it.
class Forecaster {
 public:
  // Any thread may use it, also once the forecaster has gone.
  class Inbox {
   public:
    // The turn's last message is its reply.
    void post(Request turn);

   private:
    friend class Forecaster;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Request> turns_;
    bool is_closed_ = false;
  };

  // `expect` is called on that thread. The references must outlive the forecaster.
  Forecaster(const Prompter& prompter, Spellings& spellings, std::function<void(Prepared)> expect);
  ~Forecaster();
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  const std::shared_ptr<Inbox>& inbox() const { return inbox_; }

 private:
  void work();
  void forecast(Request turn);
  Prepared before_last_message(const Request& request);

  const Prompter& prompter_;
  Spellings& spellings_;
  std::function<void(Prepared)> expect_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::thread thread_;
};

}  // namespace ridge
