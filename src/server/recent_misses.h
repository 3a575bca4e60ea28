#pragma once

// The latest misses of the cache, which the page shows for agents that cannot.

#include <deque>
#include <mutex>
#include <string_view>

#include "runtime/json.h"
#include "runtime/update.h"

namespace ridge::server {

// Any number of threads may use one at once.
class RecentMisses {
 public:
  void add(std::string_view model, const CacheMiss& miss);

  // Answers /v1/cache_misses.
  Json list() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Json> newest_first_;
};

}  // namespace ridge::server
