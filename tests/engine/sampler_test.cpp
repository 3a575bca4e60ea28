#include "engine/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "backend/host/host_program.h"
#include "base/error.h"

namespace ridge {
namespace {

constexpr uint32_t kVocabulary = 120;
constexpr uint32_t kDraws = 12000;

std::vector<float> random_logits(float deviation, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> distribution(3, deviation);
  std::vector<float> logits(kVocabulary);
  for (float& logit : logits) logit = distribution(random);
  return logits;
}

std::vector<uint32_t> ranking(const std::vector<float>& logits) {
  std::vector<uint32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return std::pair(-logits[a], a) < std::pair(-logits[b], b); });
  return order;
}

// The filters one after another on the whole row, as transformers defines them.
std::vector<double> exact_distribution(const std::vector<float>& logits, const SamplingSettings& settings) {
  const std::vector<uint32_t> order = ranking(logits);
  std::vector<double> chances(logits.size());
  const auto normalise = [&] {
    const double sum = std::accumulate(chances.begin(), chances.end(), 0.0);
    for (double& chance : chances) chance /= sum;
  };
  for (size_t rank = 0; rank < order.size() && (settings.top_k == 0 || rank < settings.top_k); ++rank) {
    chances[order[rank]] = std::exp(double{logits[order[rank]]} / settings.temperature);
  }
  normalise();
  const double likeliest = chances[order[0]];
  double before = 0;
  for (const uint32_t token : order) {
    const bool dropped = (before > 0 && before >= settings.top_p) || chances[token] < settings.min_p * likeliest;
    before += chances[token];
    if (dropped) chances[token] = 0;
  }
  normalise();
  return chances;
}

// What a device returns.
Candidates candidates_for(const std::vector<float>& logits, const Output& output) {
  Candidates found;
  double sum = 0;
  for (const uint32_t token : ranking(logits)) {
    if (found.best.size() < output.candidates) found.best.push_back({token, logits[token]});
    sum += std::exp(double{logits[token]} * output.inverse_temperature);
  }
  found.log_sum_exp = static_cast<float>(std::log(sum));
  return found;
}

struct Draws {
  std::vector<uint32_t> tokens;
  uint32_t rows_read = 0;
};

Draws draw(const std::vector<float>& logits, const SamplingSettings& settings, uint32_t count = kDraws) {
  Sampler sampler(settings, logits.size());
  const Candidates found = candidates_for(logits, sampler.request(0));
  Draws draws;
  for (uint32_t i = 0; i < count; ++i) {
    draws.tokens.push_back(sampler.draw(found, [&](std::span<float> row) {
      std::ranges::copy(logits, row.begin());
      ++draws.rows_read;
    }));
    // Draws must be independent from one position to the next, and also at one position.
    if (i % 3 == 0) sampler.observe(std::span(draws.tokens).last(1));
  }
  return draws;
}

// No token outside the support, each likely one seen, and the distribution function by rank within the
// Kolmogorov-Smirnov bound that a right sampler passes once in 100,000 seeds.
testing::AssertionResult follows(const Draws& draws, const std::vector<float>& logits,
                                 const SamplingSettings& settings) {
  const std::vector<double> chances = exact_distribution(logits, settings);
  std::vector<double> counts(logits.size());
  for (const uint32_t token : draws.tokens) ++counts[token];
  double gap = 0;
  for (const uint32_t token : ranking(logits)) {
    const double expected = chances[token] * kDraws;
    gap += (counts[token] - expected) / kDraws;
    if (std::abs(gap) > 2.47 / std::sqrt(kDraws) || (expected == 0 && counts[token] > 0) ||
        (expected > 16 && counts[token] == 0)) {
      return testing::AssertionFailure() << "token " << token << ": " << counts[token] << " draws for " << expected;
    }
  }
  return testing::AssertionSuccess();
}

TEST(Sampler, FollowsTheExactDistribution) {
  uint32_t seed = 0;
  uint32_t rows_read = 0;
  for (const float deviation : {0.5F, 2.0F}) {
    for (const uint32_t top_k : {0, 5, 64, 90}) {
      for (const auto& [top_p, min_p] : {std::pair(1.0F, 0.0F), {0.9F, 0.0F}, {0.4F, 0.0F}, {1, 0.1F}, {0.95F, 0.2F}}) {
        const SamplingSettings settings{seed % 2 == 0 ? 0.7F : 1.4F, top_k, top_p, min_p, 1, 0, 0, 0, seed};
        const std::vector<float> logits = random_logits(deviation, ++seed);
        const Draws draws = draw(logits, settings);
        EXPECT_TRUE(follows(draws, logits, settings)) << deviation << ' ' << top_k << ' ' << top_p << ' ' << min_p;
        rows_read += draws.rows_read;
        EXPECT_TRUE(top_k == 0 || top_k > kMaxCandidates || draws.rows_read == 0);
      }
    }
  }
  EXPECT_GT(rows_read, kDraws);
}

TEST(Sampler, TheCheckNoticesATruncatedTailOrAnotherTemperature) {
  const std::vector<float> logits = random_logits(1, 1);
  const SamplingSettings whole{.temperature = 1, .top_k = 0, .top_p = 1};
  EXPECT_FALSE(follows(draw(logits, {.temperature = 1, .top_k = 64, .top_p = 1}), logits, whole));
  EXPECT_FALSE(follows(draw(logits, {.temperature = 0.85F, .top_k = 0, .top_p = 1}), logits, whole));
}

TEST(Sampler, SeldomReadsTheRowOfAConfidentModel) {
  EXPECT_LT(draw(random_logits(4, 1), {.temperature = 1, .top_k = 0, .top_p = 1}).rows_read, kDraws / 100);
}

TEST(Sampler, BreaksTiesByToken) {
  const std::vector<float> logits(kVocabulary, 1);
  const SamplingSettings settings{.temperature = 1, .top_k = 100, .top_p = 0.505F};
  EXPECT_TRUE(follows(draw(logits, settings), logits, settings));
}

TEST(Sampler, EachExtremeLeavesOnlyTheLikeliestToken) {
  const std::vector<float> logits = random_logits(1, 1);
  for (const SamplingSettings& settings :
       {SamplingSettings{.temperature = 0}, {.top_k = 1}, {.top_k = 0, .top_p = 0}, {.top_k = 0, .min_p = 1}}) {
    EXPECT_EQ(draw(logits, settings, 50).tokens, std::vector(50, ranking(logits)[0]));
  }
}

TEST(Sampler, TheSeedDecidesTheDraws) {
  const std::vector<float> logits = random_logits(1, 1);
  EXPECT_EQ(draw(logits, {.seed = 7}, 50).tokens, draw(logits, {.seed = 7}, 50).tokens);
  EXPECT_NE(draw(logits, {.seed = 7}, 50).tokens, draw(logits, {.seed = 8}, 50).tokens);
}

TEST(Sampler, TheNoiseDependsOnThePositionAndNotOnEarlierDraws) {
  const std::vector<float> logits = random_logits(1, 1);
  Sampler drawing({.seed = 7}, kVocabulary);
  const Candidates found = candidates_for(logits, drawing.request(0));
  std::vector<uint32_t> text;
  while (text.size() < 50) {
    Sampler skipping({.seed = 7}, kVocabulary);
    skipping.observe(text);
    text.push_back(drawing.draw(found, {}));
    ASSERT_EQ(skipping.draw(found, {}), text.back());
    drawing.draw(found, {});
    drawing.observe(std::span(text).last(1));
  }
}

// The share of drafts that are accepted, and the share that the drafter's likeliest token would reach.
std::pair<double, double> acceptance(const std::vector<float>& model, const std::vector<float>& drafter,
                                     const SamplingSettings& settings) {
  constexpr uint32_t kPositions = 1000;
  Sampler sampler(settings, kVocabulary);
  const Candidates found = candidates_for(model, sampler.request(0));
  const Candidates guessed = candidates_for(drafter, sampler.request(0));
  double sampled = 0, likeliest = 0;
  for (uint32_t i = 0; i < kPositions / 4; ++i) {
    const Output request = sampler.draft_request(4);
    for (uint32_t draft = 0; draft < 4; ++draft) {
      const uint32_t token = sampler.draw(found, [&](std::span<float> row) { std::ranges::copy(model, row.begin()); });
      sampler.observe({&token, 1});
      sampled += draw_draft(request, draft, guessed.best, guessed.log_sum_exp) == token;
      likeliest += guessed.best[0].token == token;
    }
  }
  return {sampled / kPositions, likeliest / kPositions};
}

TEST(Sampler, AcceptsEveryDraftOfTheModelItself) {
  const std::vector<float> logits = random_logits(1.5F, 2);
  for (const SamplingSettings& settings : {SamplingSettings{.temperature = 1, .top_k = 20, .top_p = 0.8F},
                                           {.temperature = 0.6F, .top_k = 64, .top_p = 1, .min_p = 0.05F},
                                           {.temperature = 1, .top_k = 0, .top_p = 0.7F}}) {
    const auto [sampled, likeliest] = acceptance(logits, logits, settings);
    EXPECT_EQ(sampled, 1);
    EXPECT_LT(likeliest, 0.7);
  }
}

// Shared noise gives at least (1 - d) / (1 + d), where d is the total variation distance, and no rule more than 1 - d.
TEST(Sampler, AcceptsASimilarDraftersTokensAsTheoryPromises) {
  const SamplingSettings settings{.temperature = 1, .top_k = 40, .top_p = 1};
  const std::vector<float> model = random_logits(1.5F, 2);
  std::vector<float> drafter = random_logits(0.5F, 3);
  std::ranges::transform(drafter, model, drafter.begin(), std::plus());
  const std::vector<double> p = exact_distribution(model, settings), q = exact_distribution(drafter, settings);
  double distance = 0;
  for (size_t token = 0; token < p.size(); ++token) distance += std::abs(p[token] - q[token]) / 2;
  const auto [sampled, likeliest] = acceptance(model, drafter, settings);
  EXPECT_GT(sampled, (1 - distance) / (1 + distance) - 0.04);
  EXPECT_LT(sampled, 1 - distance + 0.04);
  EXPECT_GT(sampled, 2 * likeliest);
}

using Change = std::tuple<uint32_t, float, float>;

std::vector<Change> changes_of(const Sampler& sampler) {
  std::vector<Change> changes;
  for (const auto& [token, penalty, bias] : sampler.request(0).adjustments) changes.emplace_back(token, penalty, bias);
  return changes;
}

// Draws as from a device, which applies what it is asked to.
uint32_t draw_once(Sampler& sampler, std::vector<float> logits) {
  const Output output = sampler.request(0);
  EXPECT_LE(output.adjustments.size(), kMaxAdjustments);
  adjust_logits(output, logits);
  return sampler.draw(candidates_for(logits, output),
                      [&](std::span<float> row) { std::ranges::copy(logits, row.begin()); });
}

TEST(Sampler, PenalisesAReplyWithMoreTokensThanABatchCanAdjust) {
  const uint32_t size = kMaxAdjustments + 2;
  std::vector<uint32_t> reply(size - 1);
  std::iota(reply.begin(), reply.end(), 0);
  std::vector<float> logits(size, 1);
  logits.back() = 0;
  for (const float temperature : {0.0F, 0.01F}) {
    Sampler sampler({.temperature = temperature, .presence_penalty = 1.5F}, size);
    draw_once(sampler, logits);
    sampler.observe(reply);
    EXPECT_EQ(draw_once(sampler, logits), size - 1);
  }
}

TEST(Sampler, DrawsTheSameWhereverTheAdjustmentsAreApplied) {
  std::vector<float> logits = random_logits(1, 1);
  logits.resize(8000, -100);
  const SamplingSettings few{.temperature = 1, .top_k = 0, .repeat_penalty = 1.3F, .frequency_penalty = 0.5F};
  SamplingSettings many = few;
  for (uint32_t token = kVocabulary; token < logits.size(); ++token) many.logit_bias[token] = -1;
  Sampler on_device(few, logits.size()), on_host(many, logits.size());
  ASSERT_TRUE(on_host.request(0).adjustments.empty());
  for (int i = 0; i < 100; ++i) {
    const uint32_t token = draw_once(on_device, logits);
    ASSERT_EQ(draw_once(on_host, logits), token) << i;
    on_device.observe({&token, 1});
    on_host.observe({&token, 1});
  }
}

TEST(Sampler, SiftsOnlyWhatTheDeviceWouldFind) {
  uint32_t sifted = 0;
  constexpr uint32_t kCases = 300;
  for (uint32_t seed = 0; seed < kCases; ++seed) {
    std::mt19937 random(seed);
    SamplingSettings settings{.top_k = std::array{1U, 5U, 20U, 64U, 0U}.at(seed % 5), .repeat_penalty = 1.4F};
    if (seed % 7 == 0) settings.logit_bias[seed % kVocabulary] = seed % 2 == 0 ? 9 : -9;
    Sampler sampler(settings, kVocabulary);
    std::vector<uint32_t> text(seed % 40);
    for (uint32_t& token : text) token = random() % kVocabulary;
    sampler.observe(text);
    std::array<uint32_t, 3> mask{};
    for (uint32_t& word : mask) word = ~(1U << random() % 32);
    Output wanted = sampler.request(0);
    if (seed % 3 == 0) wanted.mask = mask;

    std::vector<float> logits = random_logits(2, seed);
    for (float& logit : logits) logit = std::round(4 * logit) / 4;  // for ties
    const std::optional<Candidates> found =
        sampler.sift(candidates_for(logits, {.candidates = sampler.candidates_to_sift()}), wanted);
    if (!found) continue;
    ++sifted;
    EXPECT_NE(settings.top_k, 0);
    adjust_logits(wanted, logits);
    const auto same = [](Candidate a, Candidate b) { return a.token == b.token && a.logit == b.logit; };
    EXPECT_TRUE(std::ranges::equal(found->best, candidates_for(logits, wanted).best, same)) << seed;
  }
  EXPECT_GT(sifted, kCases / 2);
}

TEST(Sampler, NeverDrawsASuppressedToken) {
  Sampler sampler({.temperature = 0, .logit_bias = {{1, 100}}, .suppressed_tokens = {0, 1}}, 3);
  EXPECT_EQ(draw_once(sampler, {9, 9, -9}), 2);
}

TEST(Sampler, RepeatsCountInTheWindowAndPresenceInTheReply) {
  Sampler sampler({.repeat_penalty = 1.5F, .presence_penalty = 1, .frequency_penalty = 0.25F, .penalty_window = 2}, 50);
  sampler.observe(std::vector<uint32_t>{9, 8, 7});
  EXPECT_EQ(changes_of(sampler), (std::vector<Change>{{7, 1.5F, 0}, {8, 1.5F, 0}}));
  draw_once(sampler, std::vector<float>(50));
  sampler.observe(std::vector<uint32_t>{4, 5, 4, 2});
  EXPECT_EQ(changes_of(sampler), (std::vector<Change>{{2, 1.5F, -1.25F}, {4, 1.5F, -1.5F}, {5, 1, -1.25F}}));

  Sampler plain({}, 10);
  plain.observe(std::vector<uint32_t>{1, 2});
  EXPECT_TRUE(plain.request(0).adjustments.empty());
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  Sampler sampler({.temperature = 0}, kVocabulary);
  EXPECT_THROW(sampler.draw({{{1, 0.5F}}, NAN}, {}), Error);
}

}  // namespace
}  // namespace ridge
