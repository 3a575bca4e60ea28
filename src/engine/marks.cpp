#include "engine/marks.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge {
namespace {

// A mark ends a chunk early, so a long history that comes at once gets only so many.
constexpr size_t kLatestMarks = 8;
constexpr size_t kSpreadMarks = 8;
constexpr size_t kImageMarks = 2;

void mark_if_worth_it(std::set<uint32_t>& marks, uint32_t cached, uint32_t length) {
  const auto after = marks.upper_bound(length);
  const uint32_t previous = after == marks.begin() ? cached : *std::prev(after);
  if (length >= previous + kLeastWorthAMark) marks.insert(length);
}

std::set<uint32_t> marks_at_messages(const Prompt& prompt, uint32_t cached) {
  const std::span<const uint32_t> ahead(std::ranges::upper_bound(prompt.boundaries, cached), prompt.boundaries.end());
  const size_t earlier = ahead.size() - std::min(ahead.size(), kLatestMarks);
  std::set<uint32_t> marks(ahead.begin() + earlier, ahead.end());
  for (size_t i = 0; i < earlier; i += ceil_div(earlier, kSpreadMarks)) marks.insert(ahead[i]);
  if (const auto after = std::ranges::upper_bound(ahead, prompt.stable_length); after != ahead.begin()) {
    marks.insert(*std::prev(after));
  }
  return marks;
}

}  // namespace

std::set<uint32_t> choose_marks(const Prompt& prompt, uint32_t cached, uint32_t branch) {
  std::set<uint32_t> marks;
  if (prompt.worth == Worth::Completion) {
    for (const uint32_t boundary : prompt.boundaries) mark_if_worth_it(marks, cached, boundary);
  } else {
    marks = marks_at_messages(prompt, cached);
  }
  // Another question about the same image leaves the prompt here.
  for (const PromptImage& image : std::span(prompt.images).last(std::min(prompt.images.size(), kImageMarks))) {
    if (image.runs.back().end() > cached) marks.insert(image.runs.back().end());
  }
  // Also where it leaves a known prompt, and at the end of a last message that is more than a role's name.
  mark_if_worth_it(marks, cached, branch);
  if (prompt.worth == Worth::Conversation) mark_if_worth_it(marks, cached, prompt.tokens.size() - 1);
  marks.erase(marks.lower_bound(prompt.tokens.size()), marks.end());
  return marks;
}

uint32_t rows_to_next_stop(const std::set<uint32_t>& marks, uint32_t length, uint32_t tokens) {
  const auto mark = marks.upper_bound(length);
  return (mark == marks.end() ? tokens : std::min(*mark, tokens)) - length;
}

std::array<uint32_t, 2> lasting_lengths(const Prompt& prompt) {
  if (prompt.boundaries.empty()) return {};
  const auto after = std::ranges::upper_bound(prompt.boundaries, prompt.stable_length);
  return {prompt.boundaries.front(), after == prompt.boundaries.begin() ? 0 : *std::prev(after)};
}

}  // namespace ridge
