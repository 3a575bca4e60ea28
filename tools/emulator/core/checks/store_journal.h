#pragma once

// A workgroup's stores to the GPU's memory, kept so that it can be run again and the two runs compared.

#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

namespace emulator {

class StoreJournal {
 public:
  struct Entry {
    std::byte* place;
    unsigned size;
    std::array<std::byte, 16> bytes;

    bool operator==(const Entry&) const = default;
  };

  void clear() { before_.clear(); }
  // Call this before the store.
  void note(std::byte* place, unsigned size) {
    std::memcpy(before_.emplace_back(place, size).bytes.data(), place, size);
  }

  // Where the stores went, and what is there now.
  std::vector<Entry> outcome() const {
    std::vector<Entry> entries = before_;
    for (Entry& entry : entries) std::memcpy(entry.bytes.data(), entry.place, entry.size);
    return entries;
  }

  void undo() {
    for (; !before_.empty(); before_.pop_back())
      std::memcpy(before_.back().place, before_.back().bytes.data(), before_.back().size);
  }

 private:
  std::vector<Entry> before_;
};

}  // namespace emulator
