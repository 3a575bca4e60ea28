#pragma once

// A fixed number of slots for a layer's experts, and which expert each holds.

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace ridge::gpu {

class Shelf {
 public:
  Shelf() = default;

  // The listed experts take the slots in turn.
  Shelf(uint32_t experts, std::vector<uint32_t> held) : held_(std::move(held)), slots_(experts) {
    for (uint32_t slot = 0; slot < held_.size(); ++slot) slots_[held_[slot]] = slot;
  }

  const std::vector<uint32_t>& held() const { return held_; }
  std::optional<uint32_t> slot(uint32_t expert) const { return slots_[expert]; }
  bool holds(uint32_t expert) const { return slots_[expert].has_value(); }

  void put(uint32_t expert, uint32_t slot) {
    slots_[std::exchange(held_[slot], expert)].reset();
    slots_[expert] = slot;
  }

 private:
  std::vector<uint32_t> held_;
  std::vector<std::optional<uint32_t>> slots_;
};

}  // namespace ridge::gpu
