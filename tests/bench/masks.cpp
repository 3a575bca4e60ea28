// bench_masks MODEL TEXT: the CPU time that a grammar takes for each token of a reply that quotes the text file.

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "base/error.h"
#include "base/text_file.h"
#include "format/checkpoint.h"
#include "measure/samples.h"
#include "text/grammar/characters.h"
#include "text/grammar/mask_maker.h"

namespace ridge {
namespace {

constexpr uint32_t kRepetitions = 9;

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

struct Case {
  const char* name;
  ReplyRules rules;
  std::string reply;
};

// Short records, so that the place in the schema changes every few tokens.
std::string records(std::string_view text) {
  std::string json;
  for (size_t start = 0, id = 0; start < text.size(); ++id) {
    const size_t end = std::min(text.find('\n', start), text.size());
    json += format_text(R"({}{{"id": {}, "kind": "line", "slug": "line-number-{}", "text": {}, "tags": ["a", "b"]}})",
                        id == 0 ? "" : ", ", id, id, grammar::json_string(text.substr(start, end - start)));
    start = end + 1;
  }
  return R"({"lines": [)" + json + "]}";
}

std::string records_schema(std::string_view id, std::string_view slug, std::string_view text) {
  return format_text(R"({{"type": "object", "properties": {{"lines": {{"type": "array", "items": {{"properties": {{
      "id": {{"type": "integer"{}}}, "kind": {{"enum": ["line", "gap"]}}, "slug": {{"type": "string"{}}},
      "text": {{"type": "string"{}}}, "tags": {{"type": "array", "items": {{"type": "string"}}}}}}}}}}}}}})",
                     id, slug, text);
}

std::vector<Case> cases(const std::string& text) {
  std::vector<Tool> tools;
  tools.reserve(50);
  for (int i = 0; i < 50; ++i) {
    tools.push_back({format_text("write{}", i), R"({"type": "object", "required": ["path", "text"],
        "properties": {"path": {"type": "string"}, "text": {"type": "string"}}})"});
  }
  const std::string quoted = grammar::json_string(text);
  const std::string limited =
      records_schema(R"(, "minimum": 0, "maximum": 100000)", R"(, "pattern": "^[a-z0-9-]+$", "maxLength": 40)",
                     R"(, "maxLength": 500)");
  const auto call_with = [](std::string_view schema) {
    return ReplyRules{.call_format = CallFormat::Xml,
                      .tools = {{"f", format_text(R"({{"properties": {{"v": {{"type": "string", {}}}}}}})", schema)}}};
  };
  const auto call_of = [](const std::string& value) {
    return "<tool_call>\n<function=f>\n<parameter=v>\n" + value + "\n</parameter>\n</function>\n</tool_call>";
  };
  std::string names = R"("")";
  for (int i = 0; i < 50'000; ++i) names += format_text(R"(, "item-{}")", i * 7919 % 1'000'003);
  return {
      {"JSON mode", {.schema = R"({"type": "object"})"}, records(text)},
      {"records", {.schema = records_schema("", "", "")}, records(text)},
      {"records with ranges, lengths and a pattern", {.schema = limited}, records(text)},
      {"one string with a maxLength", {.schema = R"({"type": "string", "maxLength": 1000000})"}, quoted},
      {"the same with a pattern that bars a letter",
       {.schema = R"({"type": "string", "maxLength": 1000000, "pattern": "^[^$]*$"})"},
       quoted},
      {"the same with a pattern that bars a word",
       {.schema = R"({"type": "string", "maxLength": 1000000, "pattern": "^(?![^$]*TODO).*"})"},
       quoted},
      {"a URL's pattern with a maxLength",
       call_with(R"("maxLength": 2083, "pattern": "https?://(www\\.)?[-a-zA-Z0-9@:%._+~#=]{1,256}\\.[a-z()]{1,6}")"),
       call_of("https://docs.example.org/manual/chapter-one.html?from=the-first-page")},
      {"a pattern with counts, and both lengths",
       call_with(R"("minLength": 20, "maxLength": 2048, "pattern": "^arn:[a-z-]*:[a-z0-9-]{1,63}:\\d{12}:.{1,1023}$")"),
       call_of("arn:cloud:storage:123456789012:bucket/some folder/a file with a long name.txt")},
      {"an enum of 50,000", call_with(R"("enum": [)" + names + "]"), call_of("item-7919")},
      {"50 tools, prose",
       {CallFormat::Xml, ThoughtStart::Never, tools},
       "Here is `a`:\n```\n" + text + "\n```\n" + text},
      {"50 tools, a thought and an XML call",
       {CallFormat::Xml, ThoughtStart::Open, tools},
       "I write it.\n</think>\n\n<tool_call>\n<function=write7>\n<parameter=path>\na.txt\n</parameter>\n"
       "<parameter=text>\n" +
           text + "\n</parameter>\n</function>\n</tool_call>"},
      {"50 tools, a Hermes call",
       {CallFormat::Hermes, ThoughtStart::Never, tools},
       "<tool_call>\n"
       R"({"name": "write7", "arguments": {"path": "a.txt", "text": )" +
           quoted + "}}\n</tool_call>"},
  };
}

// Each run starts with a new grammar, as a request does, and includes making it. The hold is the longest that a token
// kept the calling thread busy, which in a server is the scheduler's.
void measure(const Case& test, const Tokenizer& tokenizer, const GrammarCompiler& compiler) {
  const std::vector<uint32_t> tokens = tokenizer.encode(MarkedText::trusted(test.reply));
  double hold = 0;
  bool is_whole = true;
  const Summary total = summarise(WarmUp().take_samples(kRepetitions, [&] {
    const double start = cpu_seconds();
    MaskMaker masks(compiler.compile(test.rules));
    for (const uint32_t token : tokens) {
      const double before = thread_seconds();
      if (!(masks.mask()[token / 32] >> token % 32 & 1)) throw Error("{}: the reply breaks its grammar", test.name);
      masks.accept(token);
      hold = std::max(hold, thread_seconds() - before);
    }
    masks.mask();
    is_whole = masks.passed_over().empty();
    return cpu_seconds() - start;
  }));
  std::printf("%-44s %6zu tokens %7.1f us a token, spread %3.0f%%, longest hold %.1f ms%s\n", test.name, tokens.size(),
              total.median * 1e6 / tokens.size(), total.spread() * 100, hold * 1e3,
              is_whole ? "" : ", not all enforced");
}

}  // namespace
}  // namespace ridge

int main(int count, char** arguments) try {
  if (count != 3) throw ridge::InputError("usage: bench_masks MODEL TEXT");
  const ridge::Tokenizer tokenizer(ridge::Checkpoint::open(arguments[1]));
  const double start = ridge::cpu_seconds();
  const ridge::GrammarCompiler compiler(tokenizer);
  std::printf("%u tokens indexed in %.0f ms\n", tokenizer.size(), (ridge::cpu_seconds() - start) * 1e3);
  for (const auto& test : ridge::cases(ridge::read_text_file(arguments[2]))) ridge::measure(test, tokenizer, compiler);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
