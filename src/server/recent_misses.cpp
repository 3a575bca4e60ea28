#include "server/recent_misses.h"

#include <utility>
#include <vector>

#include "server/api/responder.h"

namespace ridge::server {
namespace {

constexpr size_t kMostKept = 10;

}  // namespace

void RecentMisses::add(std::string_view model, const CacheMiss& miss) {
  Json entry{{"created", unix_time()}, {"model", model}, {"tokens", miss.tokens}, {"reason", miss.reason}};
  const std::lock_guard lock(mutex_);
  newest_first_.push_front(std::move(entry));
  if (newest_first_.size() > kMostKept) newest_first_.pop_back();
}

Json RecentMisses::list() const {
  const std::lock_guard lock(mutex_);
  return {{"data", std::vector<Json>(newest_first_.begin(), newest_first_.end())}};
}

}  // namespace ridge::server
