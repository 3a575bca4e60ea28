#include "engine/speculation/lookup.h"

#include <algorithm>
#include <utility>

namespace ridge {
namespace {

constexpr uint32_t kHashBits = 16;

// Bounds the time that a very common pair takes.
constexpr uint32_t kMostCandidates = 256;

}  // namespace

uint32_t Lookup::bucket(uint32_t end) const {
  return ((uint64_t{tokens_[end - 2]} << 32 | tokens_[end - 1]) * 0x9E3779B97F4A7C15) >> (64 - kHashBits);
}

void Lookup::append(uint32_t token) {
  const uint32_t position = tokens_.size();
  latest_.resize(size_t{1} << kHashBits);
  earlier_.push_back(position < kShortestMatch ? 0 : std::exchange(latest_[bucket(position)], position));
  tokens_.push_back(token);
}

uint32_t Lookup::match_length(uint32_t end) const {
  uint32_t length = 0;
  while (length < std::min(end, kLongestMatch) && tokens_[end - 1 - length] == tokens_[tokens_.size() - 1 - length]) {
    ++length;
  }
  return length;
}

Lookup::Match Lookup::find() {
  const uint32_t size = tokens_.size();
  if (size <= kShortestMatch) return {};
  Match best;
  const auto consider = [&](uint32_t end) {
    if (const uint32_t length = match_length(end); length >= kShortestMatch && length > best.length)
      best = {length, end};
  };
  if (distance_ > 0) consider(size - distance_);
  uint32_t end = latest_[bucket(size)];
  for (uint32_t tried = 0; end != 0 && tried < kMostCandidates && best.length < kLongestMatch; ++tried) {
    consider(end);
    end = earlier_[end];
  }
  if (best.length > 0) distance_ = size - best.next;
  return best;
}

std::vector<uint32_t> Lookup::continuation(Match match, uint32_t count) const {
  const size_t period = tokens_.size() - match.next;
  std::vector<uint32_t> tokens(count);
  for (size_t i = 0; i < count; ++i) tokens[i] = tokens_[match.next + i % period];
  return tokens;
}

}  // namespace ridge
