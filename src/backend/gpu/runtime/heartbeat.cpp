#include "backend/gpu/runtime/heartbeat.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace ridge::gpu {

Heartbeat::Heartbeat(std::function<void()> beat, Seconds interval, Seconds duration)
    : thread_([this, call = std::move(beat), interval, duration](const std::stop_token& stop) {
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopping;
        while (!stopping.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
          const Seconds idle = std::chrono::steady_clock::now() - last_work_.load();
          if (idle > interval / 2 && idle < duration) call();
        }
      }) {}

}  // namespace ridge::gpu
