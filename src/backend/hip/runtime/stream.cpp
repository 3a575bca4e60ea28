#include "backend/hip/runtime/stream.h"

namespace ridge::hip {
namespace {

StreamHandle create_stream(const Adapter& adapter) {
  adapter.make_current();
  StreamHandle stream = nullptr;
  check(api().hipStreamCreateWithFlags(&stream, kStreamNonBlocking), "create a stream");
  return stream;
}

EventHandle create_event(bool timed) {
  EventHandle event = nullptr;
  check(api().hipEventCreateWithFlags(&event, timed ? 0 : kEventDisableTiming), "create an event");
  return event;
}

}  // namespace

Event::Event(bool timed) : handle_(create_event(timed), api().hipEventDestroy) {}

void Event::record(StreamHandle stream) const { check(api().hipEventRecord(handle_.get(), stream), "submit work"); }

bool Event::is_reached() const {
  const Status status = api().hipEventQuery(handle_.get());
  if (status == Status::NotReady) return false;
  check(status, "finish work");
  return true;
}

void Event::wait() const { check(api().hipEventSynchronize(handle_.get()), "finish work"); }

void Event::hold_up(StreamHandle stream) const {
  check(api().hipStreamWaitEvent(stream, handle_.get(), 0), "submit work");
}

double Event::seconds_since(const Event& earlier) const {
  float milliseconds = 0;
  check(api().hipEventElapsedTime(&milliseconds, earlier.handle_.get(), handle_.get()), "read the GPU's clock");
  return 1e-3 * milliseconds;
}

Streams::Streams(const Adapter& adapter, bool two)
    : main_(create_stream(adapter), api().hipStreamDestroy),
      second_(two ? create_stream(adapter) : nullptr, api().hipStreamDestroy) {}

StreamHandle Streams::fork() const {
  forked_.record(main());
  forked_.hold_up(second_.get());
  return second_.get();
}

void Streams::join() const {
  joined_.record(second_.get());
  joined_.hold_up(main());
}

}  // namespace ridge::hip
