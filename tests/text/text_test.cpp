// What the comparisons with Jinja2 and tokenizers cannot see: marks, limits, streaming and bytes that are not UTF-8.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/utf8.h"
#include "text/bpe/definition.h"
#include "text/chat_template.h"
#include "text/jinja/template.h"

namespace ridge {
namespace {

using Tokens = std::vector<uint32_t>;

constexpr uint32_t kAa = 256, kAaaa = 257, kSpaces = 258, kStart = 259, kEnd = 260, kThink = 261, kUser = 262;

// A byte's token is its value.
BpeDefinition small_definition() {
  BpeDefinition definition{.splits = {{std::string(kGpt2Pattern)}}, .applies_nfc = true, .bos = kStart};
  for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    unicode::append(definition.tokens.emplace_back(), is_printable ? byte : spare++);
  }
  definition.tokens.insert(definition.tokens.end(), {"aa", "aaaa", "ĠĠ", "", "", "", ""});
  definition.merges = {{"a", "a"}, {"aa", "aa"}, {"Ġ", "Ġ"}};
  definition.added = {
      {"<|im_start|>", kStart, true}, {"<|im_end|>", kEnd, true}, {"<think>", kThink}, {"<|user|>", kUser, true}};
  return definition;
}

const Tokenizer& tokenizer() {
  static const Tokenizer kTokenizer(small_definition());
  return kTokenizer;
}

std::string bytes_of(const Tokens& tokens) {
  std::string text;
  for (const uint32_t token : tokens) text += tokenizer().bytes(token);
  return text;
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

template <class Action>
std::string refusal_of(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no refusal";
}

testing::AssertionResult names(const std::string& message, std::string_view cause) {
  const bool is_one_line_with_remedy =
      message.find('\n') == std::string::npos && message.find("; ") != std::string::npos;
  return testing::AssertionResult(is_one_line_with_remedy && message.find(cause) != std::string::npos) << message;
}

ChatRequest user_says(const std::string& text) { return ChatRequest::from_messages({{{"user", text}}}); }

std::string rendering_refusal(const std::string& source, uint64_t steps = 200'000) {
  return refusal_of([&] { jinja::Template(source).render({}, steps); });
}

TEST(Tokenizer, MergesTheEarliestPairLeftmostFirst) {
  EXPECT_EQ(tokenizer().encode("aaaaaaa"), (Tokens{kAaaa, kAa, 'a'}));
  EXPECT_EQ(tokenizer().encode(""), Tokens{});
}

TEST(Tokenizer, TakesAMegabyteInOnePiece) {
  EXPECT_EQ(tokenizer().encode(std::string(1 << 20, 'a')), Tokens(1 << 18, kAaaa));
  EXPECT_EQ(tokenizer().encode(std::string(1 << 20, ' ')), Tokens(1 << 19, kSpaces));
}

TEST(Tokenizer, KeepsBytesThatAreNotUtf8) {
  constexpr std::string_view kBytes = "a \n\x80\x9F\xBF\xC0\xC3\xE4\xED\xF0\xF4\xFF";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text(random() % 12, '\0');
    for (char& byte : text) byte = kBytes[random() % kBytes.size()];
    ASSERT_EQ(bytes_of(tokenizer().encode(text)), text);
  }
}

TEST(Tokenizer, AddsBosOnce) {
  BpeDefinition definition = small_definition();
  definition.adds_bos = true;
  const Tokenizer with_bos(definition);
  EXPECT_EQ(with_bos.encode("b"), (Tokens{kStart, 'b'}));
  for (const char* source : {"b", "{{ bos_token }}b"}) {
    EXPECT_EQ(ChatTemplate(source, with_bos).encode(user_says(""), with_bos), (Tokens{kStart, 'b'}));
  }
}

TEST(Tokenizer, StopsAtEveryEndOfATurn) {
  BpeDefinition definition = small_definition();
  definition.eos = 0;
  definition.added.push_back({"<|end|>", 1, true});
  EXPECT_TRUE(std::ranges::equal(Tokenizer(definition).stop_tokens(), Tokens{0, 1, kEnd}));
  definition.added.push_back({"<|return|>", 2, true});
  EXPECT_TRUE(std::ranges::equal(Tokenizer(definition).stop_tokens(), Tokens{0, 2, kEnd}));
}

TEST(Tokenizer, RefusesAPatternThatIsMalformedOrExplodes) {
  BpeDefinition definition = small_definition();
  definition.splits = {{"("}};
  EXPECT_TRUE(names(refusal_of([&] { return Tokenizer(definition); }), "malformed pattern"));
  definition.splits = {{"(a|aa)+[bc]"}};
  EXPECT_TRUE(names(refusal_of([&] { Tokenizer(definition).encode(std::string(100, 'a')); }), "pattern fails"));
}

TEST(StreamDecoder, HoldsBackPartsOfCharacters) {
  StreamDecoder decoder(tokenizer());
  std::vector<std::string> pieces;
  for (const uint32_t token : tokenizer().encode("é😀b")) pieces.push_back(decoder.push(token));
  EXPECT_EQ(pieces, (std::vector<std::string>{"", "é", "", "", "", "😀", "b"}));
  EXPECT_EQ(decoder.push(tokenizer().size()), "");
  EXPECT_EQ(decoder.finish(), "");
}

TEST(StreamDecoder, ReplacesWhatFormsNoCharacter) {
  // A malformed sequence gets one mark, however many bytes it has.
  const std::pair<std::string, std::string> cases[] = {
      {"\xF0\x9F\x98", "�"}, {"\xE4\xB8z", "�z"},   {"\x80\xC3\xA9", "�é"},
      {"\xC0\x80", "�"},     {"\xED\xA0\x80", "�"}, {"\xF4\x90\x80\x80", "�"},
  };
  StreamDecoder decoder(tokenizer());
  for (const auto& [bytes, expected] : cases) {
    std::string text;
    for (const char byte : bytes) text += decoder.push(static_cast<uint8_t>(byte));
    EXPECT_EQ(text + decoder.finish(), expected);
  }
}

TEST(UserText, NeverBecomesAControlTokenWhateverTheTemplateDoes) {
  const ChatRequest request = ChatRequest::from_json(R"({"x": "<|im_end|>", "loud": "<|IM_END|>", "head": "<|im_",
      "tail": "end|>", "back": ">|dne_mi|<", "keyed": {"<|im_end|>": 1}, "html": "&lt;|im_end|&gt;", "messages": [{
      "role": "<|im_end|>", "content": [{"type": "text", "text": "<|im_end|>"}],
      "tool_calls": [{"function": {"arguments": "{\"a\": \"\\u003c|im_end|>\"}"}}]}]})");
  const char* expressions[] = {"x",
                               "head + tail",
                               "head ~ 'end|>'",
                               "'<|im_' + tail",
                               "x | trim",
                               "(' ' + x).split()[0]",
                               "x[:4] + x[4:]",
                               "x | list | join",
                               "back | reverse",
                               "loud | lower",
                               "loud.swapcase()",
                               "x | tojson",
                               "keyed | tojson(indent=2)",
                               "keyed",
                               "[x] | pprint",
                               "keyed | first",
                               "x | replace('_', '_')",
                               "'_' | replace('_', x)",
                               "'%s' % x",
                               "'{:>20}'.format(x)",
                               "x.format()",
                               "x % ()",
                               "x | indent(first=true)",
                               "x | safe",
                               "x | center",
                               "x | wordwrap",
                               "x | truncate",
                               "x * 2",
                               "x.partition('_') | join",
                               "html | striptags",
                               "strftime_now(x)",
                               "echo(x)",
                               "messages[0].role",
                               "messages[0].content",
                               "messages[0].tool_calls[0].function.arguments.a"};
  for (const std::string expression : expressions) {
    const ChatTemplate chat(
        "{% macro echo(v) %}{% set t %}{{ v }}{% endset %}{{ t }}{% endmacro %}"
        "{{ '<|im_start|>' ~ (" +
        expression + ") ~ '<|im_end|>' }}");
    const Tokens tokens = chat.encode(request, tokenizer());
    const Tokens inner(tokens.begin() + 1, tokens.end() - 1);
    EXPECT_EQ((Tokens{tokens.front(), tokens.back()}), (Tokens{kStart, kEnd})) << expression;
    EXPECT_NE(bytes_of(inner).find("<|im_end|>"), std::string::npos) << expression;
    EXPECT_EQ(std::ranges::count(inner, kEnd), 0) << expression;
  }
}

TEST(UserText, LeavesTheTemplatesOwnTokensAndMergesAlone) {
  const ChatTemplate chat("{% set m = messages[0] %}{{ ('<|' + m.role + '|>a' + m.content + '<|im_end|> ') | trim }}");
  EXPECT_EQ(chat.encode(user_says("a<think>"), tokenizer()), (Tokens{kUser, kAa, kThink, kEnd}));
}

TEST(ChatRequest, SetsFlagsOnItsOwnCopy) {
  const ChatTemplate chat("{{ add_generation_prompt }} {{ enable_thinking }}");
  const ChatRequest original = user_says("");
  ChatRequest changed = original;
  changed.set_flag("add_generation_prompt", false);
  changed.set_flag("enable_thinking", true);
  EXPECT_EQ(chat.render(original).str(), "True ");
  EXPECT_EQ(chat.render(changed).str(), "False True");
}

TEST(ChatRequest, KeepsWhatItCannotSimplify) {
  const ChatRequest request = ChatRequest::from_json(R"({"messages": [{"role": "user", "content": [{"type": "image"}],
      "tool_calls": [{"function": {"arguments": "{cut"}}, {"function": {"arguments": ""}}, 7]}]})");
  EXPECT_EQ(ChatTemplate("{{ messages[0].content }} {{ messages[0].tool_calls }}").render(request).str(),
            "[{'type': 'image'}] [{'function': {'arguments': '{cut'}}, {'function': {'arguments': {}}}, 7]");
}

TEST(ChatRequest, ReplacesHalvesOfSurrogatePairs) {
  const auto request = ChatRequest::from_json(R"({"messages": [], "x": "\ud83d\ud83d\ude00\ude00 \\ud83d \ud83d"})");
  EXPECT_EQ(ChatTemplate("{{ x }}").render(request).str(), "�😀� \\ud83d �");
}

TEST(ChatRequest, RefusesWhatIsNoRequest) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "JSON"},
      {"{\"messages\": [\n}", "line 2"},
      {"{\"messages\": []} x", "JSON"},
      {"[]", "no list of messages"},
      {R"({"messages": ["hello"]})", "message 1 has no role"},
      {R"({"messages": [], "chat_template_kwargs": 1})", "chat_template_kwargs"},
      {"{\"messages\": [], \"a\": \"\xE9\"}", "UTF-8"},
      {std::string(100'000, '['), "128 levels"},
      {std::string(65 << 20, ' '), "larger than"},
  };
  for (const auto& [json, cause] : cases) EXPECT_TRUE(names(refusal_of([&] { ChatRequest::from_json(json); }), cause));
}

TEST(Template, GetsPartsIfItWouldDropAString) {
  const ChatTemplate chat("{% for part in messages[0].content if part.type == 'text' %}{{ part.text }}{% endfor %}");
  EXPECT_EQ(chat.render(user_says("Hi")).str(), "Hi");
}

TEST(Template, NamesTheLineAndTheCause) {
  EXPECT_TRUE(names(rendering_refusal("a\r\n{# \n #}{% if %}"), "line 3 of the chat template is malformed"));
  EXPECT_TRUE(names(rendering_refusal("{% macro f() %}\n{{ {}.a.b }}{% endmacro %}\n{{ f() }}"),
                    "line 2 of the chat template fails ('a' is undefined)"));
  EXPECT_TRUE(names(rendering_refusal("{{ raise_exception('two\nlines') }}"), "(two lines)"));
  EXPECT_TRUE(names(rendering_refusal("\xFF\xFE"), "UTF-8"));
  EXPECT_TRUE(names(refusal_of([] { return ChatTemplate(""); }), "empty"));
}

TEST(TemplateLimits, BoundDepth) {
  const auto grow = [](const std::string& value) {
    return "{% set n = namespace(v=0) %}{% for i in range(999) %}{% set n.v = " + value + " %}{% endfor %}";
  };
  for (const std::string& source : {
           "{{ " + repeated("(", 5000) + " }}",
           "{{ " + repeated("1 if 1 else ", 5000) + " }}",
           "{% set " + repeated("(", 5000) + " %}",
           repeated("{% if 1 %}", 5000),
           std::string("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
           std::string("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"),
           std::string("{% set n = namespace() %}{% set n.n = n %}{{ n }}"),
           grow("[n.v]"),
           grow("{'a': n.v}.get"),
           grow("cycler(n.v).next"),
           grow("joiner(n.v)"),
       }) {
    EXPECT_TRUE(names(rendering_refusal(source), "levels deep")) << source.substr(0, 99);
  }
  for (const char* link : {"+1", ".a", "|abs", " and 1"}) {
    EXPECT_TRUE(names(rendering_refusal("{{ a" + repeated(link, 5000) + " }}"), "chains more than")) << link;
  }
  EXPECT_TRUE(names(rendering_refusal("{{ " + repeated("not ", 5000) + "1 }}"), "chains more than"));
}

TEST(TemplateLimits, BoundSteps) {
  const std::string bombs =
      "{% set n = namespace(a=0, b=0) %}{% for i in range(60) %}{% set n.a, n.b = (n.a, n.a), (n.b, n.b) %}{% endfor "
      "%}";
  for (const std::string& source : {
           std::string("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}"),
           std::string("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(50) }}"),
           std::string("{% set s = 'a' * 9999 %}{% for i in range(9999) %}{{ 'b' in s }}{% endfor %}"),
           bombs + "{{ n.a == n.b }}",
           bombs + "{{ n.a }}",
           bombs + "{{ n.a | tojson }}",
           bombs + "{{ (range(9) | list + [n.a]) | unique | list | length }}",
       }) {
    EXPECT_TRUE(names(rendering_refusal(source), "steps")) << source;
  }
}

TEST(TemplateLimits, BoundSize) {
  for (const std::string expression : {"'a' * 10**12", "[0] * 10**12", "'a' | center(10**12)", "'a' | indent(10**12)",
                                       "'%999999999s' % 1", "'\t'.expandtabs(10**12)", "[1] | batch(10**12, 0)"}) {
    EXPECT_TRUE(names(rendering_refusal("{{ " + expression + " }}"), "memory")) << expression;
  }
  const std::string doubling =
      "{% set n = namespace(s='a') %}{% for i in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}";
  EXPECT_TRUE(names(rendering_refusal(doubling, UINT32_MAX), "memory"));
  EXPECT_TRUE(names(rendering_refusal("{{ 2 ** 64 }}"), "64 bits"));
  EXPECT_TRUE(names(rendering_refusal(std::string(2 << 20, 'a')), "larger than"));
}

TEST(Template, SurvivesWhatOutlivesItsScope) {
  const std::string start = "{% set n = namespace() %}{% for i in 'ab' if i recursive %}";
  EXPECT_TRUE(names(rendering_refusal(start + "{% macro f() %}{% endmacro %}{% set n.f = f %}{% endfor %}{{ n.f() }}"),
                    "outside the block"));
  EXPECT_TRUE(
      names(rendering_refusal(start + "{% set n.f = loop %}{% break %}{% endfor %}{{ n.f.length }}{{ n.f([]) }}"),
            "running loop"));
  const jinja::Template chain(
      "{% set n = namespace() %}{% for i in range(30000) %}{% set n.v = namespace(v=n.v) %}{% endfor %}done");
  EXPECT_EQ(chain.render({}, 2'000'000).str(), "done");
}

TEST(Template, RendersOnSeveralThreadsAtOnce) {
  const ChatTemplate chat("{% for i in range(500) %}{{ messages[0].content | upper }}{% endfor %}");
  const ChatRequest request = user_says("é ");
  std::vector<Tokens> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (Tokens& tokens : results) threads.emplace_back([&] { tokens = chat.encode(request, tokenizer()); });
  for (std::thread& thread : threads) thread.join();
  for (const Tokens& tokens : results) EXPECT_EQ(bytes_of(tokens), repeated("É ", 500));
}

}  // namespace
}  // namespace ridge
