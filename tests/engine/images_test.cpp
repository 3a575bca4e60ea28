// Prompts with images in the batcher: what is encoded, what is cached, and that the logits are those of a cold run.

#include <array>

#include "engine/batcher_fixture.h"
#include "support/joined_backend.h"
#include "support/small_drafter.h"

namespace ridge::test {
namespace {

constexpr uint32_t kPlaceholder = 7;
constexpr std::array kKinds{Kind::Attention, Kind::Hybrid, Kind::WholeImages};

// Random embeddings, which take a few slices.
class NoiseEncoder final : public ImageEncoder {
 public:
  NoiseEncoder(uint32_t seed, uint32_t rows)
      : values(std::make_shared<std::vector<float>>(size_t{rows} * kSmallWidth)) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    for (float& value : *values) value = normal(random);
  }

  Embeddings encode(double /*seconds*/) override {
    if (fails) throw OutOfMemory("the tower does not fit");
    if (++slices % kSlices != 0) return nullptr;
    return values;
  }

  uint32_t encodings() const { return slices / kSlices; }

  static constexpr uint32_t kSlices = 3;
  std::shared_ptr<std::vector<float>> values;
  uint32_t slices = 0;
  bool fails = false;
};

NoiseEncoder& encoder_of(const Prompt& prompt, size_t image) {
  return dynamic_cast<NoiseEncoder&>(*prompt.images.at(image).encoder);
}

// Each tile is followed by a token of text.
Prompt with_image(Prompt prompt, uint32_t seed, uint32_t rows, uint32_t columns, uint32_t tiles = 1) {
  PromptImage image{.digest = {.low = seed}, .encoder = std::make_shared<NoiseEncoder>(seed, rows * tiles)};
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    image.runs.push_back({static_cast<uint32_t>(prompt.tokens.size()), rows, columns});
    prompt.tokens.insert(prompt.tokens.end(), rows, kPlaceholder);
    prompt.tokens.push_back(1);
  }
  prompt.images.push_back(std::move(image));
  return prompt;
}

Prompt with_text(Prompt prompt, const Tokens& text) {
  prompt.tokens = joined(prompt.tokens, text);
  return prompt;
}

// Token by token, as far as the model allows, and without the encoders.
void read_slowly(Engine& engine, Sequence& sequence, const Prompt& prompt, uint32_t end) {
  sequence.set_images(SequenceImages(prompt.images, engine.plan().images.is_whole));
  while (sequence.length() < end) {
    const uint32_t first = sequence.length();
    const uint32_t rows = sequence.images().stop_after(first + 1) - first;
    Feed feed{sequence, std::span(prompt.tokens).subspan(first, rows), {Output{rows - 1}}};
    for (size_t image = 0; image < prompt.images.size(); ++image) {
      std::span<const float> values = *encoder_of(prompt, image).values;
      for (const ImageRun& run : prompt.images[image].runs) {
        if (first >= run.first && first < run.end())
          feed.embeddings = {values.subspan(size_t{first - run.first} * kSmallWidth, size_t{rows} * kSmallWidth)};
        values = values.subspan(size_t{run.rows} * kSmallWidth);
      }
    }
    engine.step(feed);
  }
}

class ImageTest : public BatcherTest {
 protected:
  void expect_as_cold(const Prompt& prompt, const Recital& job) {
    ASSERT_EQ(job.rows.size(), job.reply.size() + 1);
    const Prompt all = with_text(prompt, job.reply);
    Sequence sequence = cold_->new_sequence();
    std::vector<float> expected(kSmallVocabulary);
    for (size_t row = 0; row < job.rows.size(); ++row) {
      read_slowly(*cold_, sequence, all, prompt.tokens.size() + row);
      cold_->read_logits(0, expected);
      ASSERT_LT(divergence(expected, job.rows[row]), 1e-5) << "at " << sequence.length();
    }
  }

  // Returns how many tokens came from the cache.
  uint32_t show(const Prompt& prompt) {
    const auto job = add(prompt);
    run();
    expect_as_cold(prompt, *job);
    return job->report->cached_tokens;
  }

  Prompt album() {
    const Prompt first = with_image({fresh(30)}, 1, 40, 8);
    return with_text(with_image(with_image(first, 2, 6, 1), 3, 16, 4, 3), fresh(9));
  }
};

class CpuImageTest : public ImageTest {};

// Lookup drafts these replies, which repeat themselves, and so does a head or a block drafter if there is one.
TEST_P(ImageTest, PositionsHoldThroughBatchesAndDrafts) {
  const Plan hybrid = SmallModel::plan(Kind::Hybrid, true);
  const Plan whole = SmallDrafter::add_to(SmallModel::plan(Kind::WholeImages), SmallDrafter::Kind::DFlash);
  for (const auto& [kind, plan] : {std::pair(Kind::Hybrid, &hybrid), {Kind::WholeImages, &whole}}) {
    load(kind, 2, 0);
    const Capacity capacity{
        .rows = 48, .spans = 2, .outputs = 8, .context = 256, .pages = 8, .slots = 6, .verified_rows = 8};
    Engine engine(*backend_, *plan,
                  {capacity, Precision::Exact, {{"project", "vec_f32_4"}, {"attention", "plain_16"}}});
    engine.store().program.poison();
    Batcher batcher(engine, {}, nullptr, {.drafts = 3}, kNoTurnEnds);
    const std::array prompts{album(), Prompt{fresh(50)}};
    std::vector<std::shared_ptr<Recital>> jobs;
    for (const Prompt& prompt : prompts)
      batcher.add(jobs.emplace_back(std::make_shared<Recital>(prompt.tokens, Tokens(20, 3))), prompt);
    while (!batcher.idle()) batcher.step();
    EXPECT_GT(jobs[0]->report->drafts.drafted(), 0U);
    for (size_t i = 0; i < jobs.size(); ++i) expect_as_cold(prompts[i], *jobs[i]);
  }
}

// The device moves the positions on by itself, and a mistake would only cost drafts.
TEST_P(ImageTest, AHeadsRunOfDraftsGoesOnFromTheImage) {
  load(Kind::Hybrid, 1, 0);
  const Plan plan = SmallModel::plan(Kind::Hybrid, true);
  const Prompt prompt = with_image({fresh(2)}, 1, 12, 4);
  const auto last_logits = [&](Backend& backend) {
    Engine engine(backend, plan, {{.rows = 4, .outputs = 4, .context = 64, .verified_rows = 4}, Precision::Exact});
    Sequence sequence = engine.new_sequence();
    read_slowly(engine, sequence, prompt, prompt.tokens.size());
    const Feed feed{sequence, std::span(prompt.tokens).first(1), {Output{.drafting = {.count = 3}}}};
    engine.draft({&feed, 1});
    std::vector<float> logits(plan.draft.columns.fixed.size());
    engine.store().program.read({plan.draft.logits.buffer, 0, static_cast<uint32_t>(logits.size())}, 0, logits);
    return logits;
  };
  EXPECT_LT(divergence(last_logits(*make_reference_backend()), last_logits(*backend_)), 1e-5);
}

TEST_P(CpuImageTest, ImagesReachLayersOnEitherSideOfASplit) {
  load(Kind::Hybrid, 1, 0);
  const std::unique_ptr<Backend> joined = join_backends(*cpu_, *backend_, 1);
  Engine engine(*joined, plan_, {engine_->capacity(), Precision::Exact});
  Batcher batcher(engine, {});
  const Prompt prompt = album();
  const auto job = std::make_shared<Recital>(prompt.tokens, fresh(2));
  batcher.add(job, prompt);
  while (!batcher.idle()) batcher.step();
  expect_as_cold(prompt, *job);
}

TEST_P(CpuImageTest, AConversationEncodesEachImageOnceAcrossTurnsAndRestarts) {
  for (const Kind kind : kKinds) {
    load(kind, 1, 0);
    folder_.reset();
    fs::remove_all(path_);
    restart(kPlenty);
    Prompt prompt{fresh(5)};
    for (uint32_t turn = 0; turn < 10; ++turn) {
      const uint32_t known = turn == 0 ? 0 : prompt.images.back().runs.back().end();
      prompt = with_text(with_image(prompt, ++seed_, 30, 6), fresh(7));
      EXPECT_GE(show(prompt), known);
      if (turn % 3 == 2) restart(kPlenty);
    }
    for (size_t image = 0; image < 10; ++image) EXPECT_EQ(encoder_of(prompt, image).encodings(), 1U);
  }
}

TEST_P(CpuImageTest, AnotherQuestionAboutAnImageReadsOnlyItself) {
  for (const Kind kind : kKinds) {
    load(kind, 1, kPlenty);
    const Prompt shown = with_image({fresh(10)}, 1, 40, 8);
    show(with_text(shown, {2, 2, 2}));
    EXPECT_GE(show(with_text(shown, {3, 3, 3})), 50U);
    EXPECT_EQ(encoder_of(shown, 0).encodings(), 1U);
  }
}

TEST_P(CpuImageTest, OtherPixelsAnotherGridOrPlainPlaceholdersShareNothing) {
  for (const Kind kind : kKinds) {
    load(kind, 2, kPlenty);
    const Prompt start{fresh(70)};
    const Prompt first = with_image(start, 1, 40, 8);
    show(first);
    for (const Prompt& other : {with_image(start, 2, 40, 8), with_image(start, 1, 40, 5), Prompt{first.tokens}})
      EXPECT_LE(show(other), 70U);
  }
}

TEST(SequenceImages, APartOfADigestIsNotEnoughToShareRows) {
  const SequenceImages images(with_image({{1, 2}}, 1, 9, 3).images, false);
  for (const uint32_t length : {3, 4, 5}) EXPECT_EQ(images.shareable(length), 2U);
  for (const uint32_t length : {2, 6, 11}) EXPECT_EQ(images.shareable(length), length);
}

TEST_P(CpuImageTest, APromptThatIsPausedAtEveryStepGoesOnWhereItWas) {
  for (const Kind kind : kKinds) {
    load(kind, 1, kPlenty);
    const Prompt prompt = album();
    const auto agent = add(prompt, 4);
    while (!agent->report) {
      batcher_->step();
      const auto completion = add({.tokens = fresh(3), .worth = Worth::Completion}, 0);
      while (!completion->report) batcher_->step();
    }
    EXPECT_GT(batcher_->counts().pauses, 10U);
    expect_as_cold(prompt, *agent);
    for (size_t image = 0; image < 3; ++image) EXPECT_EQ(encoder_of(prompt, image).encodings(), 1U);
  }
}

TEST_P(CpuImageTest, AReplyGoesOnBetweenTheSlicesOfAnImage) {
  load(Kind::Hybrid, 2, 0);
  const auto writing = add({fresh(5)}, 400);
  batcher_->step();
  const Prompt prompt = with_image({fresh(3)}, 1, 12, 4);
  const auto looking = add(prompt);
  const NoiseEncoder& encoder = encoder_of(prompt, 0);
  for (size_t written = 0; encoder.encodings() == 0; written = writing->rows.size()) {
    for (const uint32_t slices = encoder.slices; encoder.slices == slices;) batcher_->step();
    EXPECT_TRUE(writing->report || writing->rows.size() > written);
  }
  writing->cancel();
  run();
  expect_as_cold(prompt, *looking);
}

TEST_P(CpuImageTest, RequestsThatComeTogetherEncodeTheirImageOnce) {
  load(Kind::Attention, 2, 0);
  const Prompt one = with_image({{1, 2}}, 1, 90, 9);
  const Prompt other = with_image({{1, 2}}, 1, 90, 9);
  const std::array jobs{add(one), add(other)};
  run();
  for (const auto& job : jobs) expect_as_cold(one, *job);
  EXPECT_EQ(encoder_of(one, 0).encodings() + encoder_of(other, 0).encodings(), 1U);
}

TEST_P(CpuImageTest, AnImageIsReadAhead) {
  for (const Kind kind : kKinds) {
    load(kind, 1, kPlenty);
    const Prompt guess = album();
    batcher_->ahead().expect(guess);
    while (batcher_->ahead().step()) continue;
    EXPECT_EQ(show(with_text(guess, fresh(4))), guess.tokens.size());
    EXPECT_EQ(encoder_of(guess, 2).encodings(), 1U);
  }
}

TEST_P(CpuImageTest, AnEncoderThatFailsEndsItsJobAndSparesTheCache) {
  load(Kind::Attention, 1, kPlenty);
  const Prompt text{fresh(100)};
  show(text);
  const Prompt prompt = with_image(text, 1, 12, 4);
  encoder_of(prompt, 0).fails = true;
  batcher_->ahead().expect(prompt);
  while (batcher_->ahead().step()) continue;
  const auto job = add(prompt);
  run();
  EXPECT_EQ(job->report->status, Status::Failed);
  encoder_of(prompt, 0).fails = false;
  EXPECT_EQ(show(prompt), 100U);
}

TEST_P(CpuImageTest, AnImageThatMustBeReadAtOnceHasToFitABatch) {
  load(Kind::WholeImages, 1, 0);
  const auto job = add(with_image({fresh(3)}, 1, 49, 7));
  run();
  EXPECT_EQ(job->report->status, Status::BadInput);
  show(with_image({fresh(3)}, 1, 48, 8));
}

INSTANTIATE_TEST_SUITE_P(, ImageTest, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CpuImageTest, testing::Values(BackendCase{"cpu", [] { return make_cpu_backend(1); }}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ridge::test
