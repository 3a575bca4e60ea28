#pragma once

// The callbacks through which the runtime reports to its caller, and learns that it should stop.

#include <functional>
#include <string_view>

#include "base/error.h"
#include "base/message.h"

namespace ridge {

class Placement;

struct Observer {
  // One line for the user. Any thread may call it, for as long as the model or device lives.
  MessageSink note = [](const Message&) {};

  // The device has failed, and the open requests with it. The scheduler's thread calls it.
  std::function<void()> failed = [] {};

  // The last open request has ended. The scheduler's thread calls it.
  std::function<void()> idle = [] {};

  // The others are called only while a model is tuned or loaded, on the thread that does so.

  // Each run of `progress` calls is closed by one `end_progress`, also if the work throws.
  std::function<void(std::string_view stage, double fraction)> progress = [](std::string_view, double) {};
  std::function<void()> end_progress = [] {};
  // Is asked after each report of progress, and between the steps of loading. True makes the work throw Interrupted.
  std::function<bool()> cancelled = [] { return false; };
  // The weights are on the device.
  std::function<void(const Placement&)> loaded = [](const Placement&) {};
};

inline void stop_if_cancelled(const Observer& observer) {
  if (observer.cancelled()) throw Interrupted();
}

}  // namespace ridge
