#pragma once

// Lets the batchers of the models on one device see each other's work, so that the less urgent can wait.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

namespace ridge {

// Any number of threads may use it at once.
class Traffic {
 public:
  // The one that everything in the process shares for the device of this name.
  static std::shared_ptr<Traffic> on(const std::string& device);

 private:
  friend class Lane;

  std::atomic<uint32_t> busy_lanes_ = 0;
  std::atomic<uint32_t> urgent_lanes_ = 0;
  std::atomic<std::chrono::steady_clock::time_point> typing_ends_;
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
  bool are_others_busy() const { return traffic_->busy_lanes_ > uint32_t{is_busy_}; }
  bool are_others_urgent() const { return traffic_->urgent_lanes_ > uint32_t{is_urgent_}; }

  // True for a while after any lane has had a completion.
  bool is_someone_typing() const;
  void note_completion();

 private:
  std::shared_ptr<Traffic> traffic_;
  bool is_busy_ = false;
  bool is_urgent_ = false;
};

}  // namespace ridge
