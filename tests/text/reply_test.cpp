// Scripted replies, cut at every point.

#include <gtest/gtest.h>

#include <random>

#include "reply_reading.h"
#include "text/chat_template.h"

namespace ridge::test {
namespace {

using enum CallFormat;

std::string value_of(const std::string& name, const std::string& text) {
  const std::string all = read(with_tools(Xml), xml_call("edit", parameter(name, text)));
  const std::string head = "0:edit{\"" + name + "\": ";
  return all.starts_with(head) && all.ends_with("}.") ? all.substr(head.size(), all.size() - head.size() - 2) : all;
}

TEST(ReplyParser, LeavesARawCompletionAlone) {
  const std::string text = "\n <think>é</think> " + xml_call("now") + " \n";
  EXPECT_EQ(read({}, text), "text[" + text + "]");
}

TEST(ReplyParser, SplitsThoughtFromAnswer) {
  const ReplyRules open{.thought = ThoughtStart::Open}, optional{.thought = ThoughtStart::Optional};
  EXPECT_EQ(read(open, "a < b\n\n…</thin\n</think>\n\n  Yes </think>\n"),
            "think[a < b\n\n…</thin]text[  Yes </think>\n]");
  EXPECT_EQ(read(open, "never closed </th"), "think[never closed </th]");
  EXPECT_EQ(read(optional, "\n<think>\nHm.\n</think>\n\nYes"), "think[Hm.]text[Yes]");
  EXPECT_EQ(read(optional, "<think>\n\n</think>\n\n"), "");
  EXPECT_EQ(read(optional, " The <think> tag"), "text[ The <think> tag]");
}

TEST(ReplyParser, NumbersParallelCallsInEachFormat) {
  const std::string expected = R"(0:edit{"path": "ü.c"}.1:now{}.)", path = R"({"path": "ü.c"})";
  const std::string xml = xml_call("edit", parameter("path", "ü.c")) + "\n" + xml_call("now") + "\n";
  EXPECT_EQ(read(with_tools(Xml), "I look.\n\n" + xml), "text[I look.]" + expected);
  EXPECT_EQ(read(with_tools(Hermes), hermes_call("edit", path) + "\n" + hermes_call("now", "{}")), expected);
  EXPECT_EQ(read(with_tools(Llama), R"(<|python_tag|>{"name": "edit", "parameters": )" + path +
                                        R"(}; {"type": "function", "name": "now", "parameters": {}})"),
            expected);
  EXPECT_EQ(read(with_tools(Xml), "One.\n" + xml_call("now") + "\nTwo."), "text[One.]0:now{}.text[\nTwo.]");
}

TEST(ReplyParser, ReadsGemmasThoughtsAndCalls) {
  ReplyRules rules = with_tools(Gemma, ThoughtStart::Optional);
  rules.thought_tags = kChannelTags;
  EXPECT_EQ(read(rules,
                 "<|channel>thought\nHm.\n<channel|>So" + gemma_call("edit", "line:-7,path:`ü.c`") + gemma_call("now")),
            R"(think[Hm.]text[So]0:edit{"line": -7, "path": "ü.c"}.1:now{}.)");
  EXPECT_EQ(read(rules, gemma_call("edit_all", "a:[1.5e3,[],{b:None, `c d`: true}],xml:lang:`\"},\n<|\\`,e:``")),
            R"(0:edit_all{"a": [1.5e3, [], {"b": null, "c d": true}], "xml:lang": "\"},\n<|\\", "e": ""}.)");
  EXPECT_EQ(read(rules, gemma_call("other")), "text[" + gemma_call("other") + "]");
  EXPECT_EQ(read(rules, gemma_call("edit", "line:007")).find('.'), std::string::npos);
  EXPECT_EQ(summary(ReplyParser(rules).push("<|tool_call>call:edit{text:<|\"|>a <b<|")), R"(0:edit{"text": "a <b)");
}

TEST(ReplyParser, TellsGemmasNamesFromItsValues) {
  EXPECT_EQ(read(with_tools(Gemma), gemma_call("edit_all", "port:80:true,x:nullable:1,a:null:None")),
            R"(0:edit_all{"port:80": true, "x:nullable": 1, "a:null": null}.)");
}

TEST(ReplyParser, KnowsFromTheSchemaTheNamesThatLookLikeSyntax) {
  const auto rules = [](CallFormat format) {
    const Tool odd{"odd", R"({"properties": {"a<b": {}, "a:1,b": {}, "a>b": {}, "in": {"properties": {"<": {}}}}})"};
    return ReplyRules{.call_format = format, .tools = {odd}};
  };
  EXPECT_EQ(read(rules(Gemma), gemma_call("odd", "a<b:1,a:1,b:2,in:{<:`x`},a:1,c:3")),
            R"(0:odd{"a<b": 1, "a:1,b": 2, "in": {"<": "x"}, "a": 1, "c": 3}.)");
  EXPECT_EQ(read(rules(Xml), xml_call("odd", parameter("a>b", "1") + parameter("a", "b>"))),
            R"(0:odd{"a>b": 1, "a": "b>"}.)");
}

TEST(ReplyParser, EndsNoCallWhoseArgumentsNestTooDeeply) {
  for (const int levels : {kDeepestArguments, kDeepestArguments + 1}) {
    const std::string lists = std::string(levels - 1, '[') + std::string(levels - 1, ']');
    const std::string arguments = "{\"a\": " + lists + "}";
    const auto ends = [&](CallFormat format, const std::string& call) {
      return summary(parse(with_tools(format), {call})) == "0:edit_all" + arguments + ".";
    };
    const bool fits = levels == kDeepestArguments;
    EXPECT_EQ(ends(Gemma, gemma_call("edit_all", "a:" + lists)), fits);
    EXPECT_EQ(ends(Xml, xml_call("edit_all", parameter("a", lists))), fits);
    EXPECT_EQ(ends(Hermes, hermes_call("edit_all", arguments)), fits);
    EXPECT_EQ(ends(Hermes, "<tool_call>{\"arguments\": " + arguments + R"(, "name": "edit_all"})"), fits);
  }
}

TEST(ReplyParser, StreamsAStringBeforeItEnds) {
  EXPECT_EQ(summary(ReplyParser(with_tools(Xml)).push("<tool_call>\n<function=edit>\n<parameter=text>\nint \"a\n")),
            R"(0:edit{"text": "int \"a)");
  EXPECT_EQ(summary(ReplyParser(with_tools(Hermes)).push(R"(<tool_call>{"name": "edit", "arguments": {"text": "in)")),
            R"(0:edit{"text": "in)");
}

TEST(ReplyParser, DeliversACompleteCallFromInsideAThought) {
  const ReplyRules rules = with_tools(Xml, ThoughtStart::Open);
  EXPECT_EQ(read(rules, "I need it.\n" + xml_call("now")), "think[I need it.]0:now{}.");
  EXPECT_EQ(read(rules, "So\n" + xml_call("now") + "\n</think>\n\n"), "think[So]0:now{}.");
  EXPECT_EQ(read(rules, xml_call("now") + "\n" + xml_call("edit_all") + "\n"), "0:now{}.1:edit_all{}.");
  EXPECT_EQ(read(with_tools(Hermes, ThoughtStart::Open), "So " + hermes_call("now", "{}")), "think[So]0:now{}.");
  EXPECT_EQ(read(rules, xml_call("other") + "</think>No"), "think[" + xml_call("other") + "]text[No]");
  const std::string draft = "<tool_call>\n<function=edit>\n<parameter=path>\nor not";
  EXPECT_EQ(read(rules, draft + "</think>No"), "think[" + draft + "]text[No]");
  EXPECT_EQ(read(rules, draft + "\n" + xml_call("edit", parameter("path", "a"))),
            "think[" + draft + R"(]0:edit{"path": "a"}.)");
}

TEST(ReplyParser, ReadsMistralsForms) {
  const ReplyRules rules = with_tools(Mistral);
  const std::string path = R"({"path": "]ü"})", expected = "0:edit" + path + ".1:now{}.";
  EXPECT_EQ(read(rules, "So[TOOL_CALLS]edit[ARGS]" + path + "[TOOL_CALLS]now[ARGS]{}"), "text[So]" + expected);
  EXPECT_EQ(read(rules, "[TOOL_CALLS]edit[CALL_ID]abcDEF123[ARGS]" + path + "[TOOL_CALLS]now[CALL_ID]2[ARGS]{}"),
            expected);
  EXPECT_EQ(read(rules, R"([TOOL_CALLS] [{"name": "edit", "arguments": )" + path +
                            R"(, "id": "abcDEF123"}, {"arguments": {}, "id": "b", "name": "now"}] Done)"),
            expected + "text[ Done]");
  EXPECT_EQ(read(rules, "[TOOL_CALLS]edit_all[ARGS]{}"), "0:edit_all{}.");
  EXPECT_EQ(read(rules, "[a] [TOOL_CALLS]other[ARGS]{}"), "text[[a] [TOOL_CALLS]other[ARGS]{}]");
  EXPECT_EQ(summary(ReplyParser(rules).push(R"([TOOL_CALLS]edit[ARGS]{"text": "in)")), R"(0:edit{"text": "in)");
  ReplyRules thinking = with_tools(Mistral, ThoughtStart::Optional);
  thinking.thought_tags = kBracketTags;
  EXPECT_EQ(read(thinking, "[THINK]Hm[/THINK][TOOL_CALLS]now[ARGS]{}"), "think[Hm]0:now{}.");
}

TEST(ReplyParser, TakesJsonThatIsTheWholeAnswerForCalls) {
  const std::string now = R"({"name": "now", "arguments": {}})";
  const std::string edit = "{\n  \"name\": \"edit\",\n  \"arguments\": {\"path\": \"```\"}\n}";
  const std::string both = R"(0:now{}.1:edit{"path": "```"}.)";
  for (const CallFormat format : kFormats) {
    const ReplyRules rules = with_tools(format, ThoughtStart::Unasked);
    EXPECT_EQ(read(rules, "\n" + now + "\n"), "0:now{}.");
    EXPECT_EQ(read(rules, "<think>Hm</think>\n```json\n" + now + "\n```\n"), "think[Hm]0:now{}.");
    EXPECT_EQ(read(rules, joined({"[", now, ", ", edit, "]"})), both);
    EXPECT_EQ(read(rules, joined({"~~~\n", now, "\n~~~\n````xml\n", edit, "\n````"})), both);
    for (const std::string& text : {"Like " + now, "```json\n" + now + "\n```\nis how.", "`" + now + "`",
                                    std::string(R"({"name": "other", "arguments": {}})"), std::string("[1] {}")}) {
      EXPECT_EQ(read(rules, text), "text[" + text + "]");
    }
  }
  for (const std::string& text : {now + " is how.", std::string(R"({"name": "now"})"),
                                  std::string(R"({"name": "now", "description": "", "parameters": {}})")}) {
    EXPECT_EQ(read(with_tools(Hermes), text), "text[" + text + "]");
  }
  EXPECT_EQ(read({.tools = kTools, .schema = "{}"}, now), "text[" + now + "]");
  EXPECT_EQ(read({.tools = kTools, .tool_choice = ToolChoice::None}, now), "text[" + now + "]");
  EXPECT_EQ(read({.tools = kTools, .parallel_calls = false}, now + edit), "0:now{}.");
  EXPECT_EQ(summary(ReplyParser(with_tools(Hermes)).push("```json\n{\"age")), "text[```json\n{\"age]");
}

TEST(ReplyParser, HoldsToAStrictSchemaTheCallsThatNoGrammarHeld) {
  ReplyRules rules = with_tools(Hermes, ThoughtStart::Open);
  rules.tools[0].strict = true;
  EXPECT_EQ(read(rules, hermes_call("edit", R"({"path": "a"})")), R"(0:edit{"path": "a"}.)");
  EXPECT_EQ(read(rules, hermes_call("edit", "{}")), "think[" + hermes_call("edit", "{}") + "]");
}

TEST(ReplyParser, KeepsStringsByteForByte) {
  EXPECT_EQ(value_of("text", "\n\t  if (a < b) \r\n\n"), R"("\n\t  if (a < b) \r\n\n")");
  EXPECT_EQ(value_of("text", ""), R"("")");
  EXPECT_EQ(value_of("text", "007"), R"("007")");
  EXPECT_EQ(value_of("text", "[1]"), R"("[1]")");
  EXPECT_EQ(value_of("text", "\"\\n\x01\""), R"("\"\\n\u0001\"")");
  EXPECT_EQ(value_of("text", "<parameter>a</parameter>\n</function2></tool_call></think>"),
            R"("<parameter>a</parameter>\n</function2></tool_call></think>")");
}

TEST(ReplyParser, TypesValuesByTheSchema) {
  EXPECT_EQ(value_of("line", " 7 "), "7");
  EXPECT_EQ(value_of("line", "seven"), R"("seven")");
  EXPECT_EQ(value_of("force", "True"), "true");
  EXPECT_EQ(value_of("tags", R"(["a", "b"])"), R"(["a", "b"])");
  EXPECT_EQ(value_of("id", "12345678901234567890123"), "12345678901234567890123");
  EXPECT_EQ(value_of("id", "7"), R"("7")");
  EXPECT_EQ(value_of("id", "0070"), R"("0070")");
  EXPECT_EQ(value_of("id", "true"), R"("true")");
  EXPECT_EQ(value_of("note", "null"), "null");
  EXPECT_EQ(value_of("note", "12"), R"("12")");
  EXPECT_EQ(value_of("mode", "1"), R"("1")");
  EXPECT_EQ(value_of("mode", "2"), "2");
  EXPECT_EQ(value_of("unlisted", "{\"a\": 1}"), "{\"a\": 1}");
}

TEST(ReplyParser, ForgivesWhatModelsOftenGetWrong) {
  EXPECT_EQ(read(with_tools(Xml), "<function=edit_all><parameter=a>x</parameter></function>"),
            R"(0:edit_all{"a": "x"}.)");
  EXPECT_EQ(read(with_tools(Xml), "<tool_call>\n<function=now>\n</tool_call>"), "0:now{}.");
  const auto hermes = [](const std::string& json) {
    return read(with_tools(Hermes), "<tool_call>" + json + "</tool_call>");
  };
  EXPECT_EQ(hermes(R"({"arguments": {"path":"}"}, "name": "edit"})"), R"(0:edit{"path": "}"}.)");
  EXPECT_EQ(hermes(R"({"name": "edit", "arguments": "{\"line\": 1}"})"), R"(0:edit{"line": 1}.)");
  EXPECT_EQ(hermes(R"({"name": "now"})"), "0:now{}.");
  EXPECT_EQ(hermes("{\"name\": \"edit\", \"arguments\": {\"text\": \"a\n</tool_call>\"}"),
            R"(0:edit{"text": "a\n</tool_call>"}.)");
}

TEST(ReplyParser, LeavesAsTextWhatIsNoCall) {
  const auto stays = [](const ReplyRules& rules, const std::string& text) {
    EXPECT_EQ(read(rules, text), "text[" + text + "]");
  };
  stays(with_tools(Xml), "Write <tool_call> or <function=edit> and </tool_call>.\n");
  stays(with_tools(Xml), xml_call("other"));
  stays(with_tools(Hermes), hermes_call("other", "{}"));
  stays(with_tools(Hermes), "<tool_call>\n{\"name\": \"ed");
  stays(with_tools(Llama), R"({"name": "now", "age": 3})");
  stays(with_tools(Llama), R"(Like {"name": "now", "parameters": {}})");
  stays({.call_format = Xml, .tools = kTools, .tool_choice = ToolChoice::None}, xml_call("now"));
  stays({.call_format = Xml, .tools = kTools, .schema = "{}"}, R"(["<function=now></function>"])");
}

TEST(ReplyParser, NeverEndsAnUnfinishedCall) {
  for (const CallFormat format : {Xml, Hermes}) {
    const std::string reply =
        format == Xml ? xml_call("edit", parameter("path", "a")) : hermes_call("edit", R"({"path": "a"})");
    const size_t whole = format == Xml ? reply.find("\n</tool_call>") : reply.find('}') + 1;
    for (size_t cut = 0; cut <= reply.size(); ++cut) {
      ReplyParser parser(with_tools(format));
      parser.push(reply.substr(0, cut));
      parser.finish();
      EXPECT_EQ(parser.complete_calls(), cut >= whole) << reply.substr(0, cut);
    }
  }
  EXPECT_EQ(read(with_tools(Hermes), hermes_call("edit", "{oops}")), "0:edit{oops}");
}

TEST(ReplyParser, StopsOnlyInTheAnswer) {
  ReplyRules rules = with_tools(Xml, ThoughtStart::Open);
  rules.stop = {"", "abcd", "bc", "日本"};
  EXPECT_EQ(read(rules, "bc</think>" + xml_call("edit", parameter("path", "bc")) + "ab 日 abcd"),
            R"(think[bc]0:edit{"path": "bc"}.text[ab 日 a])");
  EXPECT_EQ(read(rules, "</think>ends in ab"), "text[ends in ab]");
  ReplyParser parser({.stop = {"\n"}});
  EXPECT_EQ(summary(parser.push("a\n")), "text[a]");
  EXPECT_EQ(parser.stop_string(), "\n");
}

TEST(ReplyParser, ReadsAnyJumbleTheSameWayHoweverItIsCut) {
  const std::vector<std::string> pieces = {"<think>",
                                           "</think>",
                                           "<tool_call>",
                                           "</tool_call>",
                                           "<function=edit>",
                                           "<function=now>",
                                           "</function>",
                                           "<parameter=text>",
                                           "<parameter=id>",
                                           "</parameter>",
                                           "<|python_tag|>",
                                           "[TOOL_CALLS]",
                                           "now[ARGS]{",
                                           R"(, "id": "a")",
                                           "]",
                                           "`",
                                           "```",
                                           "~~~",
                                           "> ",
                                           R"({"name": "now", "arguments": {}})",
                                           "<|tool_call>call:edit{",
                                           "<|\"|>",
                                           "id:",
                                           ",",
                                           "[",
                                           gemma_call("now"),
                                           R"({"name": "now")",
                                           R"(, "arguments": {)",
                                           "{",
                                           "}",
                                           "\"",
                                           "\\",
                                           ";",
                                           "\n",
                                           "\n",
                                           " ",
                                           "<",
                                           "é",
                                           "12",
                                           "end",
                                           xml_call("now"),
                                           hermes_call("now", "{}")};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 10000 && !HasFailure(); ++trial) {
    ReplyRules rules = with_tools(kFormats[trial % 5], static_cast<ThoughtStart>(trial / 5 % 3));
    rules.parallel_calls = random() % 4 != 0;
    if (random() % 4 == 0) rules.stop = {"end\n", "\n\n", "é<"};
    std::string reply;
    for (size_t count = random() % 14; count > 0; --count) reply += pieces[random() % pieces.size()];
    const ReplyEvents events = parse(rules, {reply});
    EXPECT_EQ(summary(parse(rules, characters_of(reply))), summary(events)) << trial << ": " << reply;
    EXPECT_TRUE(is_well_formed(events)) << reply;
  }
}

TEST(ReplyFormat, IsReadOffTheTemplate) {
  const auto format_of = [](const std::string& call, const std::string& ending = "") {
    return detect_reply_format(
        ChatTemplate("{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}"
                     "{% set f = c.function %}" +
                     call + "{% endfor %}{% endfor %}" + ending));
  };
  const ReplyFormat xml = format_of(
      "<function={{ f.name }}>{% for k, v in f.arguments|items %}\n"
      "<parameter={{ k }}>\n{{ v }}\n</parameter>{% endfor %}",
      "<think>");
  EXPECT_TRUE(xml.calls == Xml && xml.shows_calls && xml.thinks);
  const ReplyFormat hermes = format_of("<tool_call>\n{{ f|tojson }}");
  EXPECT_TRUE(hermes.calls == Hermes && hermes.shows_calls && !hermes.thinks);
  EXPECT_EQ(format_of(R"({"name": "{{ f.name }}", "parameters": {{ f.arguments|tojson }}})").calls, Llama);
  for (const char* call : {R"([TOOL_CALLS][{{ (f|tojson)[:-1] }}, "id": "{{ c.id }}"}])",
                           "[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments|tojson }}",
                           "[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ c.id }}[ARGS]{{ f.arguments|tojson }}"}) {
    EXPECT_EQ(format_of(call).calls, Mistral) << call;
  }
  EXPECT_FALSE(format_of("{{ raise_exception('no tools') }}").shows_calls);

  const ReplyFormat gemma = format_of(R"(<|tool_call>call:{{ f.name }}{depth:<|"|>{{ f.arguments.depth }}<|"|>})",
                                      "{% if enable_thinking %}<|think|>{% endif %}");
  EXPECT_TRUE(gemma.calls == Gemma && gemma.shows_calls);
  EXPECT_EQ(thought_start(gemma, "<|turn>model\n"), ThoughtStart::Optional);
  EXPECT_EQ(thought_start(gemma, "<|turn>model\n<|channel>thought\n<channel|>"), ThoughtStart::Never);
  EXPECT_EQ(thought_start(xml, "assistant\n<think>\n"), ThoughtStart::Open);
  EXPECT_EQ(thought_start(xml, "assistant\n<think>\n\n</think>\n\n"), ThoughtStart::Never);
  EXPECT_EQ(thought_start(xml, "assistant\n"), ThoughtStart::Optional);
  EXPECT_EQ(thought_start(hermes, "assistant\n"), ThoughtStart::Unasked);
  EXPECT_EQ(thought_start(hermes, "assistant\n<think>"), ThoughtStart::Open);
}

TEST(ReplyFormat, ThoughtsInPastTurnsAloneDoNotMakeAModelThink) {
  const auto format_of = [](const std::string& ending) {
    return detect_reply_format(ChatTemplate(
        "{% for m in messages %}{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
        "{{ m.content }}{% endfor %}" +
        ending));
  };
  EXPECT_FALSE(format_of("").thinks);
  EXPECT_TRUE(format_of("{% if enable_thinking is false %}<think></think>{% endif %}").thinks);
  EXPECT_TRUE(format_of("{% if enable_thinking %}Think first.{% endif %}").thinks);
  EXPECT_EQ(format_of("Think between [THINK] and [/THINK].").thought_tags.closing, "[/THINK]");
  EXPECT_EQ(read({.thought = ThoughtStart::Unasked}, "<think>\nHm.\n</think>\n\nYes"), "think[Hm.]text[Yes]");
}

}  // namespace
}  // namespace ridge::test
