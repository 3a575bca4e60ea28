// Replies that are a row of messages with headers, in the parser and in the grammar.

#include <gtest/gtest.h>

#include "grammar_cases.h"
#include "reply_reading.h"
#include "text/grammar/schema.h"

namespace ridge::test {
namespace {

using enum CallFormat;

const std::string kNext(kChannelMessages.separator());
const std::string kFinal(kChannelMessages.answer);
const std::string kAnalysis(kChannelMessages.thought.opening);

std::string atem_call(std::string_view name, std::string_view parameters = "") {
  return joined({" to=", name, "<|message|><atem:function_calls>\n<atem:invoke name=\"", name, "\">\n", parameters,
                 "</atem:invoke>\n</atem:function_calls>"});
}

std::string atem_parameter(std::string_view name, std::string_view value) {
  return joined({"<atem:parameter name=\"", name, "\">", value, "</atem:parameter>\n"});
}

// The usual parts of a reply in one format.
struct Parts {
  explicit Parts(CallFormat format)
      : rules(with_messages(format)),
        next(rules.messages->separator()),
        thought(joined({rules.messages->thought.opening, "Hm.", next})),
        header(rules.messages->answer),
        call(format == Atem ? atem_call("now") : " to=functions.now<|channel|>commentary json<|message|>{}") {}

  ReplyRules rules;
  std::string next;
  std::string thought;
  std::string header;
  std::string call;
};

TEST(Messages, BecomeThoughtTextAndCalls) {
  for (const CallFormat format : kAddressedFormats) {
    auto [rules, next, thought, header, call] = Parts(format);
    EXPECT_EQ(read(rules, joined({thought, header, "Hé"})), "think[Hm.]text[Hé]");
    EXPECT_EQ(read(rules, joined({thought, thought, header, "A", next, header, "B"})), "think[Hm.\n\nHm.]text[A\n\nB]");
    EXPECT_EQ(read(rules, joined({thought, header, "So:\n```\nx\n```", next, call, next, call})),
              "think[Hm.]text[So:\n```\nx\n```]0:now{}.1:now{}.");
    EXPECT_EQ(read(rules, joined({header, "A", rules.messages->closing})), "text[A]");
    EXPECT_EQ(read(rules, "No header."), "text[No header.]");
    EXPECT_EQ(read(rules, thought + header.substr(0, 6)), "think[Hm.]");
    rules.thought = ThoughtStart::Open;
    EXPECT_EQ(read(rules, joined({"So.", next, header, "A"})), "think[So.]text[A]");
    rules.thought = ThoughtStart::Never;
    EXPECT_EQ(read(rules, header + "A"), "text[" + header + "A]");
  }
}

TEST(Messages, QuotedOnesStayText) {
  for (const CallFormat format : kAddressedFormats) {
    auto [rules, next, thought, header, call] = Parts(format);
    for (const std::string& text : {joined({"```\n", next, call, "\n```"}), joined({"`", next, call, "`"}), call,
                                    joined({"A ", rules.messages->closing, " B <tool_call>"}), next + " is all"}) {
      EXPECT_EQ(read(rules, header + text), "text[" + text + "]");
    }
    const std::string json = joined({"[\"", next, header, "\"]"});
    rules.schema = "{}";
    EXPECT_TRUE(allows(rules, header + json));
    EXPECT_EQ(read(rules, header + json), "text[" + json + "]");
  }
}

TEST(Messages, AThoughtEndsWithItsClosingTag) {
  ReplyParser parser(with_messages(Harmony));
  parser.push(kAnalysis + "Hm.");
  EXPECT_TRUE(parser.is_thinking());
  parser.push("<|end|>");
  EXPECT_FALSE(parser.is_thinking() || parser.may_end());
  parser.push("<|start|>assistant" + kFinal);
  EXPECT_TRUE(parser.may_end());
}

TEST(Messages, AThoughtThatIsClosedForItsLengthIsTheLast) {
  for (const CallFormat format : kAddressedFormats) {
    auto [rules, next, thought, header, call] = Parts(format);
    EXPECT_EQ(rules.thought_ending(), next);
    expect_rules(rules, {thought + call}, {joined({thought, thought, header})});
    rules.tool_choice = ToolChoice::None;
    EXPECT_EQ(rules.thought_ending(), next + header);
  }
}

TEST(Messages, FollowTheToolChoiceAndTheSchema) {
  for (const CallFormat format : kAddressedFormats) {
    auto [rules, next, thought, header, call] = Parts(format);
    const std::string answer = header + "Hi", two = joined({call, next, call});
    expect_rules(rules, {answer, thought + answer, thought + two, joined({answer, next, call})},
                 {"Hi", thought, call + "Hi", answer + next});
    rules.parallel_calls = false;
    expect_rules(rules, {call}, {two});
    rules.tool_choice = ToolChoice::None;
    expect_rules(rules, {thought + answer}, {call, joined({answer, next, call})});
    rules.tool_choice = ToolChoice::Required;
    expect_rules(rules, {call, thought + call}, {thought + answer, thought.substr(0, thought.size() - next.size())});
    rules.thought = ThoughtStart::Barred;
    expect_rules(rules, {call}, {thought + call});
    rules = with_messages(format);
    rules.schema = R"({"const": 1})";
    expect_rules(rules, {header + "1", joined({thought, header, "1"}), call}, {"1", answer});
    rules.thought = ThoughtStart::Never;
    expect_rules(rules, {"1"}, {header + "1"});
  }
}

TEST(Messages, MayHoldCallsInAnotherFormat) {
  ReplyRules rules = with_messages(Harmony);
  rules.call_format = Hermes;
  const std::string reply = joined({kAnalysis, "Hm.", kNext, kFinal, hermes_call("now", "{}")});
  expect_rules(rules, {reply}, {kFinal + hermes_call("other", "{}")});
  EXPECT_EQ(read(rules, reply), "think[Hm.]0:now{}.");
}

TEST(Harmony, TakesTheRecipientOnEitherSideOfTheChannel) {
  const ReplyRules rules = with_messages(Harmony);
  const std::string arguments = R"({"path": "<|end|><|start|>assistant"})";
  for (const char* header : {" to=functions.edit<|channel|>commentary", " to=functions.edit<|channel|>commentary json",
                             "<|channel|>commentary to=functions.edit <|constrain|>json"}) {
    const std::string call = joined({header, kMessageBody, arguments});
    const std::string reply = joined({kChannelMessages.preamble, "A `", kNext, call});
    EXPECT_EQ(read(rules, reply), "text[A `]0:edit" + arguments + ".");
    expect_rules(rules, {call, reply}, {joined({header, kMessageBody, "{}"})});
  }
  EXPECT_EQ(read(rules, "<|channel|>analysis to=functions.edit_all code<|message|>{}"), "0:edit_all{}.");
  EXPECT_EQ(read(rules, "<|channel|>final <|constrain|>JSON<|message|>{}"), "text[{}]");
  const std::string unknown = "<|channel|>commentary to=browser.open<|message|>{}";
  EXPECT_EQ(read(rules, unknown), "think[{}]");
  EXPECT_FALSE(allows(rules, unknown));
}

TEST(Atem, KeepsEveryByteOfAStringAndTypesTheRest) {
  const ReplyRules rules = with_messages(Atem);
  const std::string call = atem_call(
      "edit", joined({atem_parameter("path", "\n 7 <b>\n"), atem_parameter("line", "7"), atem_parameter("text", ""),
                      atem_parameter("tags", R"(["a"])"), atem_parameter("note", "null")}));
  EXPECT_EQ(read(rules, call), R"(0:edit{"path": "\n 7 <b>\n", "line": 7, "text": "", "tags": ["a"], "note": null}.)");
  expect_rules(rules, {call, atem_call("edit_all", atem_parameter("a", "b"))},
               {atem_call("edit"), atem_call("other"), atem_call("edit_all", atem_parameter("a\"", "b")),
                atem_call("edit", atem_parameter("path", "a") + atem_parameter("line", "b"))});
}

TEST(Messages, WhatTheGrammarAllowsIsReadAsValidCalls) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const grammar::Schema schema = grammar::Schema::exact(kTools[0].parameters);
  int calls = 0;
  for (int trial = 0; trial < 40; ++trial) {
    ReplyRules rules = with_messages(kAddressedFormats[trial % 2], ThoughtStart::Barred);
    rules.tools.resize(1);
    rules.tool_choice = ToolChoice::Required;
    const auto reply = random_reply(rules, random);
    if (!reply) continue;
    const ReplyEvents events = parse(rules, {*reply});
    ASSERT_TRUE(!events.empty() && events.back().kind == ReplyEvent::Kind::CallEnd) << *reply;
    for (const ReplyEvent& event : events) {
      EXPECT_NE(event.kind, ReplyEvent::Kind::Text) << *reply;
      if (event.kind != ReplyEvent::Kind::CallArguments) continue;
      const auto value = grammar::read_json(event.text);
      EXPECT_TRUE(value && schema.admits(schema.root(), *value)) << *reply;
      ++calls;
    }
  }
  EXPECT_GT(calls, 10);
}

TEST(Messages, RandomOnesDoNotDependOnTheCuts) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 2000; ++trial) {
    auto [rules, next, thought, header, call] = Parts(kAddressedFormats[trial % 2]);
    rules.thought = static_cast<ThoughtStart>(trial / 2 % 5);
    rules.parallel_calls = random() % 4 != 0;
    if (random() % 4 == 0) rules.stop = {"\n\n", "é<"};
    const std::vector<std::string> pieces{next,
                                          next,
                                          thought,
                                          header,
                                          call,
                                          call.substr(0, random() % call.size()),
                                          std::string(rules.messages->closing),
                                          "<|message|>",
                                          " to=",
                                          "`",
                                          "\n",
                                          " ",
                                          "é"};
    std::string reply;
    for (size_t count = random() % 10; count > 0; --count) reply += pieces[random() % pieces.size()];
    const ReplyEvents events = parse(rules, {reply});
    EXPECT_EQ(summary(parse(rules, characters_of(reply))), summary(events)) << trial << ": " << reply;
    EXPECT_TRUE(is_well_formed(events)) << reply;
  }
}

}  // namespace
}  // namespace ridge::test
