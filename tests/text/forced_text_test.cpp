// The tokens that a grammar expects to force.

#include "grammar_cases.h"

namespace ridge::test {
namespace {

using enum CallFormat;

const Tool kRead{
    .name = "read",
    .parameters = R"({"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]})",
    .strict = true};

// The tokens between bars. The reply's last byte has been drawn, but not accepted.
std::string forced_after(const ReplyRules& rules, std::string_view reply) {
  const auto grammar = compile(rules);
  for (const char byte : reply.substr(0, reply.size() - 1)) EXPECT_TRUE(grammar->accept(static_cast<uint8_t>(byte)));
  const uint32_t last = static_cast<uint8_t>(reply.back());
  const std::vector<uint32_t> tokens = grammar->forced_tokens(last);
  EXPECT_TRUE(grammar->accept(last));
  std::string text;
  for (const uint32_t token : tokens) {
    EXPECT_TRUE(grammar->accept(token)) << reply;
    text += std::string(text.empty() ? "" : "|") + std::string(tokenizer().bytes(token));
  }
  return text;
}

std::string joined(std::string text) {
  std::erase(text, '|');
  return text;
}

TEST(ForcedText, HasTheTagsAndKeysOfACallWithTheUsualWhiteSpace) {
  const auto forced = [](CallFormat format, std::string_view reply) {
    return joined(forced_after({.call_format = format, .tools = {kRead}}, reply));
  };
  EXPECT_EQ(forced(Xml, "Well.\n<tool_call>"), "\n<function=read>\n<parameter=path>\n");
  EXPECT_EQ(forced(Xml, "<tool_call>\n<function=read>\n<parameter=path>\na.py\n</"),
            "parameter>\n</function>\n</tool_call>");
  EXPECT_EQ(forced(Hermes, "<tool_call>"), "\n{\"name\": \"read\", \"arguments\": {\"path\": \"");
  EXPECT_EQ(forced(Hermes, "<tool_call>{\"name\":\"read\",\"arguments\":{\"path\":\"a\""), "}}\n</tool_call>");
  EXPECT_EQ(forced(Llama, "<|python_tag|>{\"n"), "ame\": \"read\", \"parameters\": {\"path\": \"");
  EXPECT_EQ(forced(Mistral, "[TOOL_CALLS]read[A"), "RGS]{\"path\": \"");
  EXPECT_TRUE(forced(Gemma, "<|tool_call>").starts_with("call:read{path:<"));
}

TEST(ForcedText, EndsAtARealChoice) {
  Tool other = kRead;
  other.name = "rest";
  const ReplyRules rules{.call_format = Xml, .tools = {kRead, other}};
  EXPECT_EQ(forced_after(rules, "<tool_call>"), "\n|<function=|r|e");
  EXPECT_EQ(forced_after(rules, "Some prose,"), "");
  EXPECT_EQ(forced_after(rules, "<tool_call>\n<function=read>\n<parameter=path>\na, b:"), "");
  EXPECT_EQ(forced_after({.schema = R"({"type": "string"})"}, "\"a,"), "");
  EXPECT_EQ(forced_after({.schema = R"({"type": "integer"})"}, "1"), "");
}

TEST(ForcedText, StopsWhereALongerTokenCouldReachBeyondIt) {
  const auto forced = [](const std::string& values) {
    return forced_after({.schema = "{\"enum\": " + values + "}"}, "\"");
  };
  EXPECT_EQ(forced(R"(["pathtrue1", "pathtrue2"])"), "path|true");
  EXPECT_EQ(forced(R"(["pathtrue", "pathtrux"])"), "path|t");
}

}  // namespace
}  // namespace ridge::test
