#pragma once

// Builds a VariantSearch and compiles its kernels on another thread, so that the GPU can run an earlier one meanwhile.

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <memory>

#include "tune/variant_search.h"

namespace ridge {

class PreparedSearch {
 public:
  using Build = std::function<std::unique_ptr<VariantSearch>()>;

  // Compiles nothing if `instruments` is null.
  PreparedSearch(Build build, Instruments* instruments);

  // Gives up what is not compiled yet.
  ~PreparedSearch() { wanted_ = false; }
  PreparedSearch(const PreparedSearch&) = delete;
  PreparedSearch& operator=(const PreparedSearch&) = delete;

  bool is_ready(std::chrono::milliseconds patience = {}) const {
    return search_.wait_for(patience) == std::future_status::ready;
  }
  double fraction_compiled() const { return fraction_compiled_; }

  // Waits, and throws what building or compiling threw.
  VariantSearch& get() const { return *search_.get(); }

 private:
  std::atomic<bool> wanted_ = true;
  std::atomic<double> fraction_compiled_ = 0;
  std::shared_future<std::unique_ptr<VariantSearch>> search_;  // last, so that its thread ends before the others go
};

// Compiles the kernels of `count` candidates from the `first` on, and rejects those that the driver refuses.
void compile_candidates(Instruments& instruments, VariantSearch& search, size_t first, size_t count,
                        const Instruments::Progress& progress);

}  // namespace ridge
