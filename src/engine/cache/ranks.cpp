#include "engine/cache/ranks.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace ridge {
namespace {

constexpr std::chrono::minutes kStaleAfter(10);
constexpr uint64_t kFirstDemotion = uint64_t{1} << 60;
constexpr uint64_t kEpoch = uint64_t{1} << 62;

// In half microseconds. Uses get the even numbers, and guesses the odd ones.
uint64_t time_before(std::chrono::minutes age) {
  const auto time = std::chrono::steady_clock::now().time_since_epoch() - age;
  return kEpoch + 2 * std::chrono::duration_cast<std::chrono::microseconds>(time).count();
}

uint64_t advance(std::atomic<uint64_t>& latest, uint64_t least) {
  uint64_t known = latest;
  while (!latest.compare_exchange_weak(known, std::max(known + 2, least))) continue;
  return std::max(known + 2, least);
}

}  // namespace

uint64_t rank_of_completion() {
  static std::atomic<uint64_t> latest = 0;
  return ++latest;
}

uint64_t rank_of_demotion() {
  static std::atomic<uint64_t> latest = kFirstDemotion;
  return ++latest;
}

uint64_t rank_of_find() {
  static std::atomic<uint64_t> latest = 2 * kFirstDemotion;
  return ++latest;
}

uint64_t rank_of_guess() {
  static std::atomic<uint64_t> latest = 1;
  return advance(latest, time_before(kStaleAfter) + 1);
}

uint64_t rank_of_use() {
  static std::atomic<uint64_t> latest = 0;
  return advance(latest, time_before({}));
}

bool is_demoted(uint64_t rank) { return rank < 2 * kFirstDemotion; }

uint64_t lowest_fresh_rank() { return rank_of_guess(); }

}  // namespace ridge
