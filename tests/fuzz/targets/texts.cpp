#include "base/utf8.h"
#include "format/checkpoint.h"
#include "fuzz/byte_tokenizer.h"
#include "fuzz/targets.h"
#include "model/sentence_modules.h"
#include "text/chat_request.h"
#include "text/grammar/grammar.h"
#include "text/grammar/schema.h"
#include "text/jinja/template.h"
#include "text/reply_cases.h"
#include "text/wordpiece/word_pieces.h"

namespace ridge::fuzz {
namespace {

constexpr uint64_t kTemplateSteps = 30'000;
constexpr size_t kLongestReply = 192;
constexpr uint8_t kFirstAddressed = 128;  // of the choices of rules

ReplyRules rules_for(uint8_t choice) {
  if (choice >= kFirstAddressed)
    return test::with_messages(test::kAddressedFormats[choice % 2], static_cast<ThoughtStart>(choice / 2 % 5));
  return test::with_tools(test::kFormats[choice % 5], static_cast<ThoughtStart>(choice / 5 % 4));
}

void require_whole_calls(const ReplyEvents& events) {
  for (size_t i = 0; i < events.size(); ++i) {
    require(unicode::is_utf8(events[i].text), "a reply's parts are UTF-8");
    if (events[i].kind != ReplyEvent::Kind::CallEnd) continue;
    const auto arguments = grammar::read_json(events.at(i - 1).text);
    require(arguments && arguments->is_dict(), "a finished call's arguments are a JSON object");
  }
}

// Writes the wished bytes where they are allowed, and else the next token that is. Nothing unless the reply ends.
std::optional<std::string> write_reply(const ReplyRules& rules, std::string_view wishes) {
  static const Tokenizer tokens = byte_tokenizer();
  static const GrammarCompiler compiler(tokens);
  const std::unique_ptr<Grammar> grammar = compiler.compile(rules);
  std::string text;
  for (size_t i = 0; i < kLongestReply; ++i) {
    const std::span<const uint32_t> mask = grammar->mask();
    uint32_t token = i < wishes.size() ? static_cast<uint8_t>(wishes[i]) : tokens.size() - 1;
    const auto is_allowed = [&] { return (mask[token / 32] >> token % 32 & 1) != 0; };
    require(grammar->allows(token) == is_allowed(), "the mask and the grammar agree");
    while (!is_allowed()) token = (token + tokens.size() - 1) % tokens.size();
    require(grammar->accept(token), "what the mask allows is accepted");
    if (tokens.is_stop(token)) return text;
    text += tokens.bytes(token);
  }
  return std::nullopt;
}

}  // namespace

void tokenizer(std::string_view input) {
  const auto [definition, settings, text] = sections<3>(input);
  Checkpoint::Contents contents{.container = Container::Hfq};
  contents.sidecars["tokenizer.json"] = definition;
  if (!settings.empty()) contents.sidecars["tokenizer_config.json"] = settings;
  const Tokenizer read{Checkpoint(std::move(contents))};
  StreamDecoder decoder(read);
  for (const uint32_t token : read.encode(text)) {
    require(token < read.size(), "tokens are in the vocabulary");
    require(unicode::is_utf8(decoder.push(token)), "decoded text is UTF-8");
  }
  read.encode(MarkedText::from_user(std::string(text)));
}

void word_pieces(std::string_view input) {
  const auto [definition, modules, text] = sections<3>(input);
  Checkpoint::Contents contents{.container = Container::Hfq};
  contents.sidecars["tokenizer.json"] = definition;
  contents.sidecars["modules.json"] = modules;
  const Checkpoint checkpoint(std::move(contents));
  may_refuse([&] { SentenceModules(checkpoint).refuse_unknown(); });
  const WordPieces pieces(read_word_pieces(checkpoint));
  pieces.encode(MarkedText::trusted(std::string(text)));
  pieces.encode(MarkedText::from_user(std::string(text)));
}

void chat_template(std::string_view input) {
  const auto [source, conversation] = sections<2>(input);
  static const ChatRequest usual = ChatRequest::from_json(R"({
      "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": " Hé <b>\n"}],
      "n": 3, "x": 1.5, "s": "a b,C", "xs": [3, 1, 2], "d": {"a": 1, "b": [null, true]}})");
  const ChatRequest given = conversation.empty() ? usual : ChatRequest::from_json(conversation);
  jinja::Template(source).render(given.variables(), kTemplateSteps);
}

// The first byte chooses the rules.
void reply(std::string_view input) {
  if (input.empty()) return;
  ReplyRules rules = rules_for(input[0]);
  const auto [whole, stop] = sections<2>(input.substr(1));
  if (!stop.empty() && unicode::is_utf8(stop)) rules.stop.emplace_back(stop);
  const std::string_view text = whole.substr(0, unicode::valid_prefix_size(whole));
  std::vector<std::string_view> characters;
  for (size_t at = 0; at < text.size(); at += characters.back().size()) {
    characters.push_back(text.substr(at, unicode::decode(text, at).size));
  }
  const ReplyEvents events = test::parse(rules, {text});
  require_whole_calls(events);
  const auto parts = [](const ReplyEvent& event) { return std::tie(event.kind, event.text, event.call); };
  require(std::ranges::equal(events, test::parse(rules, characters), {}, parts, parts), "cuts change nothing");
}

// As a tool's parameters, and as the answer's format.
void schema(std::string_view input) {
  const auto [text, wishes] = sections<2>(input);
  const size_t form = wishes.size() % (std::size(test::kFormats) + std::size(test::kAddressedFormats));
  ReplyRules call = form < std::size(test::kFormats)
                        ? test::with_tools(test::kFormats[form])
                        : test::with_messages(test::kAddressedFormats[form % 2], ThoughtStart::Barred);
  call.tools = {{"f", std::string(text)}};
  call.tool_choice = ToolChoice::Required;
  try {
    if (const auto written = write_reply(call, wishes)) require_whole_calls(test::parse(call, {*written}));
  } catch (const InputError&) {
    require(false, "a tool's schema ends no reply");
  }
  if (const auto answer = write_reply({.schema = std::string(text), .strict_schema = true}, wishes)) {
    const auto value = grammar::read_json(*answer);
    const grammar::Schema exact = grammar::Schema::exact(text);
    require(value && exact.admits(exact.root(), *value), "an answer meets its schema");
  }
}

}  // namespace ridge::fuzz
