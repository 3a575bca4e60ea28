#pragma once

// Lets the batchers of the models on one device see each other's work, so that the less urgent can wait.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace ridge {

// Any number of threads may use it at once.
class Traffic {
 public:
  // That of the devices of these names, each of which everything in the process shares.
  static std::shared_ptr<Traffic> on(const std::set<std::string>& devices);

 private:
  friend class Lane;

  struct Device {
    std::atomic<uint32_t> busy_lanes = 0;
    std::atomic<uint32_t> urgent_lanes = 0;
    std::atomic<std::chrono::steady_clock::time_point> typing_ends;
  };

  std::vector<std::shared_ptr<Device>> devices_{std::make_shared<Device>()};
};

// One batcher's part of the traffic.
class Lane {
 public:
  explicit Lane(std::shared_ptr<Traffic> traffic) : traffic_(std::move(traffic)) {}
  ~Lane() { announce(false, false); }
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  // Whether it has jobs, and whether someone waits for one of them at a cursor.
  void announce(bool is_busy, bool is_urgent);
  bool are_others_busy() const;
  bool are_others_urgent() const;

  // True for a while after any lane has had a completion.
  bool is_someone_typing() const;
  void note_completion();

 private:
  std::shared_ptr<Traffic> traffic_;
  bool is_busy_ = false;
  bool is_urgent_ = false;
};

}  // namespace ridge
