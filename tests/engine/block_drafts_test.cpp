// Drafting blocks through the engine. tests/oracle/test_block_drafters.py compares the logits with the authors' code.

#include "engine/block_drafts.h"

#include <gtest/gtest.h>

#include <array>
#include <limits>
#include <set>

#include "support/backends.h"
#include "support/joined_backend.h"
#include "support/small_drafter.h"

namespace ridge::test {
namespace {

using Kind = SmallDrafter::Kind;
using Tokens = std::vector<uint32_t>;

constexpr std::array kKinds{Kind::DFlash, Kind::DFlash2, Kind::DSpark};

const LoadOptions kOptions{
    {.rows = 80, .spans = 3, .outputs = 24, .context = 128, .pages = 8, .slots = 4, .verified_rows = 24},
    Precision::Exact,
    {{"project", "vec_f32_4"}, {"attention", "plain_16"}, {"delta", "recurrent"}}};

Output sampled(uint64_t seed) {
  return {.candidates = 20, .inverse_temperature = 0.7F, .drafting = {.seed = seed, .position = 5, .top_p = 0.9F}};
}

Tokens tokens_of(std::span<const BlockGuess> block) {
  Tokens tokens(block.size());
  std::ranges::transform(block, tokens.begin(), &BlockGuess::token);
  return tokens;
}

std::vector<BlockGuess> draft_one(Engine& engine, Sequence& sequence, Output sampling = {}, uint32_t drafts = 7) {
  const BlockRequest request{sequence, 9, std::move(sampling)};
  return draft_blocks(engine, {&request, 1}, drafts)[0];
}

Sequence after_reading(Engine& engine, uint32_t count) {
  Sequence sequence = engine.new_sequence();
  engine.step({sequence, random_tokens(count, count)});
  return sequence;
}

class BlockDrafts : public BackendTest {};

// One block is greedy, and one crosses into a new page.
TEST_P(BlockDrafts, BlocksInOnePassAreThoseOfTheReferenceOneByOne) {
  for (const Kind kind : kKinds) {
    const Plan plan = SmallDrafter::add_to(SmallModel::plan(SmallModel::Kind::Hybrid, true), kind);
    SCOPED_TRACE(plan.block.name);
    const auto reference_backend = make_reference_backend();
    Engine reference(*reference_backend, plan, kOptions);
    Engine engine(*backend_, plan, kOptions);
    engine.store().program.poison();
    std::array sequences{after_reading(engine, 3), after_reading(engine, 60), after_reading(engine, 4)};
    const std::array<BlockRequest, 3> requests{
        {{sequences[0], 9, sampled(1)}, {sequences[1], 9, {}}, {sequences[2], 9, sampled(2)}}};
    const uint32_t free_pages = engine.free_pages();
    const auto blocks = draft_blocks(engine, requests, 7);
    EXPECT_EQ(engine.free_pages(), free_pages);
    for (size_t i = 0; i < requests.size(); ++i) {
      Sequence alone = after_reading(reference, sequences[i].length());
      const std::vector<BlockGuess> expected = draft_one(reference, alone, requests[i].sampling);
      ASSERT_EQ(expected.size(), 7U);
      ASSERT_EQ(tokens_of(blocks[i]), tokens_of(expected));
      for (size_t j = 0; j < expected.size(); ++j) EXPECT_NEAR(blocks[i][j].confidence, expected[j].confidence, 0.02);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, BlockDrafts, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());

class CpuBlocks : public testing::Test {
 protected:
  std::unique_ptr<Backend> backend_ = make_cpu_backend(1);
};

TEST_F(CpuBlocks, TheModelAndItsHeadAreLeftAlone) {
  const Plan model = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  const auto results = [&](const Plan& plan) {
    Engine engine(*backend_, plan, kOptions);
    Sequence sequence = after_reading(engine, 30);
    if (!plan.block.empty()) draft_one(engine, sequence);
    const uint32_t token = 9;
    const Feed feed{sequence, {&token, 1}, {{}}};
    const float drafted = engine.step({&feed, 1}, Pass::FirstDraft)[0].log_sum_exp;
    Engine::take_back(sequence, 1);
    const float read = engine.step(feed)[0].log_sum_exp;
    std::vector<std::byte> slot(engine.store().program.state_bytes(StatePart::Slot));
    engine.store().program.read_state(StatePart::Slot, 0, slot.data());
    slot.resize(model.state().recurrent_bytes_per_slot);
    return std::tuple(drafted, read, slot);
  };
  for (const Kind kind : kKinds) EXPECT_TRUE(results(SmallDrafter::add_to(model, kind)) == results(model));
}

TEST_F(CpuBlocks, AModelWithoutSlotsCanStillGoBackToAnyPrefix) {
  const Plan plan = SmallDrafter::add_to(SmallModel::plan(SmallModel::Kind::Attention), Kind::DFlash2);
  Engine engine(*backend_, plan, kOptions);
  Sequence sequence = after_reading(engine, 30);
  const Tokens expected = tokens_of(draft_one(engine, sequence));
  engine.step({sequence, random_tokens(80, 1)});
  EXPECT_NE(tokens_of(draft_one(engine, sequence)), expected);
  sequence.truncate(30);
  EXPECT_EQ(tokens_of(draft_one(engine, sequence)), expected);
}

TEST_F(CpuBlocks, TapsCrossACutBetweenLayers) {
  const Plan plan = SmallDrafter::add_to(SmallModel::plan(SmallModel::Kind::Hybrid, true), Kind::DSpark);
  const auto drafts = [&](Backend& backend) {
    Engine engine(backend, plan, kOptions);
    Sequence sequence = after_reading(engine, 30);
    return tokens_of(draft_one(engine, sequence));
  };
  for (const uint32_t layers : {0U, 1U})
    EXPECT_EQ(drafts(*join_backends(*backend_, *backend_, layers)), drafts(*backend_));
}

TEST_F(CpuBlocks, SeedsAndPenaltiesChangeTheDrafts) {
  for (const Kind kind : kKinds) {
    const Plan plan = SmallDrafter::add_to(SmallModel::plan(SmallModel::Kind::Attention), kind);
    Engine engine(*backend_, plan, kOptions);
    Sequence sequence = after_reading(engine, 10);
    std::set<Tokens> blocks;
    for (const uint64_t seed : {1, 2, 3, 1}) {
      // So hot that two seeds hardly ever agree, however sure of its drafts the random weights make it.
      Output hot = sampled(seed);
      hot.inverse_temperature = 0.01F;
      blocks.insert(tokens_of(draft_one(engine, sequence, hot)));
    }
    EXPECT_EQ(blocks.size(), 3U);
    const uint32_t best = draft_one(engine, sequence, {}, 1)[0].token;
    const Output barring{
        .adjustments = {{.token = 1, .bias = -100}, {.token = best + (best == 1 ? 1 : 0), .bias = -100}}};
    EXPECT_NE(draft_one(engine, sequence, barring, 1)[0].token, best);
  }
}

TEST_F(CpuBlocks, ADrafterThatOverflowsGivesNoDrafts) {
  const Plan model = SmallModel::plan(SmallModel::Kind::Attention);
  for (const Kind kind : kKinds) {
    BlockNetwork network = SmallDrafter::network(model, kind);
    network.embedding.scale = std::numeric_limits<float>::infinity();
    const Plan plan = with_block_network(model, network);
    Engine engine(*backend_, plan, kOptions);
    Sequence sequence = after_reading(engine, 10);
    EXPECT_TRUE(draft_one(engine, sequence, sampled(1)).empty());
  }
}

TEST_F(CpuBlocks, TheModelsOutputIsHeldOnce) {
  const Plan model = SmallModel::plan(SmallModel::Kind::Attention);
  BlockNetwork network = SmallDrafter::network(model, Kind::DFlash);
  const auto weights = [&] { return backend_->memory_need(with_block_network(model, network), kOptions).weights; };
  const uint64_t shared = weights();
  network.output = network.embedding.table;
  EXPECT_EQ(weights() - shared, network.output.bytes());
}

}  // namespace
}  // namespace ridge::test
