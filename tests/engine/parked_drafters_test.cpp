// A cache that waits in RAM while its model is loaded again with other drafters.

#include <gtest/gtest.h>

#include "engine/cache/state_tiers.h"
#include "engine/engine.h"
#include "support/backends.h"
#include "support/small_drafter.h"

namespace ridge::test {
namespace {

using Bytes = std::vector<std::byte>;

// A page in which the model's, the head's and the drafter's bytes each have one value.
struct Marks {
  uint8_t model = 1;
  uint8_t head = 2;
  uint8_t drafter = 3;
};

class Load {
 public:
  Load(bool has_head, bool has_drafter, const std::shared_ptr<CacheRam>& ram, ParkedCache* parked = nullptr)
      : plan_(plan_with(has_head, has_drafter)),
        tiers_(engine_.store(), {.shared_ram = ram, .parked = parked, .drafts = {sizes_.block}}) {}

  Bytes page(Marks marks) {
    Bytes bytes(program().state_bytes(StatePart::Page) - sizes_.head - sizes_.block, std::byte{marks.model});
    bytes.insert(bytes.end(), sizes_.head, std::byte{marks.head});
    bytes.insert(bytes.end(), sizes_.block, std::byte{marks.drafter});
    return bytes;
  }

  ParkedCache park(const Bytes& page) {
    const uint32_t index = engine_.store().pages.take();
    program().write_state(StatePart::Page, index, page.data());
    tiers_.add({.tokens = std::vector<uint32_t>(kPageTokens)}, index);
    return tiers_.park();
  }

  // Empty if the cache has lost it.
  Bytes restored() {
    const uint32_t index = engine_.store().pages.take();
    if (tiers_.pieces().empty() || !tiers_.load(tiers_.pieces().begin(), index)) return {};
    Bytes bytes(program().state_bytes(StatePart::Page));
    program().read_state(StatePart::Page, index, bytes.data());
    return bytes;
  }

 private:
  static Plan plan_with(bool has_head, bool has_drafter) {
    const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid, has_head);
    return has_drafter ? SmallDrafter::add_to(plan, SmallDrafter::Kind::DFlash) : plan;
  }

  Program& program() { return engine_.store().program; }

  Plan plan_;
  std::unique_ptr<Backend> backend_ = make_cpu_backend(1);
  Engine engine_{
      *backend_, plan_, {{.rows = 8, .outputs = 8, .context = 64, .pages = 2, .slots = 1, .verified_rows = 8}}};
  DraftStateSize sizes_ = draft_state_size(*backend_, plan_, StatePart::Page);
  StateTiers tiers_;
};

TEST(ParkedDrafters, EachGetsItsOwnBytesOrZeros) {
  for (uint32_t choice = 0; choice < 16; ++choice) {
    const auto has = [choice](uint32_t bit) { return (choice >> bit & 1U) != 0; };
    const auto ram = std::make_shared<CacheRam>(1 << 20);
    Load before(has(0), has(1), ram);
    ParkedCache parked = before.park(before.page({}));
    Load after(has(2), has(3), ram, &parked);
    const Bytes expected =
        after.page({.head = has(0) ? uint8_t{2} : uint8_t{0}, .drafter = has(1) ? uint8_t{3} : uint8_t{0}});
    EXPECT_EQ(ram->bytes(), expected.size()) << choice;
    EXPECT_EQ(after.restored(), expected) << choice;
  }
}

}  // namespace
}  // namespace ridge::test
