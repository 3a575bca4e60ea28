#pragma once

// The kernel's fences and timelines. Work is done by the time it is submitted, so a fence that exists has signalled.

#include <drm.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace emulator {

class SyncObjects {
 public:
  static SyncObjects& instance();

  // 0 or an errno, or nothing if the request is for something else.
  std::optional<int> answer(unsigned number, void* argument);
  // A point of 0 is for an object that is no timeline.
  void signal(uint32_t handle, uint64_t point);

 private:
  struct Object {
    bool signalled = false;
    uint64_t point = 0;
  };

  template <class Request>
  int wait(Request& request, const uint64_t* points);
  void reach(uint32_t handle, uint64_t point);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<uint32_t, Object> objects_;
  uint32_t last_handle_ = 0;
};

}  // namespace emulator
