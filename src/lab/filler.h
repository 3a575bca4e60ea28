// Fills a context with random tokens, for the measurements at a depth.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/engine.h"

namespace ridge {

// Is told what is being done, and the share that is finished. A share of 1 says that other output may follow.
// It is never called inside a timed run.
using ShowProgress = std::function<void(std::string_view, double)>;

// Seeded random tokens, and a sequence that can return to a depth of them without another prefill.
// A depth above 0 needs room for one snapshot.
class Filler {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run should do the same work
  explicit Filler(Engine& engine, ShowProgress show = {})
      : engine_(engine), show_(std::move(show)), sequence_(engine.new_sequence()) {}

  std::vector<uint32_t> tokens(uint32_t count);
  Sequence& at_depth(uint32_t depth);

  // Fills the depth now, so that filling does not pass for the warm-up, and names the test that begins.
  void begin_test(std::string_view test, uint32_t depth, double share_finished);

 private:
  Engine& engine_;
  ShowProgress show_;
  Sequence sequence_;
  std::optional<Snapshot> snapshot_;
  std::minstd_rand random_;
};

}  // namespace ridge
