#include "runtime/prompt/spellings.h"

#include <algorithm>
#include <string>
#include <utility>

#include "runtime/prompt/same_reply.h"

namespace ridge {
namespace {

using Tokens = std::span<const uint32_t>;

Digest digest_of(Tokens tokens) { return Digest().then(std::as_bytes(tokens)); }

// A unit for each byte, but for a control token one that no byte has: text that only looks like one then differs.
std::u32string units_of(Tokens tokens, const Tokenizer& tokenizer) {
  std::u32string units;
  for (const uint32_t token : tokens) {
    if (tokenizer.is_control(token)) {
      units += static_cast<char32_t>(256 + token);
    } else {
      for (const char byte : tokenizer.bytes(token)) units += static_cast<uint8_t>(byte);
    }
  }
  return units;
}

// Earlier replies may have called any tool, whatever this one is held to.
ReplyRules rules_for_history(const Request& request, ReplyRules rules) {
  for (const Function& tool : request.tools) {
    if (std::ranges::count(rules.tools, tool.name, &Tool::name) == 0) {
      rules.tools.push_back({tool.name, tool.parameters.dump()});
    }
  }
  rules.tool_choice = ToolChoice::Auto;
  rules.parallel_calls = true;
  rules.schema.reset();
  rules.stop.clear();
  return rules;
}

// Of the reply that these tokens start with. A template shows the end of an answer as that of any other message.
size_t reply_length(Tokens tokens, const Tokenizer& tokenizer) {
  for (size_t end = 0; end < tokens.size(); ++end) {
    if (tokenizer.is_stop(tokens[end])) return end;
    if (!tokenizer.is_control(tokens[end]) || !closes_message(tokenizer.bytes(tokens[end]))) continue;
    std::string next;
    for (size_t i = end + 1; i < tokens.size() && next.size() < kAssistantStart.size(); ++i)
      next += tokenizer.bytes(tokens[i]);
    if (!next.starts_with(kAssistantStart)) return end;
  }
  return tokens.size();
}

bool overlaps_image(const Prompt& prompt, size_t start, size_t count) {
  return std::ranges::any_of(prompt.images, [&](const PromptImage& image) {
    return image.runs.front().first < start + count && start < image.runs.back().end();
  });
}

// A prompt as it is rebuilt. Its places lie after control tokens, since no token can merge across one.
class Rebuilt {
 public:
  Rebuilt(const Tokenizer& tokenizer, std::string_view salt) : tokenizer_(tokenizer), place_(Digest().then(salt)) {}

  void append(uint32_t token) {
    tokens.push_back(token);
    if (!tokenizer_.is_control(token)) return;
    place_ = place_.then(std::as_bytes(since_place()));
    place_length_ = tokens.size();
  }
  Digest place() const { return place_; }
  Tokens since_place() const { return Tokens(tokens).subspan(place_length_); }

  std::vector<uint32_t> tokens;

 private:
  const Tokenizer& tokenizer_;
  Digest place_;
  size_t place_length_ = 0;
};

}  // namespace

Spellings::Opening Spellings::respell(const Request& request, Prepared& prepared) {
  if (request.raw_tokens || prepared.prompt.worth == Worth::Completion) return std::nullopt;
  Prompt& prompt = prepared.prompt;
  ReplyRules rules = rules_for_history(request, prepared.rules);
  const auto replacement_at = [&](Digest place, Tokens rest) -> std::optional<Replacement> {
    const std::vector<SpellingStore::Found> known = store_.find(place);
    if (known.empty()) return std::nullopt;
    const Tokens shown = rest.first(reply_length(rest, tokenizer_));
    // A raw prompt, and a reply that is to be continued, must keep every byte.
    return request.raw_text || shown.size() == rest.size() ? start_of_text(known, shown)
                                                           : whole_reply(known, shown, rules);
  };

  Rebuilt rebuilt(tokenizer_, request.cache_salt);
  std::vector<uint32_t> moved_to;  // for each position in the given prompt
  while (moved_to.size() < prompt.tokens.size()) {
    const Tokens rest = Tokens(prompt.tokens).subspan(moved_to.size());
    std::optional<Replacement> own =
        rebuilt.since_place().empty() ? replacement_at(rebuilt.place(), rest) : std::nullopt;
    if (own && overlaps_image(prompt, moved_to.size(), own->replaced)) own.reset();
    moved_to.insert(moved_to.end(), own ? own->replaced : 1, rebuilt.tokens.size());
    for (const uint32_t token : own ? Tokens(own->tokens) : rest.first(1)) rebuilt.append(token);
  }
  moved_to.push_back(rebuilt.tokens.size());

  const Tokens lead = rebuilt.since_place();
  Spelling opening{
      rebuilt.place(), {lead.begin(), lead.end()}, static_cast<uint32_t>(lead.size()), prepared.rules.thought};
  if (rebuilt.tokens == prompt.tokens) return opening;
  prompt.tokens = std::move(rebuilt.tokens);
  prompt.stable_length = moved_to.at(prompt.stable_length);
  for (PromptImage& image : prompt.images) {
    for (ImageRun& run : image.runs) run.first = moved_to.at(run.first);
  }
  for (uint32_t& boundary : prompt.boundaries) boundary = moved_to.at(boundary);
  prompt.boundaries.erase(std::ranges::unique(prompt.boundaries).begin(), prompt.boundaries.end());
  return opening;
}

// The oldest that fits, so that a conversation keeps its spelling when another gets the same reply.
std::optional<Spellings::Replacement> Spellings::whole_reply(std::span<const SpellingStore::Found> known, Tokens shown,
                                                             ReplyRules& rules) {
  if (shown.empty()) return std::nullopt;
  const Digest digest = digest_of(shown);
  const std::u32string units = units_of(shown, tokenizer_);
  for (const auto& [spelling, shown_before] : known) {
    rules.thought = spelling->thought;
    if (shown_before == digest || units_of(spelling->tokens, tokenizer_) == units ||
        is_same_reply(*spelling, shown, rules, tokenizer_)) {
      store_.note_use(*spelling, digest);
      return Replacement{shown.size(), spelling->tokens};
    }
  }
  return std::nullopt;
}

// The longest that the text starts with.
std::optional<Spellings::Replacement> Spellings::start_of_text(std::span<const SpellingStore::Found> known,
                                                               Tokens shown) {
  const std::u32string units = units_of(shown, tokenizer_);
  const SpellingStore::Found* longest = nullptr;
  size_t length = 0;
  for (const SpellingStore::Found& found : known) {
    const std::u32string own = units_of(found.spelling->tokens, tokenizer_);
    if (own.size() <= length || !units.starts_with(own)) continue;
    longest = &found;
    length = own.size();
  }
  if (longest == nullptr) return std::nullopt;

  Replacement replacement{.tokens = longest->spelling->tokens};
  size_t covered = 0;
  while (covered < length) covered += units_of(shown.subspan(replacement.replaced++, 1), tokenizer_).size();
  // The last token may reach beyond the reply.
  const std::string_view last = tokenizer_.bytes(shown[replacement.replaced - 1]);
  const MarkedText beyond = MarkedText::from_user(std::string(last.substr(last.size() - (covered - length))));
  std::ranges::copy(tokenizer_.encode_continuation(beyond), std::back_inserter(replacement.tokens));
  if (units_of(replacement.tokens, tokenizer_) != units.substr(0, covered)) return std::nullopt;
  store_.note_use(*longest->spelling, longest->shown);
  return replacement;
}

void Spellings::remember(Opening opening, Tokens reply) {
  if (!opening || reply.empty()) return;
  opening->tokens.insert(opening->tokens.end(), reply.begin(), reply.end());
  store_.add(std::move(*opening));
}

}  // namespace ridge
