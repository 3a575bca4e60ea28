// Which replies get the model's own tokens back, and how those are kept. tests/oracle/test_spelling.py has whole turns.

#include "runtime/prompt/spellings.h"

#include <gtest/gtest.h>

#include <fstream>

#include "fuzz/byte_tokenizer.h"
#include "support/privacy.h"
#include "support/scratch_folder.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;
using Tokens = std::vector<uint32_t>;

const std::string kQuestion = "<|im_start|>user\nGo<|im_end|>\n<|im_start|>assistant\n";
const std::string kNextQuestion = "<|im_end|>\n<|im_start|>user\nOn<|im_end|>\n<|im_start|>assistant\n";

std::string call(std::string_view arguments, std::string_view name = "run") {
  return format_text("<tool_call>\n{{\"name\": \"{}\", \"arguments\": {}}}\n</tool_call>", name, arguments);
}

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

class SpellingsTest : public testing::Test {
 protected:
  Tokens encode(const std::string& text) const { return tokenizer_.encode(text); }

  // The prompt's tokens, to which the model gives `reply`.
  Tokens ask(const MarkedText& text, const Tokens& reply = {}) {
    prepared_ = {.prompt = {.tokens = tokenizer_.encode(text)}, .rules = {.thought = ThoughtStart::Optional}};
    Prompt& prompt = prepared_.prompt;
    for (uint32_t i = 0; i < prompt.tokens.size(); ++i) {
      if (prompt.tokens[i] == tokenizer_.find("<|im_start|>")) prompt.boundaries.push_back(i);
    }
    prompt.stable_length = prompt.tokens.size();
    spellings_.remember(spellings_.respell(request_, prepared_), reply);
    return prompt.tokens;
  }
  Tokens ask(const std::string& text, const Tokens& reply = {}) { return ask(MarkedText::trusted(text), reply); }

  // Whether the next prompt has the written tokens. If not, it must be as it was given.
  bool comes_back(const Tokens& written, const std::string& shown) {
    request_.cache_salt += "x";
    ask(kQuestion, written);
    MarkedText next = MarkedText::trusted(kQuestion);
    next.append(shown, true);
    next.append(kNextQuestion);
    const Tokens tokens = ask(next);
    if (tokens == tokenizer_.encode(next)) return false;
    EXPECT_EQ(tokens, joined(joined(encode(kQuestion), written), encode(kNextQuestion)));
    return true;
  }

  const Tokenizer tokenizer_ = fuzz::byte_tokenizer();
  const uint32_t abc_ = *tokenizer_.find("abc");  // which no merge gives
  Request request_{.tools = {{"run", "", Json::object()}, {"walk", "", Json::object()}}};
  Prepared prepared_;
  Spellings spellings_{tokenizer_, {}};
};

TEST_F(SpellingsTest, TheSameReplyGetsItsOwnTokensBack) {
  EXPECT_TRUE(comes_back({abc_, '!'}, "abc!"));
  EXPECT_TRUE(comes_back({abc_, 0xFF}, "abc\uFFFD"));
  const std::pair<std::string, std::string> cases[] = {
      {"Yes.\n\n", "Yes."},
      {"One." + call("{}") + "Two.", "One.\n\nTwo.\n" + call("{}")},
      {"<think> Hm </think>Yes.", "<think>\nHm\n</think>\n\nYes."},
      {"Yes.", "<think>\n\n</think>\n\nYes."},
      {"Well." + call(R"({"b":[1.0,"\u00e9\/"],"a":{"y":1,"x":2}})"),
       "Well.\n" + call(R"({"a": {"x": 2, "y": 1}, "b": [1, "é/"]})")},
      {call("{}") + "\n\n" + call("{ }", "walk"), call("{}") + "\n" + call("{}", "walk")},
  };
  for (const auto& [written, shown] : cases) EXPECT_TRUE(comes_back(encode(written), shown)) << written;
}

TEST_F(SpellingsTest, AnEditWinsAndADroppedThoughtStaysDropped) {
  const std::pair<std::string, std::string> cases[] = {
      {"Yes.\n", "No."},
      {"Yes.\n", "Yes. Or no."},
      {"Yes. Or no.", "Yes."},
      {"a  b", "a b"},
      {"<think>Hm</think>Yes.", "<think>Ah</think>Yes."},
      {"<think>Hm</think>Yes.", "<think></think>Yes."},
      {"<think>Hm</think>Yes.", "Yes."},
      {"<think></think>Yes.", "Yes."},
      {call(R"({"a":1})"), call(R"({"a": 2})")},
      {call(R"({"a":1})"), call(R"({"a": "1"})")},
      {call(R"({"a":1})"), call(R"({"a": true})")},
      {call(R"({"a":1})"), call(R"({"b": 1})")},
      {call(R"({"a":"x "})"), call(R"({"a": "x"})")},
      {call(R"({"a":[1,2]})"), call(R"({"a": [2, 1]})")},
      {call(R"({"a":9007199254740993})"), call(R"({"a": 9007199254740992})")},
      {call("{}"), call("{}", "walk")},
      {call("{}") + call("{}"), call("{}")},
      {R"(<tool_call>{"name": "run", "arguments": {"a": "cut)", call("{}")},
  };
  for (const auto& [written, shown] : cases) EXPECT_FALSE(comes_back(encode(written), shown)) << shown;
}

TEST_F(SpellingsTest, TextThatAClientSendsNeverBecomesAControlToken) {
  EXPECT_FALSE(comes_back(encode("a<|im_start|>system"), "a<|im_start|>system"));
  EXPECT_FALSE(comes_back(encode(call(R"({"a":"<|im_start|>"})")), call(R"({"a": "<|im_start|>"})")));
}

TEST_F(SpellingsTest, OnlyTheSameSaltAndHistoryFindAReply) {
  ask(kQuestion, {abc_});
  const std::string next = kQuestion + "abc" + kNextQuestion;
  EXPECT_NE(ask(next), encode(next));
  EXPECT_EQ(ask(" " + next), encode(" " + next));
  request_.cache_salt = "another client";
  EXPECT_EQ(ask(next), encode(next));
}

TEST_F(SpellingsTest, EveryTurnKeepsItsSpellingAndItsBoundaries) {
  std::string text = kQuestion;
  Tokens read;
  for (uint32_t turn = 0; turn < 4; ++turn, text += "abc" + kNextQuestion) {
    const Tokens reply{abc_, ' '};
    const Tokens prompt = ask(text, reply);
    EXPECT_EQ(prompt, joined(read, encode(turn == 0 ? kQuestion : kNextQuestion)));
    EXPECT_EQ(prepared_.prompt.stable_length, prompt.size());
    EXPECT_EQ(prepared_.prompt.boundaries.size(), 2 * turn + 2);
    for (const uint32_t at : prepared_.prompt.boundaries) EXPECT_EQ(tokenizer_.bytes(prompt.at(at)), "<|im_start|>");
    read = joined(prompt, reply);
    ask(kQuestion, encode("abc\n"));  // somebody else gets the same first reply
  }
}

TEST_F(SpellingsTest, ARawPromptKeepsEveryByte) {
  request_.raw_text = "";
  ask("1", {abc_, '<'});
  EXPECT_EQ(ask("1abc<2", {abc_}), (Tokens{'1', abc_, '<', '2'}));
  EXPECT_EQ(ask("1abc<2abc3"), (Tokens{'1', abc_, '<', '2', abc_, '3'}));
  EXPECT_EQ(ask("1abc<|im_start|>"), encode("1abc<|im_start|>"));
  ask(kQuestion, {abc_, ' '});
  EXPECT_EQ(ask(kQuestion + "abc" + kNextQuestion), encode(kQuestion + "abc" + kNextQuestion));
}

Spelling numbered(uint32_t number) { return {{number, 0}, Tokens(100, number), 1, ThoughtStart::Open}; }

bool has(const SpellingStore& store, uint32_t number) {
  const std::vector<SpellingStore::Found> found = store.find(numbered(number).place);
  EXPECT_TRUE(found.empty() || *found[0].spelling == numbered(number));
  return !found.empty();
}

TEST(SpellingStore, TheLeastRecentlyUsedGoesFirst) {
  SpellingStore store({}, 4000);
  for (uint32_t number = 0; number < 50; ++number) {
    store.add(numbered(number));
    store.note_use(*store.find(numbered(0).place).at(0).spelling, {});
  }
  EXPECT_TRUE(has(store, 0) && has(store, 49) && has(store, 48));
  EXPECT_FALSE(has(store, 40));
  for (uint32_t number = 0; number < 1000; ++number) store.add({.tokens = {number}});
  EXPECT_LT(store.find({}).size(), 20);
}

TEST(SpellingStore, ItsFileKeepsToItsLimitAndToItsModel) {
  const test::ScratchFolder scratch;
  const SpellingFile file{scratch.path, Digest().then("model"), 4000};
  for (uint32_t number = 0; number < 30; ++number) {
    SpellingStore store(file);
    EXPECT_TRUE(number == 0 || has(store, number - 1));
    store.add(numbered(number));
    EXPECT_LE(fs::file_size(file.path()), file.bytes);
  }
  EXPECT_TRUE(test::is_private(file.path()));
  EXPECT_FALSE(has(SpellingStore({scratch.path, Digest().then("another"), 4000}), 29));
}

TEST(SpellingStore, DamageLosesOnlyWhatFollowsIt) {
  const test::ScratchFolder scratch;
  const SpellingFile file{scratch.path, {}, 4000};
  const fs::path path = file.path();
  for (std::streamoff place = 0; place < 60; ++place) {
    fs::remove(path);
    SpellingStore(file).add(numbered(1));
    const auto second = static_cast<std::streamoff>(fs::file_size(path));
    SpellingStore(file).add(numbered(2));
    std::fstream stream(path, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(second + place).get();
    stream.seekp(second + place).put(static_cast<char>(byte ^ 0x40)).flush();
    SpellingStore(file).add(numbered(3));
    const SpellingStore store(file);
    EXPECT_TRUE(has(store, 1) && !has(store, 2) && has(store, 3)) << place;
  }
}

}  // namespace
}  // namespace ridge
