#include "runtime/recent_prompts.h"

#include <algorithm>
#include <span>
#include <utility>

#include "engine/marks.h"
#include "engine/sequence.h"

namespace ridge {
namespace {

using Tokens = std::span<const uint32_t>;

constexpr uint32_t kLeastMiss = 16;  // tokens
constexpr size_t kMostTurns = 256;
constexpr size_t kMostBytes = size_t{16} << 20;

size_t bytes_of(const PastTurn& turn) {
  return std::span(turn.tokens).size_bytes() + std::span(turn.outline.messages).size_bytes() +
         std::span(turn.outline.tools).size_bytes();
}

// A raw prompt has no parts, so it is known only by starting with the whole of an earlier one.
bool is_raw(const PastTurn& turn) { return turn.outline.messages.empty(); }

size_t kinship(const PastTurn& earlier, const PastTurn& later) {
  if (earlier.salt != later.salt || is_raw(earlier) != is_raw(later)) return 0;
  if (!is_raw(later)) return kinship(earlier.outline, later.outline);
  return common_prefix(earlier.tokens, later.tokens) >= earlier.prompt_tokens ? 1 : 0;
}

// Whether the message around `place` has this header.
bool has_header_at(Tokens tokens, size_t place, std::string_view header, const Tokenizer& tokenizer) {
  size_t start = std::min(place, tokens.size() - 1);
  while (start > 0 && tokenizer.bytes(tokens[start]) != kMessageStart) --start;
  const std::string expected = std::string(kAssistantStart).append(header);
  std::string text;
  for (size_t i = start; i < tokens.size() && text.size() < expected.size(); ++i) text += tokenizer.bytes(tokens[i]);
  return text.starts_with(expected);
}

// Whether the message that starts here holds the end of a thought at or after `place`.
bool has_thought_at(Tokens tokens, size_t place, const ReplyRules& rules, const Tokenizer& tokenizer) {
  const ThoughtTags& tags = rules.thought_tags;
  if (rules.messages != nullptr) return has_header_at(tokens, place, tags.opening, tokenizer);
  std::string text;
  for (size_t i = place - std::min(place, tags.ending.size()); i < tokens.size(); ++i) {
    if (i < place && tokenizer.is_stop(tokens[i])) text.clear();
    if (i >= place && tokenizer.is_stop(tokens[i])) break;
    if (i == place) text.erase(0, text.size() - std::min(text.size(), tags.closing.size() - 1));
    text += tokenizer.bytes(tokens[i]);
  }
  return text.find(tags.closing) != std::string::npos;
}

std::string name_change(const PastTurn& earlier, const PastTurn& later, size_t place, const ReplyRules& rules,
                        const Tokenizer& tokenizer) {
  const Outline &old = earlier.outline, &now = later.outline;
  if (std::optional<std::string> change = changed_content(old, now)) return std::move(*change);
  if (old.variables != now.variables) return "a variable of the template changed";
  if (has_thought_at(earlier.tokens, place, rules, tokenizer)) {
    return changed_thinking(old, now, has_thought_at(later.tokens, place, rules, tokenizer));
  }
  if (old.thinking_settings != now.thinking_settings) return "the setting for thinking changed";
  if (place >= earlier.prompt_tokens) return "the template writes the last reply differently than the model did";
  return "the template rendered the same history differently, for example with a new date";
}

}  // namespace

PastTurn::PastTurn(const Request& request, const Prompt& prompt)
    : salt(prompt.salt), outline(request), tokens(prompt.tokens), prompt_tokens(prompt.tokens.size()) {
  for (const PromptImage& image : prompt.images)
    tokens[image.runs.front().first] = static_cast<uint32_t>(image.digest.low) | 1U << 31;
}

std::optional<CacheMiss> Likeness::miss(const JobReport& report) const {
  const uint32_t cached = report.cached_tokens;
  if (known < cached + kLeastMiss) return std::nullopt;
  std::string loss;
  if (unchanged >= report.paged_tokens + kLeastMiss) {
    loss = "the conversation was evicted from the cache to make room";
  } else if (change.empty() || resume_point >= cached + kLeastMiss) {
    loss = "the cache had no snapshot of the recurrent state at that place";
  }
  if (change.empty() || loss.empty()) return CacheMiss{known - cached, change + loss};
  const bool loss_cost_more = unchanged - cached > known - unchanged;
  return CacheMiss{known - cached, loss_cost_more ? loss + ", and " + change : change + ", and " + loss};
}

Likeness RecentPrompts::compare(const PastTurn& turn, const Request& request, const Prepared& prepared,
                                const Prompter& prompter) const {
  const std::shared_ptr<const PastTurn> earlier = predecessor(turn);
  if (!earlier) return {};
  const Prompt& prompt = prepared.prompt;
  // The opening of the reply is read on every turn.
  const bool ends_in_heading =
      !prompt.boundaries.empty() && prompt.boundaries.back() + kLeastWorthAMark > prompt.tokens.size();
  const uint32_t history = ends_in_heading ? prompt.boundaries.back() : prompt.tokens.size() - 1;
  const uint32_t shared = std::min<size_t>(common_prefix(earlier->tokens, turn.tokens), history);
  if (is_raw(turn) || shared == earlier->tokens.size()) return {shared, shared};

  const size_t first_new = turn.outline.system_messages + known_messages(earlier->outline, turn.outline);
  const uint32_t known =
      first_new < request.messages.size() ? prompter.start_of_message(request, prepared, first_new) : history;
  if (known <= shared) return {known, known};
  const auto after = std::ranges::upper_bound(prompt.boundaries, shared);
  return {known, shared, after == prompt.boundaries.begin() ? 0 : *std::prev(after),
          name_change(*earlier, turn, shared, prepared.rules, prompter.tokenizer())};
}

// The one with the most messages in common, then with the most tokens, and then the latest.
std::shared_ptr<const PastTurn> RecentPrompts::predecessor(const PastTurn& turn) const {
  std::unique_lock lock(mutex_);
  const std::vector turns(turns_.begin(), turns_.end());
  lock.unlock();
  std::shared_ptr<const PastTurn> best;
  std::pair<size_t, size_t> best_score;
  for (const auto& earlier : turns) {
    const size_t messages = kinship(*earlier, turn);
    if (messages == 0 || messages < best_score.first) continue;
    const std::pair score(messages, common_prefix(earlier->tokens, turn.tokens));
    if (score <= best_score) continue;
    best = earlier;
    best_score = score;
  }
  return best;
}

void RecentPrompts::add(PastTurn turn) {
  const auto added = std::make_shared<const PastTurn>(std::move(turn));
  const std::lock_guard lock(mutex_);
  turns_.remove_if([&](const auto& earlier) {
    if (earlier->salt != added->salt || is_raw(*earlier) != is_raw(*added)) return false;
    return is_raw(*added) ? kinship(*earlier, *added) > 0 : continues(earlier->outline, added->outline);
  });
  turns_.push_front(added);
  size_t count = 0, bytes = 0;
  turns_.remove_if([&](const auto& kept) { return ++count > kMostTurns || (bytes += bytes_of(*kept)) > kMostBytes; });
}

}  // namespace ridge
