#include "hip/streams.h"

#include <utility>

namespace emulator::hip {
namespace {

// An illegal call also spoils the capture.
void forbid_in(const std::shared_ptr<Capture>& capture, hipError_t error, const std::string& deed) {
  if (capture != nullptr) capture->invalidated = true;
  require(capture == nullptr, error, deed + " is not allowed during a capture");
}

Event& event_outside_capture(hipEvent_t handle) {
  Event& event = handles<Event>().at(handle);
  forbid_in(event.capture, hipErrorCapturedEvent, "asking for an event that was recorded there");
  return event;
}

void join(Stream& stream, const Event& event) {
  require(!event.capture->ended, hipErrorInvalidValue, "a stream waits for an event of a capture that has ended");
  if (stream.capture == nullptr) {
    stream.capture = event.capture;
    stream.branch = event.capture->branches++;
    stream.captured = {};
  }
  if (stream.capture != event.capture) forbid_in(stream.capture, hipErrorStreamCaptureMerge, "joining another capture");
  stream.captured.include(event.clock);
}

}  // namespace

void Stream::add(Action action) {
  if (capture == nullptr) {
    clock.last[{id}] = the<Timeline>().last_number() + 1;
    return the<Timeline>().add({{id}, clock, std::move(action)});
  }
  require(!capture->invalidated, hipErrorStreamCaptureInvalidated);
  captured.last[{0, branch}] = capture->graph.nodes.size() + 1;
  capture->graph.nodes.push_back({{0, branch}, captured, std::move(action)});
}

Stream& stream_of(hipStream_t handle) {
  if (handle == nullptr) stop("the null stream is not emulated");
  return handles<Stream>().at(handle);
}

void refuse_during_capture(const std::string& deed) {
  for (const auto& [handle, stream] : handles<Stream>().all()) {
    if (stream.capture == nullptr || stream.capture->mode == hipStreamCaptureModeRelaxed) continue;
    if (stream.capture->mode == hipStreamCaptureModeGlobal || stream.capture->thread == std::this_thread::get_id())
      forbid_in(stream.capture, hipErrorStreamCaptureUnsupported, deed);
  }
}

HIP_CALL hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return call([&] {
    require(flags == hipStreamDefault || flags == hipStreamNonBlocking, hipErrorInvalidValue);
    handles<Stream>().add(stream, {});
    stream_of(*stream).id = std::bit_cast<uint64_t>(*stream);
  });
}

HIP_CALL hipStreamDestroy(hipStream_t stream) {
  return call([&] {
    the<Timeline>().wait_for({});
    if (const auto& capture = stream_of(stream).capture) capture->invalidated = true;
    handles<Stream>().remove(stream);
  });
}

HIP_CALL hipStreamSynchronize(hipStream_t stream) {
  return call([&] {
    forbid_in(stream_of(stream).capture, hipErrorStreamCaptureUnsupported, "waiting for its stream");
    refuse_during_capture("waiting for a stream");
    the<Timeline>().wait_for(stream_of(stream).clock);
  });
}

HIP_CALL hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return call([&] {
    require(flags == 0, hipErrorInvalidValue);
    Stream& waiting = stream_of(stream);
    const Event& awaited = handles<Event>().at(event);
    if (awaited.capture != nullptr) return join(waiting, awaited);
    if (awaited.time == nullptr) return;
    forbid_in(waiting.capture, hipErrorStreamCaptureIsolation, "waiting for an event from outside");
    waiting.clock.include(awaited.clock);
  });
}

HIP_CALL hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return call([&] {
    constexpr unsigned kKnown = hipEventBlockingSync | hipEventDisableTiming | hipEventDisableSystemFence |
                                hipEventReleaseToDevice | hipEventReleaseToSystem;
    require((flags & ~kKnown) == 0, hipErrorInvalidValue);
    handles<Event>().add(event, {(flags & hipEventDisableTiming) == 0});
  });
}

HIP_CALL hipEventDestroy(hipEvent_t event) {
  return call([&] { handles<Event>().remove(event); });
}

HIP_CALL hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return call([&] {
    Stream& queue = stream_of(stream);
    Event& mark = handles<Event>().at(event);
    mark = {mark.timed, queue.captured, queue.capture, std::make_shared<Event::Time>()};
    if (queue.capture != nullptr) return;
    queue.add([time = mark.time](Dispatcher&, const Order&) { *time = std::chrono::steady_clock::now(); });
    mark.clock = queue.clock;
  });
}

// The first answer is that the work is still running.
HIP_CALL hipEventQuery(hipEvent_t event) {
  return call([&] {
    Event& mark = event_outside_capture(event);
    if (mark.time == nullptr) return;
    require(mark.time->has_value() || std::exchange(mark.queried, true), hipErrorNotReady);
    the<Timeline>().wait_for(mark.clock);
  });
}

HIP_CALL hipEventSynchronize(hipEvent_t event) {
  return call([&] { the<Timeline>().wait_for(event_outside_capture(event).clock); });
}

HIP_CALL hipEventElapsedTime(float* ms, hipEvent_t start, hipEvent_t stop) {
  return call([&] {
    const auto time_of = [](hipEvent_t handle) {
      const Event& event = event_outside_capture(handle);
      require(event.timed && event.time != nullptr, hipErrorInvalidHandle, "an event has no time");
      const Event::Time time = *event.time;
      if (!time) throw Refusal{hipErrorNotReady};
      return *time;
    };
    *ms = std::chrono::duration<float, std::milli>(time_of(stop) - time_of(start)).count();
  });
}

HIP_CALL hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return call([&] {
    Stream& origin = stream_of(stream);
    require(mode >= hipStreamCaptureModeGlobal && mode <= hipStreamCaptureModeRelaxed, hipErrorInvalidValue);
    require(origin.capture == nullptr, hipErrorIllegalState, "the stream is being captured already");
    origin.capture = std::make_shared<Capture>(mode, std::this_thread::get_id());
    origin.branch = 0;
    origin.captured = {};
  });
}

HIP_CALL hipStreamEndCapture(hipStream_t stream, hipGraph_t* pGraph) {
  return call([&] {
    const Stream& origin = stream_of(stream);
    const std::shared_ptr<Capture> capture = origin.capture;
    require(capture != nullptr, hipErrorIllegalState, "the stream is not being captured");
    require(origin.branch == 0, hipErrorStreamCaptureUnmatched, "a capture ends in another stream than it began");
    require(capture->mode == hipStreamCaptureModeRelaxed || capture->thread == std::this_thread::get_id(),
            hipErrorStreamCaptureWrongThread);
    capture->ended = true;
    for (auto& [handle, member] : handles<Stream>().all()) {
      if (member.capture == capture) member.capture = nullptr;
    }
    *pGraph = nullptr;
    require(!capture->invalidated, hipErrorStreamCaptureInvalidated);
    for (const Work& node : capture->graph.nodes) {
      require(origin.captured.covers(node.lane, node.clock.last.at(node.lane)), hipErrorStreamCaptureUnjoined,
              "a capture ends before one of its streams has joined the first");
    }
    handles<Graph>().add(pGraph, std::move(capture->graph));
  });
}

HIP_CALL hipGraphInstantiateWithFlags(hipGraphExec_t* pGraphExec, hipGraph_t graph, unsigned long long flags) {
  return call([&] {
    require(flags == 0, hipErrorInvalidValue);
    handles<ExecutableGraph>().add(pGraphExec, {handles<Graph>().at(graph).nodes});
  });
}

HIP_CALL hipGraphLaunch(hipGraphExec_t graphExec, hipStream_t stream) {
  return call([&] {
    Stream& queue = stream_of(stream);
    forbid_in(queue.capture, hipErrorStreamCaptureUnsupported, "launching a graph");
    const Clock before = queue.clock;
    const uint64_t base = the<Timeline>().last_number();
    for (const Work& node : handles<ExecutableGraph>().at(graphExec).nodes) {
      Work work{{queue.id, node.lane.branch}, before, node.action};
      for (const auto& [lane, number] : node.clock.last) work.clock.last[{queue.id, lane.branch}] = base + number;
      queue.clock.include(work.clock);
      the<Timeline>().add(std::move(work));
    }
  });
}

HIP_CALL hipGraphDestroy(hipGraph_t graph) {
  return call([&] { handles<Graph>().remove(graph); });
}

HIP_CALL hipGraphExecDestroy(hipGraphExec_t graphExec) {
  return call([&] { handles<ExecutableGraph>().remove(graphExec); });
}

}  // namespace emulator::hip
