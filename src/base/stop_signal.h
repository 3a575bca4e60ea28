// Lets a server shut down in order on a signal.

#pragma once

namespace ridge {

enum class StopReason { Terminate, Interrupt, Requested };

// While one lives, the first SIGTERM or Ctrl-C is only noted and a second ends the process. There may be one at a time.
class StopSignal {
 public:
  StopSignal();
  ~StopSignal();
  StopSignal(const StopSignal&) = delete;
  StopSignal& operator=(const StopSignal&) = delete;

  // Sleeps until a signal comes, or another thread calls `request`.
  StopReason wait();
  void request();
};

}  // namespace ridge
