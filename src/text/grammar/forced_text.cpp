#include "text/grammar/forced_text.h"

#include <algorithm>
#include <optional>

#include "text/reply/call_syntax.h"

namespace ridge::grammar {
namespace {

constexpr size_t kLongestText = 128;
constexpr size_t kLongestTag = 32;
constexpr size_t kTellingBytes = 3;  // fewer of a tag's could start anything

// Inside prose or a bare string these tags are free text, but a model that has started one finishes it.
std::vector<std::string> usual_tags(const ReplyRules& rules) {
  std::vector<std::string> tags;
  if (rules.messages != nullptr) tags.emplace_back(rules.messages->separator());
  if (rules.tools.empty()) return tags;
  if (rules.call_format == CallFormat::Hermes) tags.push_back(std::string(kCallOpening) + "\n{");
  if (const XmlTags* xml = xml_tags_of(rules.call_format)) {
    tags.push_back(std::string(xml->opening) + "\n<");
    tags.push_back(std::string(xml->padding).append(xml->parameter_closing) + '\n');
  }
  return tags;
}

std::optional<char> next_in_tag(std::string_view text, const std::vector<std::string>& tags) {
  for (const std::string_view tag : tags) {
    for (size_t length = tag.size() - 1; length >= kTellingBytes; --length) {
      if (text.ends_with(tag.substr(0, length))) return tag[length];
    }
  }
  return std::nullopt;
}

// White space is no real choice: chat templates put a space after JSON's commas and colons and none elsewhere, and a
// newline between tags.
std::optional<char> next_among(std::string bytes, char last) {
  if (bytes.size() == 1) return bytes[0];
  const auto has = [&](char byte) { return bytes.find(byte) != std::string::npos; };
  if (has(' ') && has('\n') && (last == ',' || last == ':')) return ' ';
  const bool breaks_line = has('\n') && !has(' ') && last != '\n';
  std::erase_if(bytes, [](char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; });
  if (bytes.size() != 1) return std::nullopt;
  return breaks_line && last != '\0' ? '\n' : bytes[0];
}

std::vector<uint32_t> longest_tokens(const TokenIndex& index, std::string_view text) {
  std::vector<uint32_t> tokens;
  while (!text.empty()) {
    const uint32_t token = index.start_of(text).token;
    if (token == TokenIndex::kNone) return {};
    tokens.push_back(token);
    text.remove_prefix(index.tokenizer().bytes(token).size());
  }
  return tokens;
}

}  // namespace

std::string forced_text(Automaton& automaton, const ReplyRules& rules, Term rest, std::string_view accepted,
                        std::string_view next) {
  const std::vector<std::string> tags = usual_tags(rules);
  std::string text(accepted.substr(accepted.size() - std::min(accepted.size(), kLongestTag)));
  text += next;
  const size_t start = text.size();
  try {
    rest = automaton.after(rest, next);
    while (rest != kNothing && text.size() < start + kLongestText) {
      std::optional<char> byte = next_in_tag(text, tags);
      if (!byte || automaton.after(rest, {&*byte, 1}) == kNothing)
        byte = next_among(automaton.required_bytes(rest, kWhiteSpace.size() + 2), text.empty() ? '\0' : text.back());
      if (!byte) break;
      text += *byte;
      rest = automaton.after(rest, {&*byte, 1});
    }
    return text.substr(start);
  } catch (const InputError&) {
    return text.substr(start);  // the mask meets the same obstacle, and deals with it
  }
}

// A model writes its tokenizer's spelling, but for tokens that no merge leads to.
std::vector<uint32_t> likely_spelling(const TokenIndex& index, std::string_view text) {
  if (text.empty()) return {};
  const Tokenizer& tokenizer = index.tokenizer();
  std::vector<uint32_t> tokens = tokenizer.encode_continuation(MarkedText::trusted(std::string(text)));
  if (const std::vector<uint32_t> longest = longest_tokens(index, text);
      !longest.empty() && longest.size() < tokens.size()) {
    tokens = longest;
  }
  std::vector<uint32_t> kept;
  for (const uint32_t token : tokens) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (!index.is_text(token) || !text.starts_with(bytes)) break;
    kept.push_back(token);
    if (index.start_of(text).may_go_on) break;
    text.remove_prefix(bytes.size());
  }
  return kept;
}

}  // namespace ridge::grammar
