#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/page_buffer.h"
#include "base/resources.h"
#include "base/text_format.h"
#include "base/thread_pool.h"

namespace ridge {
namespace {

// Short loops in quick succession make late workers meet the next loop's tasks.
TEST(ThreadPool, RunsEachTaskOnceAndNoThreadNumberTwiceAtATime) {
  for (const unsigned threads : {1, 2, 3, 16}) {
    ThreadPool pool(threads);
    ASSERT_EQ(pool.size(), threads);
    std::vector<std::atomic<int>> inside(threads);
    for (size_t loop = 0; loop < 1000; ++loop) {
      std::vector<int> calls(loop * 7 % 41);
      pool.for_each(calls.size(), [&](size_t index, unsigned thread) {
        EXPECT_EQ(++inside.at(thread), 1);
        ++calls.at(index);
        --inside[thread];
      });
      ASSERT_EQ(calls, std::vector(calls.size(), 1)) << threads << " threads, loop " << loop;
    }
  }
}

TEST(ThreadPool, WakesEverySleepingWorker) {
  ThreadPool pool(4);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::latch all_here(4);
  std::vector<unsigned> threads(4);
  pool.for_each(4, [&](size_t index, unsigned thread) {
    threads[index] = thread;
    all_here.arrive_and_wait();
  });
  std::ranges::sort(threads);
  EXPECT_EQ(threads, (std::vector<unsigned>{0, 1, 2, 3}));
}

TEST(ThreadPool, StealsFromAThreadThatIsHeldUp) {
  constexpr size_t kTasks = 20;
  ThreadPool pool(2);
  std::latch others(kTasks - 1);
  std::vector<unsigned> threads(kTasks);
  pool.for_each(kTasks, [&](size_t index, unsigned thread) {
    threads[index] = thread;
    index == 0 ? others.wait() : others.count_down();
  });
  EXPECT_NE(threads[1], threads[0]);
}

TEST(PageBuffer, StartsAsZerosAndRefusesTheImpossible) {
  const PageBuffer buffer(5000);
  EXPECT_EQ(std::count(buffer.data(), buffer.data() + buffer.size(), std::byte{0}), 5000);
  EXPECT_EQ(PageBuffer(0).size(), 0);
  EXPECT_THROW(PageBuffer(size_t{1} << 62), InputError);
}

TEST(FormatBytes, UsesBinaryUnits) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_bytes(uint64_t{16} << 30), "16.0 GiB");
  EXPECT_EQ(format_bytes(uint64_t{1} << 50), "1024.0 TiB");
}

TEST(Machine, HasCoresMemoryAndAName) {
  EXPECT_GE(usable_cores(), 1);
  EXPECT_LE(usable_cores(), std::thread::hardware_concurrency());
  EXPECT_GT(available_memory(), 0);
  EXPECT_LE(available_memory(), total_memory());
  EXPECT_NE(processor_name(), "CPU");
}

}  // namespace
}  // namespace ridge
