#pragma once

// Packs the inputs of many callers into batches, for a plan that yields vectors.

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/engine.h"

namespace ridge {

using TokenLists = std::vector<std::vector<uint32_t>>;

struct VectorBatcherOptions {
  // Which of an input's rows is its output. A plan that takes a mean may have either.
  bool takes_first_row = false;
  bool takes_mean = false;
  std::function<void()> on_failure;  // called on the batcher's thread, after the open calls have failed
};

// Its thread alone uses the engine. Any number of threads may call it, and their inputs take turns, so that a short
// request waits for at most a batch or two of a long one.
class VectorBatcher {
 public:
  VectorBatcher(Engine& engine, VectorBatcherOptions options);
  ~VectorBatcher();
  VectorBatcher(const VectorBatcher&) = delete;
  VectorBatcher& operator=(const VectorBatcher&) = delete;

  // The inputs' vectors, one after another. Each input has 1 to Capacity::context tokens of the model's, and without a
  // cache at most Capacity::rows. Throws Interrupted once `cancelled` is true, or after `close`.
  std::vector<float> compute(TokenLists inputs, const std::function<bool()>& cancelled);

  void close();
  bool has_failed() const;

 private:
  struct Call {
    TokenLists inputs;
    std::vector<float> vectors;
    size_t taken = 0;
    size_t finished = 0;
    bool is_abandoned = false;
  };

  struct Item {
    std::shared_ptr<Call> call;
    size_t index = 0;

    std::span<const uint32_t> tokens() const { return call->inputs[index]; }
  };

  void serve();
  std::vector<Item> take_batch();
  uint32_t pages_for(size_t tokens) const;
  std::vector<float> run_together(const std::vector<Item>& items);
  std::vector<float> run_in_pieces(const Item& item);
  std::vector<float> run(const Batch& batch);

  Program& program_;
  Capacity capacity_;
  Slice vector_;
  bool has_cache_;
  VectorBatcherOptions options_;
  std::vector<uint32_t> pages_;  // all of them, since nothing is kept between batches

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::list<std::shared_ptr<Call>> waiting_;  // those with inputs that no batch has taken
  std::exception_ptr failure_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace ridge
