#include "runtime/prompt/same_reply.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/utf8.h"
#include "runtime/prompt/history.h"
#include "text/reply/call_syntax.h"
#include "text/reply/control_tags.h"
#include "text/reply/reply_parser.h"

namespace ridge {
namespace {

using Tokens = std::span<const uint32_t>;

// Every tag of a message starts with "<|". Where ordinary tokens only quote one, its bar is doubled, so that it passes
// for the real tag neither in the parser nor in a comparison.
std::string text_of(Tokens tokens, const ReplyRules& rules, const Tokenizer& tokenizer) {
  const bool tells_quotations = has_control_tags(rules, tokenizer);
  std::string text;
  for (const uint32_t token : tokens) {
    const bool may_quote = tells_quotations && !tokenizer.is_control(token);
    for (const char byte : tokenizer.bytes(token)) {
      if (may_quote && byte == '|' && text.ends_with('<')) text += '|';
      text += byte;
    }
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(kWhiteSpace) + 1);
  return text.substr(std::min(text.find_first_not_of(kWhiteSpace), text.size()));
}

// Clients parse a call's arguments and write them anew, with keys in another order or 1.0 as 1.
bool is_same_value(const Json& one, const Json& other) {
  constexpr double kLargestExact = 0x1p53;
  if (one.is_list() && other.is_list()) return std::ranges::equal(one.items(), other.items(), is_same_value);
  if (one.is_object() && other.is_object()) {
    std::vector<Json::Member> ours = one.members(), theirs = other.members();
    for (auto* members : {&ours, &theirs}) std::ranges::sort(*members, {}, &Json::Member::name);
    return std::ranges::equal(ours, theirs, [](const Json::Member& left, const Json::Member& right) {
      return left.name == right.name && is_same_value(left.value, right.value);
    });
  }
  if (one.is_number() && other.is_number() && std::abs(one.number()) < kLargestExact) {
    return one.number() == other.number();
  }
  return one.dump() == other.dump();
}

bool is_same_call(const Call& one, const Call& other) {
  return one.name == other.name && is_same_value(one.arguments, other.arguments);
}

// The results that follow name such an id, so it must stay in the prompt.
bool shows_call_ids(std::string_view text, const ReplyRules& rules) {
  return rules.call_format == CallFormat::Mistral &&
         (text.find(kMistralCallId) != std::string_view::npos || text.find(R"(}, "id": ")") != std::string_view::npos);
}

// What a client gets of a reply.
struct Parsed {
  std::string thinking;
  std::vector<std::string> texts{""};  // before each call, and after the last
  std::vector<Call> calls;
};

// A message has one text, so those around the calls come back joined, by any white space.
bool is_same_text(const Parsed& written, const Parsed& shown) {
  std::string joined;
  for (const std::string& text : shown.texts) joined += text;
  std::string_view rest = trimmed(joined);
  for (const std::string& text : written.texts) {
    if (!rest.starts_with(trimmed(text))) return false;
    rest = trimmed(rest.substr(trimmed(text).size()));
  }
  return rest.empty();
}

// Some templates can show the text before a call only as the end of the thought.
void add_preamble_to_thought(Parsed& reply) {
  add_paragraph(reply.thinking, trimmed(reply.texts.front()));
  reply.texts.front().clear();
}

// `tokens` are those that `text` came from.
std::optional<Parsed> parse_reply(std::string_view text, Tokens tokens, const ReplyRules& rules,
                                  const Tokenizer& tokenizer) {
  ReplyParser parser(rules);
  ReplyEvents events = parser.push(tokenizer.normalised(unicode::as_utf8(text)));
  std::ranges::move(parser.finish(), std::back_inserter(events));
  Parsed reply;
  std::string arguments, everything;
  for (const ReplyEvent& event : events) {
    using Kind = ReplyEvent::Kind;
    everything += event.text;
    if (event.kind == Kind::Thinking) reply.thinking += event.text;
    if (event.kind == Kind::Text) reply.texts.back() += event.text;
    if (event.kind == Kind::CallStart) {
      reply.calls.push_back({.name = event.text});
      reply.texts.emplace_back();
    }
    if (event.kind == Kind::CallArguments) arguments += event.text;
    if (event.kind == Kind::CallEnd) reply.calls.back().arguments = Json::parse_object(std::exchange(arguments, {}));
  }
  const auto is_cut = [](const Call& call) { return call.arguments.is_null(); };
  // What a client sends is text, and must not turn back into a control token.
  const auto is_shown_control = [&](uint32_t token) {
    return tokenizer.is_control(token) && everything.find(tokenizer.bytes(token)) != std::string::npos;
  };
  if (std::ranges::any_of(reply.calls, is_cut) || std::ranges::any_of(tokens, is_shown_control)) return std::nullopt;
  if (rules.messages != nullptr && !reply.calls.empty()) add_preamble_to_thought(reply);
  return reply;
}

}  // namespace

bool is_same_reply(const Spelling& written, Tokens shown, const ReplyRules& rules, const Tokenizer& tokenizer) {
  const std::string lead = text_of(Tokens(written.tokens).first(written.lead), rules, tokenizer);
  const std::string ours = text_of(written.tokens, rules, tokenizer).substr(lead.size());
  std::string theirs = text_of(shown, rules, tokenizer);
  if (!theirs.starts_with(lead)) return false;
  theirs.erase(0, lead.size());
  // Even an empty thought stays out if the template drops it.
  const auto has_thought = [&](std::string_view text) {
    const ThoughtTags& tags = rules.thought_tags;
    return text.find(rules.messages != nullptr ? tags.opening : tags.closing) != std::string_view::npos;
  };
  if ((has_thought(ours) && !has_thought(theirs)) || shows_call_ids(theirs, rules)) return false;

  const std::optional<Parsed> one = parse_reply(ours, written.tokens, rules, tokenizer);
  const std::optional<Parsed> other = parse_reply(theirs, shown, rules, tokenizer);
  return one && other && trimmed(one->thinking) == trimmed(other->thinking) && is_same_text(*one, *other) &&
         std::ranges::equal(one->calls, other->calls, is_same_call);
}

}  // namespace ridge
