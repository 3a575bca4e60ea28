// The structure that a builder declares, what crosses a cut, and plans that run in stages.

#include "graph/stages.h"

#include <gtest/gtest.h>

#include <array>
#include <tuple>

#include "backend/reference/reference_backend.h"
#include "base/error.h"
#include "graph/dataflow.h"
#include "support/joined_backend.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Columns = std::vector<std::tuple<uint32_t, uint32_t, uint32_t>>;

Columns columns_of(const std::vector<Slice>& slices) {
  Columns columns;
  for (const Slice slice : slices) columns.emplace_back(slice.buffer, slice.offset, slice.width);
  return columns;
}

Matrix shape(uint32_t rows, uint32_t columns) { return {WeightType::F32, rows, columns}; }

// Four layers of one attention op each. The third reads the second's cache.
Plan with_a_shared_cache() {
  PlanBuilder builder;
  const Slice x = builder.embed(shape(8, 32));
  std::optional<uint32_t> second;
  for (uint32_t layer = 0; layer < 4; ++layer) {
    builder.begin_layer();
    if (layer == 1) second = builder.next_op();
    Attention op{x, x, x, 1, 1, 32};
    if (layer == 2) op.lender = second;
    builder.attend(op);
  }
  builder.pick(builder.gather(x));
  return std::move(builder).finish();
}

TEST(Dataflow, OnlyColumnsThatAreReadBeforeTheyAreOverwrittenCross) {
  PlanBuilder builder;
  const Slice x = builder.embed(shape(8, 32));
  const Slice by_layer = builder.embed(shape(8, 96));
  const Slice sums = builder.input(32);
  std::vector<uint32_t> cuts;
  for (uint32_t layer = 0; layer < 3; ++layer) {
    cuts.push_back(builder.next_op());
    builder.add_normed({.input = {by_layer.buffer, 32 * layer, 32}, .base = x, .output = x, .cleared = sums});
    cuts.push_back(builder.next_op());
    builder.add_projection(sums, builder.project(x, {}, {{shape(32, 32)}})[0], shape(32, 32));
  }
  const Plan plan = std::move(builder).finish();
  EXPECT_EQ(columns_of(slices_crossing(plan, 0)), Columns());
  EXPECT_EQ(columns_of(slices_crossing(plan, cuts[0])), columns_of({x, by_layer}));
  EXPECT_EQ(columns_of(slices_crossing(plan, cuts[2])), columns_of({x, {by_layer.buffer, 32, 64}}));
  EXPECT_EQ(columns_of(slices_crossing(plan, cuts[5])), columns_of({x, sums}));
}

TEST(Dataflow, HiddenStateThatOnlyADraftHeadReadsCrossesToo) {
  PlanBuilder builder;
  const Slice x = builder.embed(shape(8, 32));
  const Slice tap = builder.lasting(32, Rows::Tokens);
  builder.begin_layer();
  builder.add_normed({.input = x, .base = x, .output = tap});
  builder.begin_layer();
  builder.add_normed({.input = x, .base = x, .output = x});
  builder.begin_draft();
  const Slice drafted = builder.join(shape(8, 32), {.stream = tap}, shape(32, 64));
  builder.attend({drafted, drafted, drafted, 1, 1, 32});
  builder.end_draft(builder.gather(drafted));
  builder.pick(builder.gather(x));
  const Plan plan = std::move(builder).finish();
  EXPECT_EQ(columns_of(slices_crossing(plan, plan.layers[1])), columns_of({x, tap}));
}

TEST(Plan, ADraftHeadOfTwoLayersFillsBothCachesWhileTheModelReads) {
  PlanBuilder builder;
  const Slice x = builder.embed(shape(8, 32));
  builder.begin_draft();
  for (int layer = 0; layer < 2; ++layer) builder.add_projection(x, builder.attend({x, x, x, 1, 1, 32}), shape(32, 32));
  builder.end_draft(builder.gather(x));
  builder.pick(builder.gather(x));
  const Plan plan = std::move(builder).finish();
  EXPECT_EQ(plan.ops_of(Pass::Read), (std::vector<uint32_t>{0, 1, 2, 3, 7, 8}));
  EXPECT_EQ(plan.ops_of(Pass::FirstDraft), (std::vector<uint32_t>{1, 2, 3, 4, 5, 6}));
  EXPECT_FALSE(plan.only_appends(1, Pass::Read));
  EXPECT_TRUE(plan.only_appends(3, Pass::Read));
}

TEST(Stages, LayersThatShareACacheStayTogether) {
  const Plan plan = with_a_shared_cache();
  const std::array stages{stage_between(plan, 0, 1), stage_between(plan, 1, 2), stage_between(plan, 2, kEndOfPlan)};
  EXPECT_EQ(stages[1].plan.layers, (std::vector<uint32_t>{0, 1}));
  EXPECT_EQ(std::get<Attention>(stages[1].plan.ops[1]).lender, 0U);
  EXPECT_EQ(stages[2].first_op, plan.layers[3]);
  EXPECT_FALSE(stages[1].plan.picks());
  EXPECT_TRUE(stages[2].plan.picks());
  EXPECT_THROW(plan.subset([&](uint32_t op) { return op >= plan.layers[2]; }), Error);
}

// The logits after a prompt, after drafts of which some are kept, and of the draft head; and then the state.
std::pair<std::vector<float>, std::vector<std::byte>> results_of(Program& program, const Plan& plan) {
  const std::array pages{0U};
  std::vector<float> logits;
  const auto run = [&](Span span, Pass pass, Slice slice) {
    span.pages = pages;
    program.run({random_tokens(span.rows, span.position), {span}, {{span.rows - 1}}, pass});
    logits.resize(logits.size() + slice.width);
    program.read(slice, 0, std::span(logits).last(slice.width));
  };
  program.poison();
  run({5, 0}, Pass::Read, plan.logits);
  run({3, 5}, Pass::Verify, plan.logits);
  program.run({random_tokens(3, 5), {{3, 5, 0, pages, 2}}, {}, Pass::Keep});
  run({1, 7}, Pass::FirstDraft, plan.draft.logits);
  run({1, 7}, Pass::Read, plan.logits);
  std::vector<std::byte> slot(program.state_bytes(StatePart::Slot));
  program.read_state(StatePart::Slot, 0, slot.data());
  return {logits, slot};
}

TEST(Stages, GiveTheWholePlansResultsWhereverItIsCut) {
  const Plan plan = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  const std::unique_ptr<Backend> backend = make_reference_backend();
  const std::vector backends{backend.get(), backend.get(), backend.get()};
  const LoadOptions options{{.rows = 8, .outputs = 4, .context = 64, .verified_rows = 4}};
  const auto expected = results_of(*backend->load(plan, options), plan);
  for (uint32_t first = 0; first <= plan.layers.size(); ++first) {
    for (uint32_t second = first; second <= plan.layers.size(); ++second) {
      const std::unique_ptr<Program> staged = load_cut(plan, {first, second}, backends, options);
      EXPECT_TRUE(results_of(*staged, plan) == expected) << "cut after " << first << " and " << second;
    }
  }
}

}  // namespace
}  // namespace ridge::test
