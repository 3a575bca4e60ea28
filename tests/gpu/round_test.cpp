// What a round of speculative decoding asks of the device, from one verification to the next.

#include "backend/gpu/gpu_backend.h"
#include "engine/speculation/speculator.h"
#include "gpu/fake_device.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

const LoadOptions kOptions{
    {.rows = 32, .spans = 2, .outputs = 32, .context = 256, .pages = 8, .slots = 3, .verified_rows = 32}};

class DraftingRound : public testing::Test {
 protected:
  ~DraftingRound() override {
    sequences_.clear();
    engine_.reset();
    EXPECT_EQ(under_way(), 0U);
  }

  size_t under_way() const { return log_.submitted.size() - log_.finished; }

  void draft(std::span<const uint32_t> counts) {
    while (sequences_.size() < counts.size()) sequences_.push_back(engine_->new_sequence());
    std::vector<Feed> feeds;
    feeds.reserve(counts.size());
    for (size_t i = 0; i < counts.size(); ++i)
      feeds.push_back({sequences_[i], std::span(tokens_).first(1), {{.drafting = {.count = counts[i]}}}});
    const std::vector<Candidates> found = engine_->draft(feeds);
    for (size_t i = 0; i < counts.size(); ++i) EXPECT_EQ(found.at(i).drafts.size(), counts[i]);
  }

  void verify_and_keep() {
    if (sequences_.empty()) sequences_.push_back(engine_->new_sequence());
    const Feed feed{sequences_[0], tokens_, {{.row = 0}, {.row = 1}, {.row = 2}, {.row = 3}}};
    Engine::Submission submission = engine_->submit({&feed, 1}, Pass::Verify);
    submission.wait();
    submission.keep(std::array{2U});
  }

  Script last_dispatches() const {
    Script script = log_.submitted.back();
    std::erase(script, "|");
    return script;
  }

  DeviceLog log_;
  std::unique_ptr<Backend> backend_ = gpu::make_backend(std::make_unique<FakeDevice>(log_), {});
  Plan plan_ = SmallModel::plan(SmallModel::Kind::Hybrid, true);
  std::optional<Engine> engine_{std::in_place, *backend_, plan_, kOptions};
  std::vector<Sequence> sequences_;
  std::vector<uint32_t> tokens_{1, 2, 3, 4};
};

TEST_F(DraftingRound, ARunOfDraftsIsOneSubmissionOfTheHeadsDispatchesAlone) {
  draft(std::array{1U, 1U});
  const Script one = last_dispatches();
  EXPECT_EQ(one.front(), "embed");
  EXPECT_EQ(one.back(), "pick_draft");
  EXPECT_LE(one.size(), 13U);

  const size_t before = log_.submitted.size();
  draft(std::array{2U, 3U});
  EXPECT_EQ(log_.submitted.size(), before + 1);
  Script three;
  for (int i = 0; i < 3; ++i) three.insert(three.end(), one.begin(), one.end());
  EXPECT_EQ(last_dispatches(), three);
  // Each draft must be there before the next embedding reads it.
  const Script& script = log_.submitted.back();
  EXPECT_EQ(*std::next(std::ranges::find(script, "pick_draft")), "|");
}

TEST_F(DraftingRound, HasThreeSubmissionsAndWaitsForTwo) {
  const auto round = [&] {
    draft(std::array{3U});
    EXPECT_EQ(under_way(), 0U);
    verify_and_keep();
    EXPECT_EQ(under_way(), 1U);
  };
  round();
  const DeviceLog before = log_;
  round();
  EXPECT_EQ(log_.submitted.size(), before.submitted.size() + 3);
  EXPECT_EQ(log_.recordings_made, before.recordings_made);
  EXPECT_EQ(log_.buffers_made, before.buffers_made);
  EXPECT_EQ(log_.submitted.back(), (Script{"delta_keep", "join"}));
}

// The fake device leaves every candidate and draft at token 0, so all drafts are accepted.
TEST_F(DraftingRound, PenaltiesCostAnAcceptedDraftNoSubmission) {
  const Sampler sampler({.temperature = 0, .logit_bias = {{5, -1}}}, kSmallVocabulary);
  const auto submissions = [&](const Sampler* known) {
    Speculator speculator(*engine_, {3});
    Drafter drafter = speculator.new_drafter();
    Sequence sequence = engine_->new_sequence();
    const auto draw = [](const Candidates& found, const Sampler::ReadLogits& /*read*/) { return found.best[0].token; };
    const auto request = [&] { return sampler.request(0); };
    const Writer writer{sequence, drafter, 1, request(), draw, request, {}, {}, known};
    const size_t before = log_.submitted.size();
    speculator.step({&writer, 1});
    EXPECT_EQ(drafter.counts.accepted(), 3U);
    return log_.submitted.size() - before;
  };
  EXPECT_EQ(submissions(&sampler), 3U);
  EXPECT_EQ(submissions(nullptr), 6U);
}

TEST_F(DraftingRound, ASnapshotFollowsTheKeptTokens) {
  verify_and_keep();
  const Snapshot snapshot = sequences_[0].snapshot();
  EXPECT_EQ(under_way(), 0U);
  EXPECT_EQ(log_.submitted.back().front(), "copy");
}

}  // namespace
}  // namespace ridge::test
