#pragma once

// The models of a server, which are loaded when requests ask for them, and the one queue of those requests.

#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/booking.h"
#include "runtime/cache_space.h"
#include "runtime/steward.h"

namespace ridge {

struct ModelSetOptions {
  uint32_t most_requests = 1;  // running or waiting, of all models; no recipe's own queue may be shorter
  CacheSpace cache;            // the one that the recipes have
  StewardOptions steward;
};

// Any number of threads may use it at once. It must outlive its bookings.
class ModelSet {
 public:
  explicit ModelSet(ModelSetOptions options);
  ~ModelSet();
  ModelSet(const ModelSet&) = delete;
  ModelSet& operator=(const ModelSet&) = delete;

  // Before any request: loads a model on this thread. Throws InputError, OutOfMemory or Interrupted.
  Residence load_first(const SharedRecipe& recipe, const Observer& observer);

  // A request needs one. Null if the queue is full, or the state is not Serving.
  std::shared_ptr<Booking> book();

  // Has the model unloaded as soon as it has no open requests.
  void dismiss(Digest key);
  // False if, after `patience`, a dismissed model without requests is still being unloaded.
  bool wait_for_dismissal(Digest key, std::chrono::milliseconds patience);

  struct Loaded {
    SharedRecipe recipe;  // of its latest request
    ModelCard card;
    double seconds_left = 0;  // if no other request comes
  };
  // The most recently used first.
  std::vector<Loaded> loaded() const;

  // The longest prompt that the model takes, if it has ever been loaded.
  std::optional<uint32_t> longest_context(Digest key) const;

  struct Status {
    Scheduler::State state = Scheduler::State::Serving;
    Message failure;
    WorkCounts work;  // of all models, since the start
    uint32_t models = 0;
    uint64_t models_bytes = 0;
    uint64_t loads = 0;
    uint64_t failed_loads = 0;
  };
  Status status() const;

  // Gives out no more bookings, and cancels the requests that are still open after `patience`. Returns when they have
  // ended and the caches are saved. One thread may call it.
  void close(std::chrono::seconds patience);

 private:
  uint32_t open_requests() const;

  uint32_t most_requests_;
  CacheSpace cache_;
  mutable ModelSlots slots_;
  Steward steward_;
  std::thread thread_;
};

}  // namespace ridge
