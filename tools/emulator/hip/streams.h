#pragma once

// Streams, events and graphs.

#include <chrono>
#include <optional>
#include <thread>

#include "hip/calls.h"
#include "hip/timeline.h"

namespace emulator::hip {

// In its clocks, lanes have only a branch, and numbers count the nodes from 1.
struct Graph {
  static constexpr const char* kKind = "a graph";
  std::vector<Work> nodes;
};

struct ExecutableGraph {
  static constexpr const char* kKind = "an executable graph";
  std::vector<Work> nodes;
};

struct Capture {
  hipStreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  uint32_t branches = 1;
  bool invalidated = false;
  bool ended = false;
};

struct Stream {
  static constexpr const char* kKind = "a stream";

  void add(Action action);

  uint64_t id = 0;
  Clock clock;
  std::shared_ptr<Capture> capture;
  uint32_t branch = 0;  // of the capture, which began in branch 0
  Clock captured;
};

struct Event {
  static constexpr const char* kKind = "an event";
  using Time = std::optional<std::chrono::steady_clock::time_point>;

  bool timed = true;
  Clock clock;
  std::shared_ptr<Capture> capture;  // in which it was last recorded
  std::shared_ptr<Time> time;        // null until it is recorded, and empty until the stream comes to it
  bool queried = false;
};

Stream& stream_of(hipStream_t handle);
// For calls that a capture forbids, unless its mode is relaxed.
void refuse_during_capture(const std::string& deed);

}  // namespace emulator::hip
