#pragma once

// All that a GPU API must provide. The rest of backend/gpu/ is written against this.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/gpu/device_features.h"
#include "backend/gpu/dispatch.h"
#include "backend/gpu/resources.h"
#include "backend/gpu/runtime/heaps.h"
#include "graph/instruments.h"

namespace ridge::gpu {

class Buffer {
 public:
  virtual ~Buffer() = default;

  virtual uint64_t bytes() const = 0;

  // Equal for buffers that lie in one allocation of the driver's.
  virtual const void* block() const = 0;

  // Coherent with the device, but for Placement::Mirrored. Not for Placement::Device.
  template <class T>
  std::span<T> mapped() const {
    return {static_cast<T*>(host_address()), bytes() / sizeof(T)};
  }

 private:
  virtual void* host_address() const = 0;
};

// By BufferId. Programs that were loaded together share some.
using Buffers = std::vector<std::shared_ptr<Buffer>>;

struct CopyRegion {
  uint64_t from = 0;
  uint64_t to = 0;
  uint64_t bytes = 0;
};

// What comes after a Recording::publish.
enum class Consumer {
  AnyWork,
  Copies,  // the only one that a queue for copies takes
  Host,
};

// Commands that are recorded once and can then be submitted any number of times. They may overlap, also with earlier
// submissions, unless `publish` or `barrier` stands between them. It must not be changed or destroyed while it runs.
class Recording {
 public:
  virtual ~Recording() = default;

  // The pipeline must have been prepared. `arguments` stand in for the dispatch's own.
  virtual void dispatch(const Dispatch& dispatch, std::span<const uint32_t> arguments, const Buffers& buffers) = 0;
  virtual void copy(const Buffer& from, const Buffer& to, std::span<const CopyRegion> regions) = 0;
  virtual void fill(const Buffer& buffer, uint32_t word) = 0;

  // The consumer sees the results of all earlier work of the queue.
  virtual void publish(Consumer consumer) = 0;

  // Later dispatches see the results of earlier ones. `finished` has those since the last barrier, at least one.
  virtual void barrier(std::span<const Dispatch> finished) = 0;

  // What follows goes to the driver as another job, so that the desktop gets a turn and the driver's timeout restarts.
  virtual void split() = 0;

  // Each `stamp` notes when the dispatches before it have ended. The room for them is reserved first, and once.
  virtual void reserve_stamps(uint32_t count) = 0;
  virtual void stamp() = 0;

  // Of the last run, which must have ended: the seconds from each stamp to the next.
  virtual std::vector<double> stamped_seconds() const = 0;

  // Must come before it is submitted.
  virtual void finish() = 0;

  // Empties it for new commands, which is cheaper than making another.
  virtual void restart() = 0;
};

class Queue;

// Stands for a submission and all before it on the same queue. The default has always been reached.
struct Ticket {
  Queue* queue = nullptr;
  uint64_t number = 0;

  bool is_reached() const;
  void wait() const;
};

// In seconds, by the device's clock.
struct Interval {
  double start = 0;
  double end = 0;
};

// Starts recordings in the order in which they are submitted. One thread at a time may use it and its recordings.
class Queue {
 public:
  // One of several recordings that are submitted together.
  struct Part {
    const Recording* recording;
    bool timed = false;
    bool awaited = false;  // the last always is
  };

  virtual ~Queue() = default;

  virtual std::unique_ptr<Recording> record() = 0;

  // Later submissions see what the host has written to the first so many bytes of a Placement::Mirrored buffer.
  virtual void send(const Buffer& buffer, uint64_t bytes) = 0;

  // Does not wait. The recording starts once `after` is reached, if that is another queue's.
  virtual Ticket submit(const Recording& recording, Ticket after, bool timed) = 0;

  // The same for several in turn, with one call to the driver where it can. Returns a ticket for each awaited part.
  virtual std::vector<Ticket> submit_together(std::span<const Part> parts, Ticket after) {
    std::vector<Ticket> tickets;
    for (const Part& part : parts) {
      const Ticket ticket = submit(*part.recording, after, part.timed);
      if (part.awaited || &part == &parts.back()) tickets.push_back(ticket);
    }
    return tickets;
  }

  virtual bool has_reached(uint64_t number) const = 0;
  virtual void wait(uint64_t number) const = 0;

  // Waits for everything and reports no failure, so that it can run while one is being reported.
  virtual void drain() const noexcept = 0;

  // When each timed submission since the last call ran. They must have ended.
  virtual std::vector<Interval> take_intervals() = 0;
};

inline bool Ticket::is_reached() const { return queue == nullptr || queue->has_reached(number); }

inline void Ticket::wait() const {
  if (queue != nullptr) queue->wait(number);
}

// The kernels, compiled for one device with their constants.
class Pipelines {
 public:
  virtual ~Pipelines() = default;

  // Compiles those that are new, in parallel, and keeps them.
  virtual void prepare(const Dispatches& dispatches) = 0;

  // The same for many, which are then stored for later runs. One that fails is left to `prepare` to report.
  // Any threads may call it, also while work is recorded. They take turns in the order of their arrival.
  virtual void prepare_ahead(std::span<const PipelineKey> keys, const Instruments::Progress& progress) = 0;

  // Compiles each afresh, in parallel, and asks the driver about it.
  virtual std::vector<CompiledKernel> describe(std::span<const PipelineKey> keys,
                                               const Instruments::Progress& progress) const = 0;
};

// An open GPU. It must outlive its buffers and recordings.
class Device {
 public:
  virtual ~Device() = default;

  // Its fields about memory are as they were when the device was opened.
  virtual const DeviceInfo& info() const = 0;
  virtual const Features& features() const = 0;

  // Without the list of features.
  virtual DeviceDetails details() const = 0;

  // Asks the driver, on any thread.
  virtual Heaps heaps() const = 0;

  // Small buffers share a block, unless they ask to be `alone`. Throws OutOfMemory.
  virtual std::unique_ptr<Buffer> allocate(uint64_t bytes, Placement placement, bool alone = false) = 0;

  virtual Queue& queue() = 0;

  // The kernels' queue, unless the device was opened with another for copies.
  virtual Queue& copy_queue() = 0;

  // Another way into the kernels' queue, with tickets of its own, which another thread may use.
  virtual std::unique_ptr<Queue> share_queue() = 0;

  virtual Pipelines& pipelines() = 0;
};

}  // namespace ridge::gpu
