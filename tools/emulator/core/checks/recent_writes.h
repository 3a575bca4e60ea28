#pragma once

// Finds a dispatch that reads what an earlier one wrote, with no barrier between them.

#include <cstdint>
#include <string>
#include <vector>

#include "core/order.h"

namespace emulator {

class RecentWrites {
 public:
  void start_dispatch(std::string_view kernel, const Order& order);
  // Forgets the dispatches that have ended, which without `ended` are all.
  void pass_barrier(const DispatchSet& ended);

  void note_store(uint64_t address, uint64_t bytes) {
    std::vector<Range>& ranges = dispatches_.back().ranges;
    if (!ranges.empty() && ranges.back().end == address) {
      ranges.back().end += bytes;
    } else {
      ranges.push_back({address, address + bytes});
    }
  }

  // False when the running dispatch follows all earlier ones, as most do.
  bool has_earlier_dispatch() const { return !unordered_.empty(); }
  void check_load(uint64_t address, uint64_t bytes) const;
  // Whether any load in this span could fail that check.
  bool touches(uint64_t address, uint64_t bytes) const { return writer_of(address, bytes) != nullptr; }

 private:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  struct Dispatch {
    std::string kernel;
    uint64_t number;
    std::vector<Range> ranges;  // sorted and disjoint, but for the running dispatch
  };

  const Dispatch* writer_of(uint64_t address, uint64_t bytes) const;

  std::vector<Dispatch> dispatches_;
  std::vector<size_t> unordered_;  // those of them that the running one does not follow
};

}  // namespace emulator
