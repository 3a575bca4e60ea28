#include "engine/traffic.h"

#include <map>
#include <mutex>

namespace ridge {
namespace {

constexpr std::chrono::seconds kTypingLasts(30);

void recount(std::atomic<uint32_t>& lanes, bool& is_counted, bool counts) {
  if (counts && !is_counted) ++lanes;
  if (!counts && is_counted) --lanes;
  is_counted = counts;
}

}  // namespace

std::shared_ptr<Traffic> Traffic::on(const std::string& device) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Traffic>> by_device;
  const std::lock_guard lock(mutex);
  return by_device.try_emplace(device, std::make_shared<Traffic>()).first->second;
}

void Lane::announce(bool is_busy, bool is_urgent) {
  recount(traffic_->busy_lanes_, is_busy_, is_busy);
  recount(traffic_->urgent_lanes_, is_urgent_, is_urgent);
}

bool Lane::is_someone_typing() const { return std::chrono::steady_clock::now() < traffic_->typing_ends_.load(); }

void Lane::note_completion() { traffic_->typing_ends_ = std::chrono::steady_clock::now() + kTypingLasts; }

}  // namespace ridge
