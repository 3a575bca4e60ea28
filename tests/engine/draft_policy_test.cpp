// Lookup, and the choice of drafts, on made-up texts and times.

#include <gtest/gtest.h>

#include <numeric>

#include "engine/speculation/draft_vocabulary.h"
#include "engine/speculation/policy.h"
#include "text/bpe/definition.h"

namespace ridge::test {
namespace {

using Tokens = std::vector<uint32_t>;

Tokens guess(const Tokens& text, uint32_t count) {
  Lookup lookup;
  for (const uint32_t token : text) lookup.append(token);
  const Lookup::Match match = lookup.find();
  return match.length == 0 ? Tokens() : lookup.continuation(match, count);
}

TEST(LookupTest, TakesTheLongestMatchAndThenTheLatest) {
  EXPECT_EQ(guess({1, 2, 3, 7, 8, 9, 2, 3, 5, 6, 1, 2, 3}, 2), Tokens({7, 8}));
  EXPECT_EQ(guess({2, 3, 7, 9, 2, 3, 5, 6, 2, 3}, 2), Tokens({5, 6}));
  EXPECT_EQ(guess({4, 5, 4, 5}, 5), Tokens({4, 5, 4, 5, 4}));
  EXPECT_EQ(guess({4, 4, 4}, 2), Tokens({4, 4}));
  for (const Tokens& text : {Tokens{}, Tokens{1}, Tokens{1, 1}, Tokens{1, 2, 3, 2}})
    EXPECT_EQ(guess(text, 2), Tokens());
}

TEST(DrafterTest, ListsTheLatestTokensThatTheHeadLacks) {
  Odds odds;
  const DraftColumns columns{.fixed = {0, 1, 2}, .listed = 3};
  Drafter drafter(odds, columns);
  drafter.follow(Tokens{1, 7, 8, 7, 2, 9}, 10);
  EXPECT_EQ(Tokens(drafter.listed().begin(), drafter.listed().end()), Tokens({10, 8, 9}));
}

TEST(DraftVocabularyTest, AScriptHasItsOwnTokensAndTheFrequentOnesOfAscii) {
  BpeDefinition definition{.tokens = {"the"}};
  for (uint32_t i = 1; i < kFrequentTokens; ++i) definition.tokens.push_back("é" + std::to_string(i));
  for (const char* text : {"seldom", " мир", "世界", "です", "한글", "été", "<end>"}) {
    const uint32_t id = kFrequentTokens + definition.added.size();
    definition.added.push_back({.text = text, .id = id, .is_control = *text == '<'});
  }
  definition.tokens.resize(kFrequentTokens + definition.added.size());
  const Tokenizer tokenizer(definition);
  const auto rare = [&](Script script) {
    const Tokens tokens = tokens_of(script, tokenizer);
    EXPECT_EQ(tokens.front(), 0);
    std::string texts;
    for (const uint32_t token : tokens) texts += token < kFrequentTokens ? "" : tokenizer.bytes(token);
    return texts;
  };
  EXPECT_EQ(rare(Script::English), "seldom<end>");
  EXPECT_EQ(rare(Script::Cyrillic), " мир<end>");
  EXPECT_EQ(rare(Script::Cjk), "世界です한글<end>");
}

class PolicyTest : public testing::Test {
 protected:
  // A plain pass takes 1.
  void measure(double row, double draft) {
    costs_ = {};
    costs_.focus(1, 0);
    for (const double hold_up : {50, 1, 1}) {
      for (uint32_t drafts = 0; drafts <= kMostDrafts; ++drafts) costs_.add_pass(drafts, hold_up + row * drafts);
      costs_.add_draft(hold_up * draft);
    }
  }

  void head_hits(uint32_t in_ten) {
    for (uint32_t i = 0; i < 200; ++i) drafter_.rate_head(i * 7 % 10 < in_ten);
  }

  DraftOrder choose(bool has_head = true, uint32_t room = kMostDrafts) {
    const DraftChance chance{drafter_, room};
    return best_orders({&chance, 1}, has_head, kMostDrafts, costs_)[0];
  }

  Odds odds_;
  DraftColumns columns_;
  Drafter drafter_{odds_, columns_};
  Costs costs_;
};

TEST_F(PolicyTest, StopsAtNearZeroAcceptanceAndStartsAgain) {
  measure(0.08, 0.05);
  head_hits(0);
  EXPECT_EQ(choose().count, 0);
  head_hits(7);
  EXPECT_EQ(choose().count, 3);
  EXPECT_EQ(choose().source, DraftSource::Head);
  EXPECT_EQ(choose(true, 2).count, 2);
}

// As with experts, where each row brings weights of its own.
TEST_F(PolicyTest, DraftsLessWhereRowsAreCostly) {
  head_hits(7);
  measure(0.45, 0.05);
  EXPECT_EQ(choose().count, 1);
  measure(0.8, 0.05);
  EXPECT_EQ(choose().count, 0);
}

// As at a high temperature.
TEST_F(PolicyTest, DraftsLessWhereFewerAreAccepted) {
  measure(0.08, 0.05);
  head_hits(3);
  EXPECT_EQ(choose().count, 1);
}

TEST_F(PolicyTest, MeasuresAPlainPassFirst) {
  head_hits(10);
  costs_.focus(1, 0);
  EXPECT_EQ(choose().count, 0);
}

TEST_F(PolicyTest, CopiesAtLengthAndLearnsWithoutDraftingThatMatchesMislead) {
  measure(0.08, 0.05);
  head_hits(7);
  Tokens text(200);
  std::iota(text.begin(), text.end(), 0);
  const auto say = [&](uint32_t token) {
    drafter_.follow(text, token);
    text.push_back(token);
  };
  for (uint32_t token = 0; token < 100; ++token) say(token);
  EXPECT_EQ(choose().source, DraftSource::Lookup);
  EXPECT_EQ(choose().count, kMostDrafts);

  for (uint32_t i = 0; i < 50; ++i) {
    for (const uint32_t token : {1000 + i, 500U, 501U}) say(token);
  }
  ASSERT_TRUE(drafter_.has_match());
  EXPECT_EQ(choose(false).count, 0);
}

}  // namespace
}  // namespace ridge::test
