#pragma once

// The keys under which the prefix cache files pages and snapshots.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/digest.h"
#include "graph/backend.h"

namespace ridge {

// The root of one client's tree of keys. That of no salt is zero. The others grow from another seed, so that no salt,
// whatever its bytes, can stand for a page of tokens.
inline Digest cache_salt(std::string_view text) { return text.empty() ? Digest() : Digest{.high = 1}.then(text); }

// Names a page, or a snapshot of recurrent state, by the tokens that made it. The keys form a tree, in which `before`
// stands for the parent; in their sorted order siblings are neighbours.
struct StateKey {
  Digest before;  // of the salt, and the whole pages that precede it
  StatePart part = StatePart::Page;
  std::vector<uint32_t> tokens;  // 1 to kPageTokens: those in the page, or those in it up to the snapshot
  uint32_t page = 0;             // how many pages precede it

  // The `before` of the next page.
  Digest after() const { return before.then(std::as_bytes(std::span(tokens))); }

  // How many tokens it has in common with a sibling; 0 with any other key.
  size_t shared_with(const StateKey& other) const {
    if (before != other.before || part != other.part) return 0;
    return std::ranges::mismatch(tokens, other.tokens).in1 - tokens.begin();
  }

  auto operator<=>(const StateKey&) const = default;
};

}  // namespace ridge
