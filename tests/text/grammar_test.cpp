// What grammars allow and bar. tests/oracle/test_schemas.py checks random schemas against the jsonschema package.

#include <cmath>

#include "grammar_cases.h"
#include "text/grammar/schema.h"

namespace ridge::test {
namespace {

using enum CallFormat;

TEST(Grammar, IsNeededOnlyForToolsOrASchema) {
  EXPECT_EQ(compile({.thought = ThoughtStart::Open, .stop = {"a"}}), nullptr);
  const auto grammar = compile(with_tools(Xml));
  EXPECT_FALSE(grammar->accept(kControl));
  EXPECT_FALSE(grammar->accept(tokenizer().size()));
  EXPECT_TRUE(grammar->allows(kStop));
}

TEST(Grammar, JsonModeTakesAnyObject) {
  expect_schema(R"({"type": "object"})",
                {"{}", R"({"a":[1,-2.5e-3,{"":null}], "b": "\ud83d\ude00\/日"})", "{\n  \"a\": [\n    true\n  ]\n}"},
                {"", "[]", "{", "{} ", R"({"a": 01})", R"({"a": 1,})", R"({"a": "\ud83d"})", "{\"a\": \"\n\"}",
                 "{\"a\": \"\xED\xA0\x80\"}", "{\n\n}"});
}

TEST(Grammar, ObjectsKeepTheListedOrder) {
  const std::string listed = R"("type": "object", "properties": {"a": {"type": "null"}, "b": {}, "c": {}})";
  expect_schema("{" + listed + R"(, "required": ["b"]})", {R"({"b": 1})", R"({"a": null, "b": 1, "c": 2})"},
                {"{}", R"({"b": 1, "a": null})", R"({"b": 1, "b": 1})", R"({"b": 1, "d": 1})"});
  expect_schema("{" + listed + R"(, "additionalProperties": {"type": "integer"}, "maxProperties": 2})",
                {R"({"aa": 1, "c": ""})"},
                {R"({"a": 1})", R"({"\u0061": 1})", R"({"d": ""})", R"({"b": 1, "c": 1, "d": 1})"});
  expect_schema("{" + listed + R"(, "minProperties": 2})", {R"({"b": 1, "c": 1})"}, {R"({"c": 1})"});
  expect_schema(R"({"required": ["b"]})", {R"({"b": 1, "a": 1})"}, {R"({"a": 1, "b": 1})"});
  expect_schema(R"({"propertyNames": {"pattern": "^x"}})", {R"({"xy": 1})"}, {R"({"y": 1})"});
}

TEST(Grammar, FollowsReferencesAndCombinators) {
  expect_schema(R"({"type": "array", "items": {"$ref": "#"}, "maxItems": 2})", {"[[], [[[]], []]]"},
                {"[[], [], []]", "[1]"});
  expect_schema(
      R"({"$defs": {"a/b c": {"minimum": 3}}, "allOf": [{"$ref": "#/$defs/a~1b%20c"}, {"enum": [1, 3, "x"]}]})",
      {"3", "\"x\""}, {"1", "4"});
  expect_schema(R"({"prefixItems": [{"const": {"a": [true]}}, {"type": "null"}], "items": false, "minItems": 1})",
                {R"([{"a":[true]}])", R"([{"a": [true]}, null])"},
                {"[]", R"([{"a": [1]}])", R"([{"a": [true]}, null, 1])"});
  expect_schema(R"({"type": "object", "required": ["k"], "oneOf": [{"properties": {"k": {"const": 1}, "a": {}}},
                    {"properties": {"k": {"const": 2}}}]})",
                {R"({"k": 1, "a": 0})", R"({"k": 2})"}, {R"({"k": 3})"});
}

TEST(Grammar, AnAmbiguousSchemaStaysCheapAtDepth) {
  const std::string branch = R"({"type": "array", "prefixItems": [{"$ref": "#"}], "items": )";
  expect_schema(R"({"anyOf": [)" + branch + R"({"const": 1}}, )" + branch + R"({"const": 2}}]})",
                {std::string(100, '[') + std::string(100, ']')}, {"[[], 1, 2]"});
}

TEST(Grammar, StringsMeetLengthPatternAndFormat) {
  expect_schema(R"({"minLength": 2, "maxLength": 3})", {R"("日\n")", R"("abc")"}, {R"("日")", R"("abcd")"});
  expect_schema(R"({"maxLength": 4000000000})", {R"("a")"}, {});
  expect_schema(R"({"pattern": "^(?:[a-c\\d]{2}|é+)\\.\"?$", "maxLength": 4})", {R"("a1.\"")", R"("ééé.")"},
                {R"("ad.")", R"("éééé.")", R"("a1x")"});
  expect_schema(R"({"pattern": "b[^\\sx-z]"})", {R"("abé!")"}, {R"("b by")"});
  expect_schema(R"({"pattern": "^(?!\\.)(?=.*\\d)[\\w.]+$"})", {R"("a.1")"}, {R"(".1")", R"("a")"});
  expect_schema(R"({"pattern": "^(?!.*no).*", "maxLength": 1000000})", {R"("on")"}, {R"("a no")"});
  expect_schema(R"({"format": "date-time"})", {R"("2024-02-29T23:59:59.5+01:00")"},
                {R"("2100-02-29T00:00:00Z")", R"("2024-04-31T00:00:00Z")"});
}

TEST(Grammar, NumbersAreThoseWithinTheirBounds) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  const auto decimal = [](int hundredths) { return format_text("{}", hundredths / 100.0); };
  for (int trial = 0; trial < 60; ++trial) {
    const int step = std::array{1, 10, 100}[trial % 3];
    const int low = (static_cast<int>(random() % 240) - 120) * step, high = low + (2 + random() % 120) * step;
    const bool is_open = trial % 2 == 0;
    const ReplyRules rules{.schema =
                               format_text(R"({{"{}": {}, "{}": {}}})", is_open ? "exclusiveMinimum" : "minimum",
                                           decimal(low), is_open ? "exclusiveMaximum" : "maximum", decimal(high))};
    for (const int value :
         {low - step, low - 1, low, low + 1, 0, -low, (low + high) / 2, high - 1, high, high + 1, high * 10}) {
      const bool is_within = is_open ? value > low && value < high : value >= low && value <= high;
      EXPECT_EQ(allows(rules, decimal(value)), is_within) << *rules.schema << " " << decimal(value);
    }
  }
  expect_schema(R"({"exclusiveMaximum": 1})", {"0.999999999999999"}, {"0.99999999999999999", "1.0"});
  expect_schema(R"({"type": "integer", "multipleOf": 7, "maximum": 9007199254740993})",
                {"-14", "0", "9007199254740988"}, {"15", "9007199254740995", "7.5"});
}

TEST(Grammar, RefusesAStrictSchemaThatItCannotKeep) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"{", "cannot be read"},
      {R"({"if": {}})", "\"if\""},
      {R"({"type": "text"})", "\"text\""},
      {R"({"required": true})", "\"required\""},
      {R"({"$ref": "other.json"})", "other.json"},
      {R"({"pattern": "(a)\\1"})", "pattern"},
      {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", "overlap"},
      {R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "no value"},
      {R"({"type": "string", "pattern": "^a{5}$", "maxLength": 4})", "no value"},
      {R"({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value"},
      {R"({"type": "string", "pattern": "a[ab]{40}$", "minLength": 1000000})", "intricate"}};
  for (const auto& [schema, cause] : cases) {
    const std::string refusal = grammar_refusal({.schema = schema, .strict_schema = true});
    EXPECT_NE(refusal.find(cause), std::string::npos) << schema << ": " << refusal;
  }
  EXPECT_NE(grammar_refusal({.tool_choice = ToolChoice::Required}).find("no tools"), std::string::npos);
}

TEST(Grammar, PassesOverWhatItCannotKeepUnlessStrict) {
  const std::string set = R"({"type": "array", "items": {"type": "integer"}, "uniqueItems": true, "if": {}})";
  const std::set<std::string> keywords{"if", "uniqueItems"};
  expect_schema(set, {"[1, 1]"}, {R"(["a"])"});
  EXPECT_EQ(compile({.schema = set})->passed_over(), keywords);
  EXPECT_TRUE(compile(with_tools(Xml))->passed_over().empty());
  ReplyRules rules{.tools = {{"f", R"({"properties": {"a": )" + set + "}}"}}};
  EXPECT_EQ(compile(rules)->passed_over(), keywords);
  rules.tools[0].strict = true;
  EXPECT_TRUE(grammar_refusal(rules).starts_with(R"(in the tool 'f', the schema's "if")")) << grammar_refusal(rules);
  rules.tools[0].parameters = "false";
  EXPECT_TRUE(grammar_refusal(rules).starts_with("no arguments can meet"));

  expect_schema(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", {"1"}, {"null"});
  expect_schema(R"({"type": "string", "pattern": "a[ab]{40}$", "minLength": 1000000})", {}, {R"("a")"});
  for (const char* mistake : {"{", R"({"type": "text"})", R"({"$ref": "#/nowhere"})", "false"}) {
    EXPECT_NE(grammar_refusal({.schema = mistake}), "no refusal") << mistake;
  }
}

TEST(Grammar, HoldsMistralsForms) {
  const auto named = [](const std::string& id, const std::string& arguments) {
    return joined({"[TOOL_CALLS]edit", id, "[ARGS]", arguments});
  };
  const auto item = [](const std::string& rest) { return R"({"name": "edit", "arguments": )" + rest + "}"; };
  const std::string path = R"({"path": "a"})";
  const std::string two = joined({"[TOOL_CALLS][", item(path + R"(, "id": "abcDEF123")"), ", ", item(path), "]"});
  ReplyRules rules = with_tools(Mistral);
  expect_rules(rules, {named("", path), "So" + named("[CALL_ID]abcDEF123", path) + named("", path), two, "[a]"},
               {named("", "{}"), "[TOOL_CALLS]other[ARGS]{}", "[TOOL_CALLS][]", "[TOOL_CALLS][" + item("{}") + "]"});
  rules.parallel_calls = false;
  expect_rules(rules, {"[TOOL_CALLS] [" + item(path) + "]"}, {two});
}

TEST(Grammar, LeavesFreeWhatAToolsSchemaCannotEnforce) {
  const auto rules = [](const std::string& schema) { return ReplyRules{.tools = {{"f", schema}}}; };
  expect_rules(rules(R"({"properties": {"a": {"type": "string", "pattern": "\\p{L}", "if": {}}}})"),
               {hermes_call("f", R"({"a": "1"})")}, {hermes_call("f", R"({"a": 1})")});
  for (const char* schema : {"{", "false", R"({"type": "string"})", R"({"$ref": "#/nowhere"})"}) {
    expect_rules(rules(schema), {hermes_call("f", R"({"a": 1})")}, {hermes_call("f", "1")});
  }
}

TEST(Grammar, XmlParametersComeInAnyOrderOnce) {
  const std::string path = parameter("path", "a"), line = parameter("line", "3");
  const auto edit = [&](const std::string& more) { return xml_call("edit", more + path); };
  expect_rules(with_tools(Xml),
               {edit(line), xml_call("edit", path + line), edit(parameter("force", "True")),
                edit(parameter("text", "")), edit(parameter("text", "\n  <parameter>a</parameter>\n")),
                xml_call("edit_all", line), "The `<tool_call>` tag", "<function=now>\n</function>"},
               {xml_call("edit", line), edit(path), edit(parameter("line", "x")), edit(parameter("mode", "slow")),
                edit(parameter("other", "1")), xml_call("other"), "<function=edit>\n</function>", "<tool_call>\n"});
}

TEST(Grammar, GemmasCallsHaveBareNamesAndRawStrings) {
  const auto edit = [&](const std::string& more) { return gemma_call("edit", more + "path:`a`"); };
  expect_rules(
      with_tools(Gemma),
      {edit("line:3,"), edit("tags:[`\"`,`\n`],"), edit("mode:`fast`,note:null,"), gemma_call("edit_all", "a:{b:[1]}")},
      {gemma_call("edit", "line:3"), edit("line:`3`,"), edit("text:\"a\","), edit("text:`a`b`,"), edit("mode:`slow`,"),
       edit("other:1,"), gemma_call("other")});
}

TEST(Grammar, HoldsEachToolChoice) {
  for (const CallFormat format : kFormats) {
    const std::string call = call_without_arguments(format, "now");
    const std::string two = (call + "\n").append(call), thought = "Hm.\n</think>\n\n";
    ReplyRules rules = with_tools(format, ThoughtStart::Open);
    expect_rules(rules, {thought + "Hi", thought + call, thought + two, "Hm. " + call}, {});
    rules.tool_choice = ToolChoice::None;
    expect_rules(rules, {thought + "Hi"}, {thought + call});
    rules.tool_choice = ToolChoice::Required;
    expect_rules(rules, {thought + call, thought + two},
                 {"Hm.", thought, (thought + "Hi").append(call), thought + call + "Hi"});
    EXPECT_EQ(allows(rules, "Hm. " + call), format != Llama);
    rules.parallel_calls = false;
    expect_rules(rules, {thought + call}, {thought + two});
    rules = {.call_format = format, .thought = ThoughtStart::Optional, .tools = kTools, .schema = R"({"const": 1})"};
    expect_rules(rules, {"1", call, "<think>" + thought + "1"}, {"Hi", "<think>1"});
    rules.thought = ThoughtStart::Unasked;
    expect_rules(rules, {"1"}, {"<think>" + thought + "1"});
  }
}

TEST(Grammar, MasksAgreeWithMatchingEachToken) {
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (const char* text :
       {"{}", R"({"type": "string", "minLength": 2, "maxLength": 3})", R"({"type": "string", "maxLength": 26})",
        R"({"type": "string", "pattern": "^[^c]*$", "maxLength": 7})", R"({"type": "string", "pattern": "^[^é]*$"})",
        R"({"type": "string", "pattern": "^[a-z]{1,3}[^b]?$"})", R"({"type": "string", "pattern": "^[a-z]{1,3}$"})",
        R"({"type": "string", "pattern": "abc", "maxLength": 6})", R"({"enum": ["ab", "abcd", "日本", 12, 0.5]})",
        R"({"type": "object", "properties": {"ab": {"type": "null"}}, "additionalProperties": {"minimum": 12}})"}) {
    const grammar::Schema schema = grammar::Schema::exact(text);
    int ended = 0;
    for (int trial = 0; trial < 30; ++trial) {
      const auto reply = random_reply({.schema = text}, random);
      if (!reply) continue;
      const auto value = grammar::read_json(*reply);
      EXPECT_TRUE(value && schema.admits(schema.root(), *value)) << text << " " << *reply;
      ++ended;
    }
    EXPECT_GE(ended, 15) << text;
  }
}

TEST(Grammar, TheParserReadsWhatItAllowsAsValidCalls) {
  std::mt19937 random(4);  // NOLINT(bugprone-random-generator-seed)
  const grammar::Schema schema = grammar::Schema::exact(kTools[0].parameters);
  int calls = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const ReplyRules rules{.call_format = kFormats[trial % 5],
                           .thought = static_cast<ThoughtStart>(trial / 5 % 3),
                           .tools = {kTools[0]},
                           .tool_choice = ToolChoice::Required,
                           .parallel_calls = trial / 15 % 2 == 0};
    const auto reply = random_reply(rules, random);
    if (!reply) continue;
    const ReplyEvents events = parse(rules, {*reply});
    ASSERT_TRUE(!events.empty() && events.back().kind == ReplyEvent::Kind::CallEnd) << *reply;
    for (const ReplyEvent& event : events) {
      EXPECT_NE(event.kind, ReplyEvent::Kind::Text) << *reply;
      if (event.kind != ReplyEvent::Kind::CallArguments) continue;
      const auto value = grammar::read_json(event.text);
      EXPECT_TRUE(value && schema.admits(schema.root(), *value)) << *reply << "\n" << event.text;
      ++calls;
    }
  }
  EXPECT_GE(calls, 60);
}

}  // namespace
}  // namespace ridge::test
