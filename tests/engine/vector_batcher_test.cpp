// How the vector batcher packs inputs, and how its calls end.

#include "engine/vector_batcher.h"

#include <gtest/gtest.h>

#include <future>

#include "base/error.h"
#include "format/matrix_views.h"
#include "support/backends.h"

namespace ridge {
namespace {

// Token t has the embedding [t, t, t, t], and an input's vector is the mean of its tokens'.
Plan averaging_plan() {
  std::vector<float> table;
  for (int token = 0; token < 100; ++token) table.insert(table.end(), 4, token);
  PlanBuilder builder;
  builder.yield(builder.mean(builder.embed(float_matrix(table, 4))));
  return std::move(builder).finish();
}

class VectorBatching : public testing::Test {
 protected:
  static bool never() { return false; }

  std::unique_ptr<Backend> backend_ = make_reference_backend();
  Plan plan_ = averaging_plan();
  Engine engine_{*backend_, plan_, {{.rows = 8, .spans = 3, .outputs = 3, .context = 20, .slots = 3}}};
  std::promise<void> failure_;
  VectorBatcher batcher_{engine_, {.takes_mean = true, .on_failure = [this] { failure_.set_value(); }}};
};

TEST_F(VectorBatching, EachInputGetsItsOwnVectorWhicheverLimitEndsABatch) {
  const TokenLists inputs{{1},     {2}, {3}, {4}, {0, 2, 4, 6, 8, 10, 12, 14}, {9, 9, 9, 9, 9, 9, 9, 9, 0, 0, 0, 0},
                          {10, 20}};
  const std::vector<float> vectors = batcher_.compute(inputs, never);
  const std::vector<float> means{1, 2, 3, 4, 7, 6, 15};
  ASSERT_EQ(vectors.size(), 4 * means.size());
  for (size_t i = 0; i < vectors.size(); ++i) EXPECT_FLOAT_EQ(vectors[i], means[i / 4]) << i;
}

TEST_F(VectorBatching, ACancelledCallHarmsNoOtherButClosingEndsAll) {
  EXPECT_THROW(batcher_.compute(TokenLists(1000, {5}), [] { return true; }), Interrupted);
  EXPECT_EQ(batcher_.compute({{7}}, never), std::vector<float>(4, 7));
  batcher_.close();
  EXPECT_THROW(batcher_.compute({{7}}, never), Interrupted);
  EXPECT_FALSE(batcher_.has_failed());
}

// The program refuses an input that is longer than its context.
TEST_F(VectorBatching, AFailedBatchFailsLaterCallsToo) {
  EXPECT_THROW(batcher_.compute({std::vector<uint32_t>(21)}, never), Error);
  failure_.get_future().wait();
  EXPECT_TRUE(batcher_.has_failed());
  EXPECT_THROW(batcher_.compute({{7}}, never), Error);
}

}  // namespace
}  // namespace ridge
