#pragma once

// A batcher on a small model. Whatever it does, a job must see the logits of a cold run of its own.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "engine/batcher.h"
#include "engine/memory_plan.h"
#include "lab/stepping.h"
#include "support/backends.h"
#include "support/small_model.h"

namespace ridge::test {

namespace fs = std::filesystem;
using Tokens = std::vector<uint32_t>;
using Kind = SmallModel::Kind;
using Status = JobReport::Status;

inline constexpr uint32_t kContext = 512;
inline constexpr uint64_t kPlenty = 1 << 30;
inline constexpr double kNoTurnEnds = 1e9;  // seconds

inline Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Writes a given reply, and keeps the logits that came before each token and after the last.
class Recital : public Job {
 public:
  Recital(Tokens given_prompt, Tokens given_reply) : prompt(std::move(given_prompt)), reply(std::move(given_reply)) {}

  bool is_ready() override { return ready; }
  Output request() override { return wanted; }

  Tokens advance(const Candidates& /*candidates*/, const Sampler::ReadLogits& read_logits) override {
    read_logits(rows.emplace_back(kSmallVocabulary));
    if (fails) throw Error("the logits are not finite");
    return rows.size() > reply.size() ? Tokens() : Tokens{reply[rows.size() - 1]};
  }

  void finish(const JobReport& given) override { report = given; }

  Tokens prompt;
  Tokens reply;
  Output wanted;
  bool ready = true;
  bool fails = false;
  std::vector<std::vector<float>> rows;
  std::optional<JobReport> report;
};

// A history of messages.
struct History {
  void add(const Tokens& message) {
    if (!prompt.tokens.empty()) prompt.boundaries.push_back(prompt.tokens.size());
    prompt.tokens = joined(prompt.tokens, message);
  }
  History with(const Tokens& message) const {
    History longer = *this;
    longer.add(message);
    return longer;
  }
  uint32_t size() const { return prompt.tokens.size(); }

  Prompt prompt;
};

class BatcherTest : public BackendTest {
 protected:
  void TearDown() override {
    batcher_.reset();
    folder_.reset();
    EXPECT_EQ(engine_->free_pages(), engine_->capacity().pages);
    EXPECT_EQ(engine_->free_slots(), engine_->capacity().slots);
    fs::remove_all(path_);
  }

  // The pool holds one context and no more.
  void load(Kind kind, uint32_t sequences, uint64_t ram_bytes, double turn_seconds = kNoTurnEnds) {
    batcher_.reset();
    engine_.reset();
    cold_.reset();
    plan_ = SmallModel::plan(kind);
    Workload workload{.context = {kContext, true}, .rows = {48, true}, .precision = Precision::Exact};
    cold_.emplace(*cpu_, plan_, plan_memory(*cpu_, plan_, workload));
    workload.sequences = sequences;
    workload.shares_pages = true;
    workload.cache_bytes = 0;
    engine_.emplace(*backend_, plan_, plan_memory(*backend_, plan_, workload));
    engine_->store().program.poison();
    batcher_.emplace(*engine_, CacheLimits{ram_bytes}, nullptr, Speculation(), turn_seconds);
  }

  void restart(uint64_t disk_bytes, std::string_view model = "one") {
    while (batcher_->cache().tidy() != StateTiers::Chores::Done) continue;
    batcher_.reset();
    folder_.reset();
    engine_->store().program.poison();
    folder_.emplace(path_, Digest().then(model), [this](const Message&) { ++complaints_; });
    batcher_.emplace(*engine_, CacheLimits{0, disk_bytes, &*folder_});
  }

  std::shared_ptr<Recital> add(const Prompt& prompt, uint32_t reply_tokens = 2) {
    const auto job = std::make_shared<Recital>(prompt.tokens, random_tokens(reply_tokens, ++seed_));
    batcher_->add(job, prompt);
    return job;
  }

  void run() {
    while (!batcher_->idle()) batcher_->step();
  }

  // Returns how many tokens came from the cache.
  uint32_t ask(const Prompt& prompt) {
    const uint64_t before = batcher_->counts().computed_tokens;
    const auto job = add(prompt);
    run();
    expect_as_cold(*job);
    EXPECT_EQ(batcher_->counts().computed_tokens - before, prompt.tokens.size() - job->report->cached_tokens);
    return job->report->cached_tokens;
  }

  void expect_as_cold(const Recital& job) {
    if (job.report->status == Status::Done) {
      ASSERT_EQ(job.rows.size(), job.reply.size() + 1);
    }
    const Tokens all = joined(job.prompt, job.reply);
    Sequence sequence = cold_->new_sequence();
    prefill(*cold_, sequence, std::span(all).first(job.prompt.size() - 1));
    std::vector<float> expected(kSmallVocabulary);
    for (const std::vector<float>& row : job.rows) {
      cold_->step({sequence, std::span(all).subspan(sequence.length(), 1), {Output{}}});
      cold_->read_logits(0, expected);
      ASSERT_LT(divergence(expected, row), 1e-5) << "at " << sequence.length();
    }
  }

  static double divergence(std::span<const float> p, std::span<const float> q) {
    double p_sum = 0, q_sum = 0, difference = 0;
    for (size_t i = 0; i < p.size(); ++i) {
      p_sum += std::exp(double{p[i]});
      q_sum += std::exp(double{q[i]});
      difference += std::exp(double{p[i]}) * (p[i] - q[i]);
    }
    return difference / p_sum + std::log(q_sum / p_sum);
  }

  Tokens fresh(uint32_t count) { return random_tokens(count, ++seed_); }

  uint64_t bytes_on_disk() const {
    uint64_t bytes = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(path_)) bytes += file.file_size();
    return bytes;
  }

  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
  Plan plan_;
  std::optional<Engine> engine_, cold_;
  fs::path path_ = fs::path(testing::TempDir()) / format_text("ridge-state-{}", std::random_device()());
  std::optional<StateFolder> folder_;
  std::optional<Batcher> batcher_;
  uint32_t seed_ = 0;
  std::atomic<int> complaints_ = 0;
};

// These test no kernel, so one quick back end is enough.
class CpuBatcherTest : public BatcherTest {};

}  // namespace ridge::test
