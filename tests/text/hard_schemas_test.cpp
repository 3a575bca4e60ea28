// Schemas that are costly to follow end no call, and keep no other reply waiting.

#include "grammar_cases.h"
#include "text/grammar/mask_maker.h"

namespace ridge::test {
namespace {

using enum CallFormat;

ReplyRules call_with(const std::string& value, CallFormat format = Xml, bool strict = false) {
  const std::string schema = R"({"type": "object", "required": ["v"], "properties": {"v": )" + value + "}}";
  return {.call_format = format, .tools = {{"f", schema, strict}}, .tool_choice = ToolChoice::Required};
}

// Writes the reply byte by byte, through every mask. Returns what was not enforced.
std::set<std::string> write(const ReplyRules& rules, std::string_view reply) {
  MaskMaker masks(compile(rules));
  const auto is_allowed = [&](uint32_t token) { return (masks.mask()[token / 32] >> token % 32 & 1) != 0; };
  for (size_t i = 0; i < reply.size(); ++i) {
    if (!is_allowed(static_cast<uint8_t>(reply[i]))) throw Error("barred after {}", reply.substr(0, i));
    masks.accept(static_cast<uint8_t>(reply[i]));
  }
  EXPECT_TRUE(is_allowed(kStop));
  return masks.passed_over();
}

TEST(HardSchemas, CommonPatternsWithLengthsAreEnforcedWhole) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {R"("maxLength": 2083, "pattern": "https?://(www\\.)?[-a-z0-9@:%._+~#=]{1,256}\\.[a-z()]{1,6}[-a-z/]*")",
       "see https://http.example.org/a", "https://example"},
      {R"("minLength": 20, "maxLength": 2048, "pattern": "^arn:[a-z-]*:[a-z0-9-]{1,63}:\\d{12}:.{1,1023}$")",
       "arn:a:b:123456789012:é", "arn:a:b:12345678901:a"},
      {R"("maxLength": 254, "pattern": "[\\w.]{1,64}@\\w{1,63}\\.\\w{2,}")", joined({std::string(80, 'a'), "@b.cd"}),
       "a@b.c"},
      {R"("pattern": "^(?=.*[a-z])(?=.*[A-Z])(?=.*\\d)(?=.*\\W).{8,64}$")", "Pass-w0rd", "Passw0rds"},
      {R"("maxLength": 1024, "pattern": "[\\s\\S]{0,1024}")", std::string(100, 'a'), std::string(1025, 'a')}};
  for (const auto& [limits, valid, invalid] : cases) {
    for (const CallFormat format : {Xml, Hermes}) {
      const ReplyRules rules = call_with(R"({"type": "string", )" + limits + "}", format);
      const auto call = [&](const std::string& value) {
        return format == Xml ? xml_call("f", parameter("v", value)) : hermes_call("f", R"({"v": ")" + value + "\"}");
      };
      EXPECT_TRUE(write(rules, call(valid)).empty()) << limits;
      EXPECT_FALSE(allows(rules, call(invalid))) << limits;
    }
  }
}

TEST(HardSchemas, CountsThatAreJoinedMeanTheSame) {
  expect_schema(R"({"pattern": "a{3}b"})", {R"("aaab")", R"("aaaaaab")"}, {R"("aab")", R"("aa ab")"});
  expect_schema(R"({"pattern": "^(a{1,2}|a{3}|a{5,6})b$"})", {R"("ab")", R"("aaab")", R"("aaaaaab")"},
                {R"("b")", R"("aaaab")", R"("aaaaaaab")"});
  expect_schema(R"({"pattern": "^a", "maxLength": 3
})",
                {R"("a\n")"}, {R"("a"b")", R"("abcd")", "\"a\n\""});
}

TEST(HardSchemas, AHugeEnumIsEnforced) {
  std::string values = R"("", "item")";
  for (int i = 0; i < 20'000; ++i) values += format_text(R"(, "item-{}", {})", 3 * i, 3 * i);
  const ReplyRules rules = call_with(R"({"enum": [)" + values + "]}");
  EXPECT_TRUE(write(rules, xml_call("f", parameter("v", "item-2997"))).empty());
  const auto call = [](const char* value) { return xml_call("f", parameter("v", value)); };
  expect_rules(rules, {call("item"), call("3")}, {call("item-2998")});
}

// No string meets both patterns, but it would take 2^40 states to see that.
TEST(HardSchemas, APatternThatExplodesIsDroppedAndTheRestKept) {
  const std::string value =
      joined({R"({"type": "string", "maxLength": 5000, "allOf": [{"pattern": "^[ab]*a[ab]{40}$"},)",
              R"({"pattern": "^[ab]*b[ab]{40}$"}]})"});
  const auto grammar = compile(call_with(value, Hermes));
  for (const char byte : std::string_view(R"(<tool_call>{"name": "f", "arguments": {"v":)")) {
    ASSERT_TRUE(grammar->accept(byte));
  }
  EXPECT_TRUE(grammar->passed_over().contains("pattern"));
  EXPECT_TRUE(grammar->allows('"'));
  EXPECT_FALSE(grammar->allows('1'));
  EXPECT_NE(grammar_refusal(call_with(value, Hermes, true)).find("intricate"), std::string::npos);
}

TEST(HardSchemas, AStrictOneThatExplodesLaterGoesOnAByteAtATime) {
  // Each of the long tokens leads to a state of its own.
  BpeDefinition definition{.tokens = {"\"", "a", "b", ""}, .added = {{"<|im_end|>", 3, true}}};
  for (uint32_t bits = 0; bits < 1 << 16; ++bits) {
    std::string& token = definition.tokens.emplace_back();
    for (int place = 0; place < 16; ++place) token += "ab"[bits >> place & 1];
  }
  const std::string schema = R"({"type": "string", "pattern": "^[ab]*a[ab]{20}$"})";
  const auto grammar = GrammarCompiler(Tokenizer(definition)).compile({.schema = schema, .strict_schema = true});
  ASSERT_TRUE(grammar->accept(0));
  for (int length = 0; length < 21; ++length) {
    ASSERT_EQ(grammar->mask()[0], 0b0110);
    ASSERT_TRUE(grammar->accept(1));
  }
  EXPECT_EQ(grammar->mask()[0], 0b0111);
  EXPECT_TRUE(grammar->passed_over().empty());
}

TEST(HardSchemas, ThoseThatNothingMeetsLeaveTheArgumentsFree) {
  for (const char* value : {R"({"$ref": "#"})", R"({"enum": []})", R"({"type": "integer", "minimum": 2, "maximum": 1})",
                            R"({"type": "string", "pattern": "^a{5}$", "maxLength": 4})"}) {
    write(call_with(value), xml_call("f", parameter("v", "a")));
  }
}

TEST(HardSchemas, SlowWorkIsLeftToAnotherThread) {
  const auto grammar = compile(call_with(R"({"type": "string"})"));
  const std::string reply = xml_call("f", parameter("v", "some text"));
  size_t slow = 0;
  grammar->mask();
  for (const char byte : reply) {
    if (grammar->accept_if_quick(byte)) continue;
    ++slow;
    ASSERT_TRUE(grammar->accept(byte));
    grammar->mask();
  }
  EXPECT_EQ(slow, 1);  // where the tool's schema is taken in
  EXPECT_TRUE(grammar->allows(kStop));
  EXPECT_FALSE(grammar->accept_if_quick('a'));
}

}  // namespace
}  // namespace ridge::test
