// What keeps an idle card awake.

#include "backend/gpu/runtime/keep_awake.h"

#include <thread>

#include "gpu/fake_device.h"

namespace ridge::test {
namespace {

using namespace std::chrono_literals;

TEST(KeepAwake, GivesACardUnderWindowsWork) {
  DeviceLog log;
  FakeDevice device(log);
  EXPECT_EQ(gpu::keep_awake(device, 1h), nullptr);
  device.memory.wddm.emplace();
  EXPECT_EQ(gpu::keep_awake(device, 0s), nullptr);
  // The log may be read only while no heartbeat lives.
  for (auto pause = 10ms; log.finished < 2 && pause < 10s; pause *= 2) {
    const auto heartbeat = gpu::keep_awake(device, 1h, 1ms);
    std::this_thread::sleep_for(pause);
  }
  ASSERT_GE(log.finished, 2U);
  EXPECT_EQ(log.submitted, std::vector(log.finished, Script{"fill"}));
  EXPECT_EQ(log.buffers_alive + log.recordings_alive, 0U);
}

}  // namespace
}  // namespace ridge::test
