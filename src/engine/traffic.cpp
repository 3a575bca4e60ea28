#include "engine/traffic.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace ridge {
namespace {

constexpr std::chrono::seconds kTypingLasts(30);

void recount(std::atomic<uint32_t>& lanes, bool is_counted, bool counts) {
  if (counts && !is_counted) ++lanes;
  if (!counts && is_counted) --lanes;
}

}  // namespace

std::shared_ptr<Traffic> Traffic::on(const std::set<std::string>& devices) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Device>> by_name;
  const std::lock_guard lock(mutex);
  auto traffic = std::make_shared<Traffic>();
  traffic->devices_.clear();
  for (const std::string& name : devices)
    traffic->devices_.push_back(by_name.try_emplace(name, std::make_shared<Device>()).first->second);
  return traffic;
}

void Lane::announce(bool is_busy, bool is_urgent) {
  for (const auto& device : traffic_->devices_) {
    recount(device->busy_lanes, is_busy_, is_busy);
    recount(device->urgent_lanes, is_urgent_, is_urgent);
  }
  is_busy_ = is_busy;
  is_urgent_ = is_urgent;
}

bool Lane::are_others_busy() const {
  return std::ranges::any_of(traffic_->devices_,
                             [this](const auto& it) { return it->busy_lanes > uint32_t{is_busy_}; });
}

bool Lane::are_others_urgent() const {
  return std::ranges::any_of(traffic_->devices_,
                             [this](const auto& it) { return it->urgent_lanes > uint32_t{is_urgent_}; });
}

bool Lane::is_someone_typing() const {
  const auto now = std::chrono::steady_clock::now();
  return std::ranges::any_of(traffic_->devices_, [now](const auto& it) { return now < it->typing_ends.load(); });
}

void Lane::note_completion() {
  for (const auto& device : traffic_->devices_) device->typing_ends = std::chrono::steady_clock::now() + kTypingLasts;
}

}  // namespace ridge
