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

// Only its costs and its limit matter to the policy.
class MadeUpProposer : public Proposer {
 public:
  explicit MadeUpProposer(DraftSource source) : source_(source) {}

  DraftSource source() const override { return source_; }
  Chances survey(const Writer& /*writer*/) const override { return {}; }
  std::vector<Guess> propose(std::span<const DraftTask> /*tasks*/) override { return {}; }
  uint32_t passes(uint32_t count) const override {
    return source_ == DraftSource::Head ? count : source_ == DraftSource::Block && count > 0 ? 1 : 0;
  }

 private:
  DraftSource source_;
};

constexpr DraftSource kBlock = DraftSource::Block, kHead = DraftSource::Head, kGrammar = DraftSource::Grammar,
                      kLookup = DraftSource::Lookup;

class PolicyTest : public testing::Test {
 protected:
  // A plain pass takes 1.
  void measure(double row, double head_pass, double block_pass = 0.2, uint32_t streams = 1) {
    costs_ = {};
    costs_.focus(streams, 0);
    for (const double hold_up : {50, 1, 1}) {
      for (uint32_t drafts = 0; drafts < kMaxVerifiedRows; ++drafts) costs_.add_pass(drafts, hold_up + row * drafts);
      costs_.add_draft(kHead, 1, hold_up * head_pass);
      costs_.add_draft(kBlock, 1, hold_up * block_pass);
    }
  }

  void say(uint32_t token) {
    drafter_.follow(text_, token);
    text_.push_back(token);
  }

  // Guesses of seven tokens, in a text that never repeats.
  void hits(DraftSource source, uint32_t in_ten, const std::vector<float>& confidences = {}) {
    for (uint32_t i = 0; i < 400;) {
      Guess guess{Tokens(7), confidences};
      std::iota(guess.tokens.begin(), guess.tokens.end(), unused_token_);
      drafter_.expect(source, guess);
      for (const uint32_t token : guess.tokens) {
        const bool hit = i++ * 7 % 10 < in_ten;
        say(hit ? token : token + 1);
        if (!hit) break;
      }
      unused_token_ += 8;
    }
  }

  Prospects prospects(std::initializer_list<DraftSource> sources, uint32_t room = kMostDrafts) {
    Prospects result{.room = room};
    for (const DraftSource source : sources) {
      const uint32_t most = source == kBlock                             ? 7
                            : source == kGrammar                         ? 4
                            : source == kLookup && !drafter_.has_match() ? 0
                                                                         : kMostDrafts;
      result.outlooks.push_back({&proposers_[source], drafter_.chances(source, most)});
    }
    return result;
  }

  DraftOrder choose(std::initializer_list<DraftSource> sources = {kHead, kLookup}, uint32_t room = kMostDrafts) {
    return best_orders(std::vector{prospects(sources, room)}, kMostDrafts, costs_)[0];
  }

  BySource<MadeUpProposer> proposers_{
      {MadeUpProposer(kBlock), MadeUpProposer(kHead), MadeUpProposer(kGrammar), MadeUpProposer(kLookup)}};
  Odds odds_;
  DraftColumns columns_;
  Drafter drafter_{odds_, columns_};
  Costs costs_;
  Tokens text_;
  uint32_t unused_token_ = 10'000;
};

TEST_F(PolicyTest, StopsAtNearZeroAcceptanceAndStartsAgain) {
  measure(0.08, 0.05);
  hits(kHead, 0);
  hits(kBlock, 0);
  EXPECT_EQ(choose({kBlock, kHead, kLookup}).count, 0);
  hits(kHead, 7);
  EXPECT_EQ(choose().count, 3);
  EXPECT_EQ(choose().proposer, &proposers_[kHead]);
  EXPECT_EQ(choose({kHead}, 2).count, 2);
}

// As with experts, where each row brings weights of its own.
TEST_F(PolicyTest, DraftsLessWhereRowsAreCostly) {
  hits(kHead, 7);
  measure(0.45, 0.05);
  EXPECT_EQ(choose().count, 1);
  measure(0.8, 0.05);
  EXPECT_EQ(choose().count, 0);
}

// As at a high temperature.
TEST_F(PolicyTest, DraftsLessWhereFewerAreAccepted) {
  measure(0.08, 0.05);
  hits(kHead, 3);
  EXPECT_EQ(choose().count, 1);
}

TEST_F(PolicyTest, MeasuresAPlainPassFirst) {
  hits(kHead, 10);
  costs_.focus(1, 0);
  EXPECT_EQ(choose().count, 0);
}

TEST_F(PolicyTest, TheHeadAndTheBlockDrafterAreRivals) {
  hits(kHead, 9);
  hits(kBlock, 9);
  measure(0.05, 0.1, 0.2);
  EXPECT_EQ(choose({kBlock, kHead}).proposer, &proposers_[kBlock]);
  EXPECT_EQ(choose({kBlock, kHead}).count, 7);
  measure(0.05, 0.1, 2);
  EXPECT_EQ(choose({kBlock, kHead}).proposer, &proposers_[kHead]);
  measure(0.05, 0.1, 0.2);
  hits(kBlock, 2);
  EXPECT_EQ(choose({kBlock, kHead}).proposer, &proposers_[kHead]);
}

TEST_F(PolicyTest, BlocksShortenAsStreamsAreAdded) {
  hits(kBlock, 9);
  for (const auto& [streams, drafts] : {std::pair(1U, 7U), {4U, 7U}, {5U, 5U}, {8U, 3U}, {16U, 1U}}) {
    measure(0.01, 0.1, 0.2, streams);
    for (const DraftOrder& order :
         best_orders(std::vector(streams, prospects({kBlock})), kMaxVerifiedRows - streams, costs_)) {
      EXPECT_EQ(order.count, drafts) << streams;
    }
  }
}

TEST_F(PolicyTest, ABlockIsCutWhereItsConfidenceFallsUnlessThatHasProvedWrong) {
  measure(0.08, 0.05);
  const Guess guess{Tokens(7), {0.95F, 0.9F, 0.9F, 0.05F, 0.9F, 0.9F, 0.9F}};
  const auto refitted = [&](uint32_t room) {
    std::vector<DraftOrder> orders{{&proposers_[kBlock], 2}};
    refit_order(orders, 0, drafter_.chances(guess), room, kMostDrafts, costs_);
    return orders[0].count;
  };
  EXPECT_EQ(refitted(kMostDrafts), 3);
  EXPECT_EQ(refitted(2), 2);
  hits(kBlock, 10, std::vector(7, 0.05F));
  EXPECT_EQ(refitted(kMostDrafts), 7);
  hits(kBlock, 0, std::vector(7, 0.9F));
  EXPECT_EQ(refitted(kMostDrafts), 0);
}

TEST_F(PolicyTest, ForcedTokensAreDraftedWhateverTheTimesUnlessARivalGoesFurther) {
  costs_.focus(1, 0);
  EXPECT_EQ(choose({kGrammar}).count, 4);
  measure(2, 0.05);
  EXPECT_EQ(choose({kHead, kGrammar}).count, 4);
  EXPECT_EQ(choose({kGrammar}, 3).count, 3);
  measure(0.02, 0.05, 0.1);
  hits(kBlock, 10);
  EXPECT_EQ(choose({kBlock, kGrammar}).proposer, &proposers_[kBlock]);
  measure(2, 0.05);
  hits(kGrammar, 0);
  EXPECT_EQ(choose({kGrammar}).count, 0);
}

TEST_F(PolicyTest, CopiesAtLengthAndLearnsWithoutDraftingThatMatchesMislead) {
  measure(0.08, 0.05);
  hits(kHead, 7);
  for (uint32_t token = 0; token < 300; ++token) say(token % 200);
  EXPECT_EQ(choose().proposer, &proposers_[kLookup]);
  EXPECT_EQ(choose().count, kMostDrafts);

  for (uint32_t i = 0; i < 50; ++i) {
    for (const uint32_t token : {1000 + i, 500U, 501U}) say(token);
  }
  ASSERT_TRUE(drafter_.has_match());
  EXPECT_EQ(choose({kLookup}).count, 0);
}

}  // namespace
}  // namespace ridge::test
