#include "text/grammar/token_index.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/utf8.h"
#include "text/reply/reply_rules.h"

namespace ridge {
namespace {

constexpr size_t kLongestToken = 1 << 16;

using Spellings = std::vector<std::pair<std::string_view, uint32_t>>;

// More than kLongestPlain if the token is not plain.
uint32_t plain_length(std::string_view bytes) {
  uint32_t length = 0;
  for (size_t position = 0; position < bytes.size(); ++length) {
    const unicode::Character character = unicode::decode(bytes, position);
    if (!character.is_valid || !TokenIndex::is_plain(character.code)) return UINT32_MAX;
    position += character.size;
  }
  return length;
}

std::vector<TokenIndex::Node> trie_of(Spellings tokens) {
  std::sort(tokens.begin(), tokens.end());
  std::vector<TokenIndex::Node> nodes;
  std::vector<size_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].end = nodes.size();
  };
  std::string_view previous;
  for (const auto& [bytes, token] : tokens) {
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    climb_to(std::min(shared, bytes.size() - 1));  // a token that is spelt like the last still gets its own node
    while (path.size() < bytes.size()) {
      nodes.push_back({.depth = static_cast<uint32_t>(path.size()), .byte = static_cast<uint8_t>(bytes[path.size()])});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = token;
    previous = bytes;
  }
  climb_to(0);
  return nodes;
}

}  // namespace

TokenIndex::TokenIndex(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      plain_up_to_(kLongestPlain + 1, TokenMask(ceil_div(tokenizer.size(), 32))),
      plain_with_(kBeyondAscii + 1, plain_up_to_[0]) {
  Spellings plain, others;
  for (uint32_t token = 0; token < tokenizer.size(); ++token) {
    if (!is_text(token)) continue;
    const std::string_view bytes = tokenizer.bytes(token);
    const uint32_t length = plain_length(bytes);
    (length <= kLongestPlain ? plain : others).emplace_back(bytes, token);
    for (uint32_t most = length; most <= kLongestPlain; ++most) allow(plain_up_to_[most], token);
    for (const uint8_t byte : length <= kLongestPlain ? bytes : "") {
      allow(plain_with_[std::min<uint32_t>(byte, kBeyondAscii)], token);
    }
    longest_ = std::max(longest_, bytes.size());
  }
  plain_trie_ = trie_of(std::move(plain));
  other_trie_ = trie_of(std::move(others));
}

TokenIndex::Start TokenIndex::start_of(std::string_view text) const {
  Start start;
  size_t longest = 0;
  for (const std::span<const Node> trie : {plain_trie(), other_trie()}) {
    for (size_t i = 0; i < trie.size();) {
      const Node node = trie[i];
      const size_t length = node.depth + size_t{1};
      const bool matches = length <= text.size() && static_cast<uint8_t>(text[node.depth]) == node.byte;
      start.may_go_on |= length > text.size();
      if (matches && node.token != kNone && length > longest) {
        start.token = node.token;
        longest = length;
      }
      i = matches ? i + 1 : node.end;
    }
  }
  return start;
}

bool TokenIndex::is_text(uint32_t token) const {
  const std::string_view bytes = tokenizer_.bytes(token);
  if (bytes.empty() || bytes.size() > kLongestToken || tokenizer_.is_stop(token)) return false;
  return !tokenizer_.is_control(token) || is_inner_tag(bytes) || closes_message(bytes) || bytes == kMessageStart;
}

}  // namespace ridge
