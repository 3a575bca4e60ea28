// Drafts may save passes, but must change nothing else: not the logits, the state, the text or its distribution.

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "engine/batcher.h"
#include "engine/memory_plan.h"
#include "engine/speculation/head_proposer.h"
#include "lab/stepping.h"
#include "support/backends.h"
#include "support/small_model.h"

namespace ridge::test {
namespace {

using Tokens = std::vector<uint32_t>;
using Row = std::vector<float>;
using Kind = SmallModel::Kind;

constexpr uint32_t kContext = 256;
constexpr double kAgreement = 1e-5;

double divergence(const Row& p, const Row& q) {
  double p_sum = 0, q_sum = 0, difference = 0;
  for (size_t i = 0; i < p.size(); ++i) {
    p_sum += std::exp(double{p[i]});
    q_sum += std::exp(double{q[i]});
    if (std::isfinite(p[i]) || std::isfinite(q[i])) difference += std::exp(double{p[i]}) * (p[i] - q[i]);
  }
  return std::abs(difference / p_sum + std::log(q_sum / p_sum));
}

Tokens from_alphabet(uint32_t count, uint32_t letters, uint32_t seed) {
  Tokens tokens = random_tokens(count, seed);
  for (uint32_t& token : tokens) token %= letters;
  return tokens;
}

// Keeps the model to four tokens, so that guesses are often right.
SamplingSettings narrow_sampling(float temperature, uint64_t seed) {
  SamplingSettings settings{.temperature = temperature, .top_k = 0, .top_p = 1, .seed = seed};
  for (uint32_t token = 0; token < 4; ++token) settings.logit_bias[token] = 12;
  return settings;
}

LoadOptions load_options(const Backend& backend, const Plan& plan, uint32_t sequences) {
  LoadOptions options = plan_memory(backend, plan,
                                    {.context = {kContext, true},
                                     .rows = {48, true},
                                     .sequences = sequences,
                                     .snapshots = 1,
                                     .verified_rows = Speculation::automatic().rows(sequences),
                                     .shares_pages = sequences > 1,
                                     .cache_bytes = 0,
                                     .precision = Precision::Exact});
  // A software driver runs these many times faster than those for matrix units.
  options.forced_variants = {{"project", "vec_f32_4"}, {"attention", "plain_16"}};
  return options;
}

struct Loaded {
  Loaded(Backend& backend, Kind kind, bool with_head, uint32_t sequences = 1)
      : plan(SmallModel::plan(kind, with_head)), engine(backend, plan, load_options(backend, plan, sequences)) {
    engine.store().program.poison();
  }

  // The logits after `tokens`, read afresh.
  Row logits_after(std::span<const uint32_t> tokens, Output output = {}) {
    Sequence sequence = engine.new_sequence();
    prefill(engine, sequence, tokens.first(tokens.size() - 1));
    engine.step({sequence, tokens.last(1), {std::move(output)}});
    Row row(kSmallVocabulary);
    engine.read_logits(0, row);
    return row;
  }

  // The draft head's logits for the last of `count` drafts.
  Row draft_logits(Sequence& sequence, uint32_t token, uint32_t count) {
    Speculator speculator(engine, {count});
    Drafter drafter = speculator.new_drafter();
    drafter.follow(sequence.tokens(), token);
    const Writer writer{sequence, drafter, token};
    const DraftTask task{writer, count};
    HeadProposer(engine).propose({&task, 1});
    const Slice logits = plan.draft.logits;
    Row row(logits.width);
    engine.store().program.read(logits, 0, row);
    return row;
  }

  Plan plan;
  Engine engine;
};

class SpeculationTest : public BackendTest {
 protected:
  std::unique_ptr<Backend> reference_ = make_reference_backend();
  std::unique_ptr<Backend> cpu_ = make_cpu_backend(1);
};

TEST_P(SpeculationTest, RejectionAtEveryPositionLeavesNoTrace) {
  constexpr uint32_t kDrafts = 6;
  Loaded tested(*backend_, Kind::Hybrid, true);
  Loaded plain(*cpu_, Kind::Hybrid, false);
  Loaded with_head(*reference_, Kind::Hybrid, true);
  // The drafts start the sequence, lie within a page, and cross into the next.
  for (const uint32_t length : {0, 20, 61}) {
    for (uint32_t accepted = 0; accepted <= kDrafts; ++accepted) {
      Tokens tokens = random_tokens(length + 1, length);
      Sequence sequence = tested.engine.new_sequence();
      prefill(tested.engine, sequence, std::span(tokens).first(length));
      Speculator speculator(tested.engine, {kDrafts});
      Drafter drafter = speculator.new_drafter();
      uint32_t row = 0;
      const auto draw = [&](const Candidates& /*found*/, const Sampler::ReadLogits& read_logits) {
        Row logits(kSmallVocabulary);
        read_logits(logits);
        EXPECT_LT(divergence(plain.logits_after(tokens), logits), kAgreement)
            << length << " " << accepted << " " << row;
        const uint32_t draft = row < kDrafts ? drafter.drafts.at(row) : 0;
        return tokens.emplace_back(row++ < accepted ? draft : (draft + 1) % kSmallVocabulary);
      };
      const auto step = [&] {
        const Writer writer{sequence, drafter, tokens.back(), Output{}, draw, [] { return Output{}; }};
        speculator.step({&writer, 1});
      };
      step();
      ASSERT_EQ(drafter.counts.accepted(), accepted);
      ASSERT_EQ(sequence.length(), length + 1 + accepted);
      EXPECT_EQ(tested.engine.capacity().pages - tested.engine.free_pages(), (sequence.length() + 63) / 64);

      // The head's own state must also be as if it had only followed.
      Sequence followed = with_head.engine.new_sequence();
      prefill(with_head.engine, followed, sequence.tokens());
      EXPECT_LT(divergence(with_head.draft_logits(followed, tokens.back(), 2),
                           tested.draft_logits(sequence, tokens.back(), 2)),
                kAgreement);
      step();
    }
  }
}

// Expects the text of plain decoding from several settings, and returns the counts of the fixed ones.
DraftCounts expect_plain_text(Engine& engine, const SamplingSettings& sampling) {
  const Tokens prompt = from_alphabet(150, 4, 3);
  const auto write = [&](Speculation speculation, Tokens& text) {
    Speculator speculator(engine, speculation);
    Sequence sequence = engine.new_sequence();
    Sampler sampler(sampling, kSmallVocabulary);
    text = {advance(engine, sequence, sampler, prompt).value()};
    return write_tokens(speculator, sequence, sampler, text[0], [&](uint32_t token) {
      text.push_back(token);
      return true;
    });
  };
  Tokens expected;
  write({}, expected);
  DraftCounts fixed;
  for (const Speculation speculation : {Speculation{3}, Speculation{kMostDrafts}, Speculation::automatic()}) {
    Tokens text;
    const DraftCounts drafts = write(speculation, text);
    EXPECT_EQ(text, expected);
    EXPECT_EQ(prompt.size() + text.size(), kContext + 1);
    EXPECT_EQ(drafts.passes + drafts.accepted(), text.size() - 1);
    if (!speculation.adapts) fixed += drafts;
  }
  return fixed;
}

// tests/oracle/test_speculation.py has the same on Vulkan.
TEST(SpeculationOnCpu, GreedyTextIsThatOfPlainDecoding) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(1);
  SamplingSettings sampling = narrow_sampling(0, 0);
  sampling.repeat_penalty = 1.3F;
  sampling.frequency_penalty = 0.4F;
  sampling.penalty_window = 5;
  for (const auto& [kind, with_head] : {std::pair(Kind::Hybrid, true), std::pair(Kind::Attention, false)}) {
    Loaded loaded(*backend, kind, with_head);
    const DraftCounts drafts = expect_plain_text(loaded.engine, sampling);
    EXPECT_GT(drafts.accepted(), 20);
    EXPECT_LT(drafts.accepted(), drafts.drafted());
  }
}

TEST(SpeculationOnCpu, ASeedGivesTheTextOfPlainDecoding) {
  const std::unique_ptr<Backend> backend = make_cpu_backend(1);
  Loaded loaded(*backend, Kind::Hybrid, true);
  // Penalties that the candidates settle, and then draws beyond the candidates, with and without a cut.
  for (const SamplingSettings& sampling :
       {SamplingSettings{.temperature = 3, .top_k = 20, .repeat_penalty = 1.1F, .presence_penalty = 0.5F, .seed = 1},
        {.temperature = 4, .top_k = 0, .top_p = 1, .frequency_penalty = 0.1F, .seed = 2},
        {.temperature = 4, .top_k = 80, .top_p = 0.9F, .min_p = 0.05F, .seed = 3}}) {
    EXPECT_GT(expect_plain_text(loaded.engine, sampling).accepted(), 10) << sampling.seed;
  }
}

// Samples under a mask that depends on the last token, and now and then adds a token of its own.
class RuledJob : public Job {
 public:
  RuledJob(Tokens prompt, uint32_t length, uint64_t seed)
      : tokens(std::move(prompt)), end_(tokens.size() + length), sampler_(sampling(seed), kSmallVocabulary) {}

  const Sampler* sampler() const override { return &sampler_; }

  Output request() override {
    Output output = sampler_.request(0);
    mask_ = {0xFU & ~(1U << tokens.back() % 4)};
    output.mask = mask_;
    return output;
  }

  Tokens advance(const Candidates& candidates, const Sampler::ReadLogits& read_logits) override {
    read_logits(rows[tokens.size()] = Row(kSmallVocabulary));
    Tokens next{sampler_.draw(candidates, read_logits)};
    if (tokens.size() % 17 == 0) next.push_back(2);
    sampler_.observe(next);
    tokens.insert(tokens.end(), next.begin(), next.end());
    return tokens.size() >= end_ ? Tokens() : next;
  }

  void finish(const JobReport& given) override { report = given; }

  Tokens tokens;
  std::map<size_t, Row> rows;
  JobReport report;

 private:
  // The second job's candidates can be sifted, after which its logits must still have their mask.
  static SamplingSettings sampling(uint64_t seed) {
    return seed == 1 ? SamplingSettings{.top_k = 1} : narrow_sampling(1, seed);
  }

  size_t end_;
  Sampler sampler_;
  std::array<uint32_t, 1> mask_{};
};

// The pool is too small for all at once, so some are paused too. Each then goes on from what the cache kept.
TEST_P(SpeculationTest, ConcurrentJobsWithMasksSeeThePlainLogits) {
  Loaded plain(*cpu_, Kind::Hybrid, false, 3);
  Loaded tested(*backend_, Kind::Hybrid, true, 3);
  const auto run = [](Engine& engine, Speculation speculation) {
    Batcher batcher(engine, {1 << 30}, {}, speculation);
    std::vector<std::shared_ptr<RuledJob>> jobs;
    const auto add = [&](const Tokens& prompt, uint32_t length) {
      batcher.add(jobs.emplace_back(std::make_shared<RuledJob>(prompt, length, jobs.size())), {prompt});
    };
    for (uint32_t i = 0; i < 3; ++i) add(from_alphabet(50 + 5 * i, 4, i), 85);
    while (!batcher.idle()) batcher.step();
    EXPECT_GT(batcher.counts().pauses, 0);
    for (uint32_t i = 0; i < 3; ++i) add(Tokens(jobs[i]->tokens), 6);
    while (!batcher.idle()) batcher.step();
    return jobs;
  };
  const auto expected = run(plain.engine, {});
  const auto actual = run(tested.engine, {3});
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_EQ(actual[i]->tokens, expected[i]->tokens);
    EXPECT_EQ(actual[i]->report.cached_tokens, expected[i]->report.cached_tokens);
    for (const auto& [position, row] : expected[i]->rows) {
      ASSERT_LT(divergence(row, actual[i]->rows.at(position)), kAgreement) << i << " at " << position;
    }
  }
  EXPECT_GT(actual[0]->report.drafts.accepted(), 10);
  EXPECT_GT(actual[5]->report.cached_tokens, 100);
  EXPECT_EQ(tested.engine.free_pages(), tested.engine.capacity().pages);
}

INSTANTIATE_TEST_SUITE_P(, SpeculationTest, testing::ValuesIn(all_backends()), testing::PrintToStringParamName());

class DistributionTest : public testing::Test {
 protected:
  static constexpr uint32_t kTrials = 3000;
  using Histogram = std::map<Tokens, double>;

  // Of the three tokens after the prompt. A lenient rule draws once more before it rejects a draft.
  Histogram sample(Speculation speculation, uint64_t seed, bool is_lenient = false) {
    Speculator speculator(loaded_.engine, speculation);
    Sampler sampler(narrow_sampling(1, seed), kSmallVocabulary);
    Sequence sequence = loaded_.engine.new_sequence();
    prefill(loaded_.engine, sequence, std::span(prompt_).first(prompt_.size() - 1));
    const Snapshot start = sequence.snapshot();
    Histogram histogram;
    for (uint32_t trial = 0; trial < kTrials; ++trial) {
      sequence.restore(start);
      Drafter drafter = speculator.new_drafter();
      Tokens text{prompt_.back()};
      size_t row = 0;
      const auto draw = [&](const Candidates& found, const Sampler::ReadLogits& read_logits) {
        uint32_t token = sampler.draw(found, read_logits);
        if (is_lenient && row < drafter.drafts.size() && token != drafter.drafts[row])
          token = sampler.draw(found, read_logits);
        ++row;
        sampler.observe({&token, 1});
        text.push_back(token);
        return text.size() < 4 ? std::optional(token) : std::nullopt;
      };
      for (; text.size() < 4; row = 0) {
        const auto request = [&] { return sampler.request(0); };
        const Writer writer{sequence, drafter, text.back(), request(), draw, request, {}, {}, &sampler};
        speculator.step({&writer, 1});
      }
      ++histogram[text];
    }
    counts_ = speculator.counts();
    return histogram;
  }

  // Pearson's statistic for two samples of one size, as a standard normal deviate (Wilson and Hilferty).
  static double deviation(Histogram first, Histogram second) {
    for (const auto& [text, count] : second) first.try_emplace(text);
    std::array<double, 2> rare{};
    double statistic = 0;
    double freedom = 0;
    for (const auto& [text, a] : first) {
      const double b = second[text];
      if (a + b < 20) {
        rare = {rare[0] + a, rare[1] + b};
        continue;
      }
      statistic += (a - b) * (a - b) / (a + b);
      ++freedom;
    }
    statistic += (rare[0] - rare[1]) * (rare[0] - rare[1]) / std::max(rare[0] + rare[1], 1.0);
    EXPECT_GT(freedom, 10);
    return (std::cbrt(statistic / freedom) - 1 + 2 / (9 * freedom)) / std::sqrt(2 / (9 * freedom));
  }

  std::unique_ptr<Backend> backend_ = make_cpu_backend(1);
  Loaded loaded_{*backend_, Kind::Hybrid, true};
  Tokens prompt_{10, 11, 12, 13, 14, 15};  // with nothing to look up, so that the head drafts
  DraftCounts counts_;
};

TEST_F(DistributionTest, ChiSquareTellsOnlyABiasedRuleFromPlainSampling) {
  constexpr double kOneInAThousand = 3.09;
  const Histogram plain = sample({}, 1);
  EXPECT_LT(deviation(plain, sample({2}, 2)), kOneInAThousand);
  EXPECT_GT(counts_.tallies[DraftSource::Head].accepted, kTrials / 2);
  EXPECT_GT(deviation(plain, sample({2}, 2, true)), kOneInAThousand);
}

}  // namespace
}  // namespace ridge::test
