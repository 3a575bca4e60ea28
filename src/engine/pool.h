#pragma once

// Reference counts for pages and slots.

#include <cstdint>
#include <vector>

namespace ridge {

// Hands out the indexes 0 to size - 1 and counts each one's holders.
class Pool {
 public:
  explicit Pool(uint32_t size) : holders_(size), free_(size) {
    for (uint32_t i = 0; i < size; ++i) free_[i] = size - 1 - i;
  }

  uint32_t available() const { return free_.size(); }
  bool shared(uint32_t index) const { return holders_[index] > 1; }

  // One must be available.
  uint32_t take() {
    const uint32_t index = free_.back();
    free_.pop_back();
    holders_[index] = 1;
    return index;
  }

  void share(uint32_t index) { ++holders_[index]; }

  void release(uint32_t index) {
    if (--holders_[index] == 0) free_.push_back(index);
  }

 private:
  std::vector<uint32_t> holders_;
  std::vector<uint32_t> free_;
};

}  // namespace ridge
