#pragma once

// Notices when the driver moves part of a model out of a card's memory, and decides how to bring it back.

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/message.h"

namespace ridge::gpu {

struct VramState {
  uint64_t displaced = 0;  // what this process put in VRAM, but is now in the host's memory
  uint64_t vacant = 0;     // what no program uses
};

// A loaded model, as far as it can change its use of VRAM.
class Tenant {
 public:
  virtual ~Tenant() = default;

  // Holds this much less than when it was loaded, as far as it held memory only for speed. Returns how much less.
  virtual uint64_t do_without(uint64_t bytes) = 0;

  // Moves displaced buffers into vacant VRAM.
  virtual void move_back() = 0;
};

class ResidencyWatch {
 public:
  using Clock = std::chrono::steady_clock;

  // Looking takes some system calls, so it is done once in `interval_seconds` at most.
  ResidencyWatch(std::function<VramState()> look, MessageSink tell, double interval_seconds);

  // To be called between steps.
  void tend(Tenant& tenant, Clock::time_point now);

 private:
  void recover(Tenant& tenant, VramState state);
  void regain(Tenant& tenant, VramState state);
  void announce_return();

  std::function<VramState()> look_;
  MessageSink tell_;
  Clock::duration interval_;
  Clock::time_point next_look_;
  bool announced_ = false;
  std::optional<VramState> stuck_;  // in which nothing more could be done
  uint64_t given_up_ = 0;
  uint32_t roomy_looks_ = 0;  // in a row
};

}  // namespace ridge::gpu
