#pragma once

// The runtime's streams, which run their work in order, and the events that mark places in them.

#include "backend/hip/runtime/adapter.h"
#include "backend/hip/runtime/api.h"

namespace ridge::hip {

class Event {
 public:
  // On the current device. One that is not timed is cheaper.
  explicit Event(bool timed);

  void record(StreamHandle stream) const;
  bool is_reached() const;
  void wait() const;

  // Later work of the stream waits for the place that was last recorded.
  void hold_up(StreamHandle stream) const;

  double seconds_since(const Event& earlier) const;

 private:
  Owned<EventHandle> handle_;
};

// A main stream and perhaps a second one, which takes work between a fork and a join.
class Streams {
 public:
  Streams(const Adapter& adapter, bool two);

  StreamHandle main() const { return main_.get(); }
  bool can_fork() const { return second_ != nullptr; }

  // Returns the second stream, which has waited for the main one's work so far.
  StreamHandle fork() const;
  void join() const;

 private:
  Owned<StreamHandle> main_;
  Owned<StreamHandle> second_;
  Event forked_{false};
  Event joined_{false};
};

}  // namespace ridge::hip
