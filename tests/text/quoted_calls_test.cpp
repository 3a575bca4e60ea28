// A call that is only shown stays text, and the grammar leaves it free, in every form of call.

#include "grammar_cases.h"
#include "reply_reading.h"

namespace ridge::test {
namespace {

using enum CallFormat;

constexpr CallFormat kProseFormats[] = {Hermes, Xml, Gemma, Mistral};

// What stands before a quoted call, and after it.
constexpr std::pair<std::string_view, std::string_view> kQuotations[] = {{"So:\n```xml\n", "\n```\nNot run."},
                                                                         {"```\n", "\n```"},
                                                                         {"~~~\n```\n\n", "\n~~~"},
                                                                         {"````md\n```\n", "\n```\n````"},
                                                                         {"```\n``` a\n    ```\n", "\n```"},
                                                                         {"1. So:\n\n   ```\n\n", "\n   ```"},
                                                                         {"- ~~~\n", "\n  ~~~"},
                                                                         {"So: ```xml\n\n", "\n```"},
                                                                         {"Write ``` first.\n\n```\n", "\n```"},
                                                                         {"Never closed:\r\n```\r\n", ""},
                                                                         {"Write `", "` for that."},
                                                                         {"Write `", ""},
                                                                         {"Write `` a ` ", " ``"},
                                                                         {"`\n", "\n`"},
                                                                         {"```", "```"}};

// What may stand before a real call.
constexpr std::string_view kPreludes[] = {"```sh\nls\n```\n\n",
                                          "~~~\na\n~~~~ \r\n",
                                          "```\na\n```",
                                          "See `a` and ``b`c``. ",
                                          "A stray ` here.\n\n",
                                          "```a``` b\n",
                                          "About ~~~ or ~5.\n",
                                          "> So\n\n",
                                          "1. "};

TEST(QuotedCalls, StayTextInCode) {
  for (const CallFormat format : kProseFormats) {
    for (const auto& [before, after] : kQuotations) {
      // The second lacks a required argument.
      for (const char* name : {"now", "edit"}) {
        const std::string text = joined({before, call_without_arguments(format, name), after});
        EXPECT_EQ(read(with_tools(format), text), "text[" + text + "]");
        EXPECT_TRUE(allows(with_tools(format), text)) << text;
        EXPECT_TRUE(allows({.call_format = format, .tools = kTools, .tool_choice = ToolChoice::None}, text)) << text;
      }
    }
  }
  for (const std::string text : {"So:\n\n    <tool_call>\n    <function=now>\n    </function>\n    </tool_call>",
                                 "> <tool_call>\n> <function=now></function>"}) {
    EXPECT_EQ(read(with_tools(Xml), text), "text[" + text + "]");
    EXPECT_TRUE(allows(with_tools(Xml), text)) << text;
  }
}

TEST(QuotedCalls, DoNotHideARealOneAfterThem) {
  for (const CallFormat format : kProseFormats) {
    const std::string call = call_without_arguments(format, "now");
    for (const std::string_view prelude : kPreludes) {
      EXPECT_TRUE(read(with_tools(format), joined({prelude, call, "Done"})).ends_with("]0:now{}.text[Done]"))
          << prelude;
      EXPECT_TRUE(allows(with_tools(format), joined({prelude, call}))) << prelude;
      EXPECT_FALSE(allows(with_tools(format), joined({prelude, call_without_arguments(format, "edit")}))) << prelude;
    }
    EXPECT_EQ(read(with_tools(format), "A stray ` here.\n" + call), "text[A stray ` here.]0:now{}.");
    const std::string example = "```\n" + call + "\n```";
    EXPECT_EQ(read(with_tools(format), joined({example, "\n", call})), "text[" + example + "]0:now{}.");
    EXPECT_FALSE(allows(with_tools(format), joined({example, "\n", call_without_arguments(format, "edit")})));
  }
}

TEST(QuotedCalls, StayInAThoughtThatGoesOn) {
  for (const CallFormat format : kProseFormats) {
    const std::string call = call_without_arguments(format, "now");
    ReplyRules rules = with_tools(format, ThoughtStart::Optional);
    for (const std::string& thought :
         {"Say " + call + " or not.", "Say " + call, joined({call, "\n", call, " No."}), "```\n" + call,
          call.substr(0, call.size() / 2), call_without_arguments(format, "edit")}) {
      const std::string start = "<think>" + thought + "</think>";
      const std::string read_thought = "think[" + thought.substr(0, thought.find_last_not_of(" \n") + 1) + "]";
      EXPECT_EQ(read(rules, start + "May I?"), read_thought + "text[May I?]");
      EXPECT_EQ(read(rules, start + call), read_thought + "0:now{}.");
      for (const ToolChoice choice : {ToolChoice::Required, ToolChoice::Auto}) {
        rules.tool_choice = choice;
        expect_rules(rules, {start + call}, {start + call_without_arguments(format, "edit")});
      }
    }
    EXPECT_EQ(read(rules, "<think>So " + call), "think[So]0:now{}.");
  }
}

TEST(QuotedCalls, AreNotMadeRealByACut) {
  const std::string call = xml_call("now"), bare = R"({"name": "now", "arguments": {}})";
  for (const std::string& text : {"<think>So " + call, "So ` " + call, "```json\n" + bare + "\n```", bare}) {
    for (const bool is_cut : {false, true}) {
      ReplyParser parser(with_tools(Xml, ThoughtStart::Optional));
      parser.push(text);
      EXPECT_TRUE(parser.may_end());
      parser.finish(is_cut);
      EXPECT_EQ(parser.complete_calls(), !is_cut) << text;
    }
  }
}

TEST(QuotedCalls, LetNoTurnEndInsideAThought) {
  const std::string call = xml_call("now");
  for (const std::string& thought : {std::string("Hm"), call + " or", "```\n" + call, call.substr(0, 28)}) {
    ReplyParser parser(with_tools(Xml, ThoughtStart::Open));
    parser.push(thought);
    EXPECT_FALSE(parser.may_end()) << thought;
    parser.push("</think>");
    EXPECT_TRUE(parser.may_end()) << thought;
  }
}

// An invalid call must be barred just where the parser would deliver it although more text follows.
TEST(QuotedCalls, AreTheSameForTheGrammarAndTheParser) {
  constexpr std::string_view kPieces[] = {"`", "``",   "```", "~~~", "\n", "\n", "\n\n",
                                          " ", "    ", "a",   ">",   "- ", "."};
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
  int quoted = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const ReplyRules rules = with_tools(kProseFormats[trial % 4]);
    std::string text;
    for (size_t count = random() % 8; count > 0; --count) text += kPieces[random() % std::size(kPieces)];
    text += call_without_arguments(rules.call_format, "edit") + " Done";
    const bool is_text = summary(parse(rules, {text})) == "text[" + text + "]";
    ASSERT_EQ(allows(rules, text), is_text) << text;
    quoted += is_text;
  }
  EXPECT_GT(quoted, 100);
  EXPECT_LT(quoted, 500);
}

}  // namespace
}  // namespace ridge::test
