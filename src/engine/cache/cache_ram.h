#pragma once

// The RAM in which the caches of all models keep state, within one limit.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

namespace ridge {

using StateBytes = std::shared_ptr<const std::vector<std::byte>>;

// A cache makes room by displacing what other caches used before anything of its own. Any number of threads may use it
// at once. It must be owned by a shared_ptr.
class CacheRam : public std::enable_shared_from_this<CacheRam> {
 public:
  // One page or snapshot. Destroying it frees its room.
  class Copy {
   public:
    ~Copy();
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;

    // Null once it has been displaced.
    StateBytes bytes() const;
    void fill(StateBytes bytes);
    void rank(uint64_t used);

   private:
    friend class CacheRam;
    Copy(std::shared_ptr<CacheRam> ram, uint64_t size, uint64_t used)
        : ram_(std::move(ram)), size_(size), used_(used) {}

    std::shared_ptr<CacheRam> ram_;
    uint64_t size_;
    uint64_t used_;
    StateBytes bytes_;
  };

  explicit CacheRam(uint64_t limit) : limit_(limit) {}

  uint64_t limit() const;
  uint64_t bytes() const;
  // A lower limit displaces the oldest copies.
  void set_limit(uint64_t limit);

  // Null if there is no room without displacing a copy that was used as late as `spared`.
  std::shared_ptr<Copy> reserve(uint64_t size, uint64_t used, uint64_t spared);

 private:
  bool shrink_to(uint64_t bytes, uint64_t spared);
  void displace(Copy& copy);

  mutable std::mutex mutex_;  // for the copies too
  uint64_t limit_;
  uint64_t bytes_ = 0;
  std::set<std::pair<uint64_t, Copy*>> by_use_;
};

}  // namespace ridge
