#pragma once

// What a server's requests and its steward share: each model's state, and who waits for it.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <vector>

#include "runtime/device_sharing.h"
#include "runtime/hosted_model.h"

namespace ridge {

// A request's wish to use a model.
struct ModelClaim {
  std::optional<double> keep_alive;
  uint32_t context = 0;  // that the model must be loaded with
  bool is_granted = false;
  std::exception_ptr failure;
};

struct ModelSlot {
  using Clock = std::chrono::steady_clock;

  explicit ModelSlot(SharedRecipe first) : recipe(std::move(first)), keep_alive(recipe->keep_alive) {}

  // The requests in its scheduler.
  uint32_t jobs() const;
  // Negative once it has been idle for its whole keep-alive.
  double seconds_left() const;
  // Notes the time if its last request has ended.
  void note_if_idle();
  // Whether it is loaded with the context that the claim needs, or the most that it can have.
  bool suits(const ModelClaim& claim) const;
  // Grants the claims that it suits, unless it is leaving. False if there are none.
  bool grant_waiting();
  void fail_waiting(const std::exception_ptr& failure);

  // A model that is not loaded counts as it would be alone, which must be known.
  const MemoryFootprint& footprint() const { return residence ? residence->footprint : *alone; }
  // Each amount includes the driver's share, as a memory limit does.
  MemoryWants wants_on(const DeviceChoice& device) const;
  // The memory limit of each of the footprint's parts on the device, by index, if together they may take so much.
  std::map<size_t, uint64_t> limits_within(const DeviceChoice& device, uint64_t bytes) const;

  SharedRecipe recipe;  // of the latest request
  HostedModel model;    // for the steward alone, which needs no lock for it
  std::optional<Residence> residence;
  std::optional<MemoryFootprint> alone;  // with its device to itself, once that is known
  uint32_t longest_context = 0;          // that it can be loaded with; 0 until it has been loaded
  uint32_t needed_context = 0;           // by the conversations since it last expired

  std::vector<ModelClaim*> waiting;
  uint32_t holders = 0;  // claims that were granted
  bool is_busy = false;  // from a grant until it has neither holders nor jobs
  double keep_alive;
  Clock::time_point last_used = Clock::now();

  bool is_leaving = false;  // so it takes no new request
  bool is_closed = false;   // its pointers may no longer be used
  bool has_failed = false;
  bool returns = false;  // it was unloaded only to be loaded with less memory
};

// The mutex guards all of it. It may be held while a scheduler's is taken, but not the other way round.
struct ModelSlots {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<Digest, ModelSlot> by_key;
  std::deque<ModelSlot*> line;  // those that wait to be loaded, or to take requests again

  Scheduler::State state = Scheduler::State::Serving;
  Message failure;
  bool cancels = false;  // no more is loaded or granted

  uint32_t bookings = 0;  // that no scheduler counts
  WorkCounts past_work;   // of the models that have been unloaded
  uint64_t loads = 0;
  uint64_t failed_loads = 0;
};

// Adds the counts, but not the sizes of the cache.
void add_work(WorkCounts& sum, const WorkCounts& more);

}  // namespace ridge
