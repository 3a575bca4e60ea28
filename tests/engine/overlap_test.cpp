// The order in which the batcher calls its jobs and its program: what overlaps the device, and that it changes nothing.

#include <string>

#include "engine/batcher_fixture.h"

namespace ridge::test {
namespace {

using Events = std::string;

// Notes each call that starts or ends work.
class NotingProgram final : public Program {
 public:
  NotingProgram(std::unique_ptr<Program> inner, Events& events) : inner_(std::move(inner)), events_(events) {}

  void submit(const Batch& batch) override {
    events_ += batch.pass == Pass::Pick ? "(repick " : batch.defers_pick ? "(layers " : "(step ";
    is_busy_ = true;
    inner_->submit(batch);
  }
  void submit_pick(std::span<const Output> outputs) override {
    events_ += "pick ";
    inner_->submit_pick(outputs);
  }
  std::vector<Candidates> wait() override {
    events_ += "wait) ";
    is_busy_ = false;
    return inner_->wait();
  }
  std::vector<KernelTime> run_timed(const Batch& batch) override { return idle().run_timed(batch); }
  void read(Slice slice, uint32_t row, std::span<float> values) override { idle().read(slice, row, values); }
  void write(Slice slice, uint32_t row, std::span<const float> values) override { idle().write(slice, row, values); }
  void copy_slot(uint32_t from, uint32_t to) override { idle().copy_slot(from, to); }
  void copy_page(uint32_t from, uint32_t to) override { idle().copy_page(from, to); }
  size_t state_bytes(StatePart part) const override { return inner_->state_bytes(part); }
  void read_state(StatePart part, uint32_t at, std::byte* bytes) override { idle().read_state(part, at, bytes); }
  void write_state(StatePart part, uint32_t at, const std::byte* bytes) override {
    idle().write_state(part, at, bytes);
  }
  void poison() override { idle().poison(); }

 private:
  Program& idle() {
    EXPECT_FALSE(is_busy_);
    return *inner_;
  }

  std::unique_ptr<Program> inner_;
  Events& events_;
  bool is_busy_ = false;
};

class NotingBackend final : public Backend {
 public:
  NotingBackend(Backend& inner, Events& events) : inner_(inner), events_(events) {}

  DeviceInfo device() const override { return inner_.device(); }
  std::vector<VariantInfo> variants(const Op& op) const override { return inner_.variants(op); }
  MemoryNeed memory_need(const Plan& plan, const LoadOptions& options) const override {
    return inner_.memory_need(plan, options);
  }
  std::unique_ptr<Program> load(const Plan& plan, const LoadOptions& options) override {
    return std::make_unique<NotingProgram>(inner_.load(plan, options), events_);
  }

 private:
  Backend& inner_;
  Events& events_;
};

// Takes the best token. With a grammar, which moves on only in catch_up, that is one of three that follow from the
// last.
class NotingJob final : public Job {
 public:
  NotingJob(char name, bool has_grammar, Events& events) : name_(name), has_grammar_(has_grammar), events_(events) {}

  bool is_ready() override { return ready; }
  bool has_slow_request() const override { return has_grammar_ && overlaps; }

  Output request() override {
    note("request");
    if (!overlaps) move_grammar();
    Output output{.adjustments = std::vector<Adjustment>(adjustments)};
    if (has_grammar_) output.mask = {&mask_, 1};
    return output;
  }

  Tokens advance(const Candidates& candidates, const Sampler::ReadLogits& /*read_logits*/) override {
    note("draw");
    EXPECT_EQ(delivered, tokens.size());
    tokens.push_back(candidates.best[0].token);
    return tokens.size() < length ? Tokens{tokens.back()} : Tokens();
  }

  void catch_up() override {
    note("deliver");
    EXPECT_EQ(++delivered, tokens.size());
    move_grammar();
    if (delivered == stalls_after) ready = false;
    if (delivered == fails_after) throw Error("the parser gave up");
  }

  void finish(const JobReport& given) override {
    EXPECT_EQ(delivered, tokens.size());
    report = given;
  }

  size_t length = 24;
  size_t adjustments = 0;
  size_t stalls_after = 0;
  size_t fails_after = 0;
  bool overlaps = true;
  bool ready = true;
  size_t delivered = 0;
  Tokens tokens;
  std::optional<JobReport> report;

 private:
  void note(std::string_view what) { events_ += format_text("{}:{} ", std::string(1, name_), what); }
  void move_grammar() { mask_ = 0b111U << (tokens.empty() ? 0 : (tokens.back() + 1) % 5); }

  char name_;
  bool has_grammar_;
  Events& events_;
  uint32_t mask_ = 0b111;
};

class Overlap : public BackendTest {
 protected:
  void load(uint32_t sequences, Speculation speculation = {}, double turn_seconds = kNoTurnEnds) {
    batcher_.reset();
    engine_.reset();
    noting_.emplace(*backend_, events_);
    LoadOptions options = plan_memory(*noting_, plan_,
                                      {.context = {kContext, true},
                                       .rows = {16, true},
                                       .sequences = sequences,
                                       .verified_rows = speculation.rows(sequences),
                                       .shares_pages = true,
                                       .cache_bytes = 0,
                                       .precision = Precision::Exact});
    // A software driver runs these many times faster than those for matrix units.
    options.forced_variants = {{"project", "vec_f32_4"}, {"attention", "plain_16"}};
    engine_.emplace(*noting_, plan_, options);
    batcher_.emplace(*engine_, CacheLimits{kPlenty}, nullptr, speculation, turn_seconds);
  }

  std::shared_ptr<NotingJob> add(char name, bool has_grammar, uint32_t prompt_tokens = 4) {
    const auto job = std::make_shared<NotingJob>(name, has_grammar, events_);
    batcher_->add(job, {random_tokens(prompt_tokens, name)});
    return job;
  }

  Events step() {
    events_.clear();
    batcher_->step();
    return events_;
  }

  void run() {
    while (!batcher_->idle()) step();
  }

  // What the job writes alone, with each mask made before its step.
  Tokens without_overlap(char name) {
    load(1);
    const auto job = add(name, true);
    job->overlaps = false;
    run();
    return job->tokens;
  }

  Plan plan_ = SmallModel::plan(Kind::Hybrid);
  Events events_;
  std::optional<NotingBackend> noting_;
  std::optional<Engine> engine_;
  std::optional<Batcher> batcher_;
};

class CpuOverlap : public Overlap {};

TEST_P(CpuOverlap, TokensAreDeliveredDuringTheNextStepWhichIsOneSubmission) {
  load(3);
  add('a', false);
  add('b', false);
  EXPECT_EQ(step(), "a:request b:request (step wait) a:draw a:deliver b:draw b:deliver ");
  step();
  EXPECT_EQ(step(), "a:request b:request (step a:deliver b:deliver wait) a:draw b:draw ");
}

TEST_P(CpuOverlap, AMaskIsMadeWhileTheLayersRun) {
  load(2);
  add('a', false);
  add('b', true);
  step();
  step();
  EXPECT_EQ(step(), "a:request (layers a:deliver b:deliver b:request pick wait) a:draw b:draw ");
}

TEST_P(CpuOverlap, NoTokenWaitsForAnotherJobsPrefill) {
  load(2);
  const auto first = add('a', false);
  step();
  add('b', false, 100);
  int overlapped = 0;
  while (!first->report) {
    const bool is_behind = first->delivered < first->tokens.size();
    const Events events = step();
    if (!is_behind) continue;
    EXPECT_LT(events.find("a:deliver"), events.find("wait)")) << events;
    overlapped += events == "(step a:deliver wait) ";
  }
  EXPECT_GT(overlapped, 0);
}

TEST_P(Overlap, LateMasksGiveTheSameTokensWithAndWithoutDrafts) {
  const Tokens expected = without_overlap('a');
  for (const uint32_t drafts : {0, 3}) {
    load(2, {drafts});
    const auto job = add('a', true);
    add('b', false);
    run();
    EXPECT_EQ(job->tokens, expected);
    EXPECT_EQ(job->report->drafts.accepted() > 0, drafts > 0);
  }
}

TEST_P(Overlap, AMaskThatOutlastsItsStepHoldsUpNoOtherReplyAndChangesNoToken) {
  const Tokens expected = without_overlap('a');
  for (const uint32_t drafts : {0, 3}) {
    load(2, {drafts});
    const auto slow = add('a', true), other = add('b', false);
    slow->stalls_after = 3;
    while (!other->report) step();
    EXPECT_EQ(slow->tokens.size(), 3U);
    slow->ready = true;
    run();
    EXPECT_EQ(slow->tokens, expected);
  }
}

TEST_P(CpuOverlap, AReplyThatIsPausedWhileItsMaskIsMadeReadsNothingTwice) {
  const Tokens expected = without_overlap('a');
  load(1, {}, 0);
  const auto slow = add('a', true);
  slow->stalls_after = 3;
  while (slow->ready) step();
  const auto other = add('b', false);
  while (other->tokens.empty()) step();
  slow->ready = true;
  run();
  EXPECT_EQ(slow->tokens, expected);
  EXPECT_GT(batcher_->counts().pauses, 0U);
  EXPECT_EQ(batcher_->counts().computed_tokens, 2 * 4U);
}

TEST_P(CpuOverlap, LatePenaltiesThatDoNotFitTheStepGetAPickOfTheirOwn) {
  load(2);
  const std::array jobs{add('a', true), add('b', true)};
  step();
  for (const auto& job : jobs) job->adjustments = kMaxAdjustments;
  EXPECT_EQ(step(), "(layers a:request b:request pick wait) a:draw b:request (repick wait) b:draw ");
}

TEST_P(CpuOverlap, AJobThatThrowsWhileTheDeviceRunsFailsAlone) {
  for (const bool has_grammar : {false, true}) {
    load(2);
    const auto failing = add('a', has_grammar), other = add('b', false);
    failing->fails_after = 3;
    run();
    EXPECT_EQ(failing->report->status, Status::Failed);
    EXPECT_EQ(failing->tokens.size(), 3U);
    EXPECT_EQ(other->report->status, Status::Done);
  }
}

TEST_P(CpuOverlap, ACancelledJobIsGivenItsLastTokenFirst) {
  load(1);
  const auto job = add('a', false);
  step();
  step();
  job->cancel();
  EXPECT_EQ(step(), "a:deliver ");
  EXPECT_EQ(job->report->status, Status::Cancelled);
}

TEST_P(CpuOverlap, AStepsResultsCannotBeUsedAfterAnotherStep) {
  load(1, {3});
  Sequence sequence = engine_->new_sequence();
  const Tokens tokens{1, 2};
  const Feed feed{sequence, tokens, {Output{}}};
  Engine::Submission first = engine_->submit({&feed, 1}, Pass::Verify);
  const uint32_t best = first.wait()[0].best[0].token;
  EXPECT_EQ(first.pick_again(0, {}).best[0].token, best);
  engine_->step(feed);
  EXPECT_THROW(first.pick_again(0, {}), Error);
  EXPECT_THROW(first.keep(std::array{1U}), Error);
}

INSTANTIATE_TEST_SUITE_P(, Overlap, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CpuOverlap, testing::Values(BackendCase{"cpu", [] { return make_cpu_backend(1); }}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ridge::test
