#include "text/bpe/merger.h"

#include <algorithm>
#include <bit>
#include <functional>

#include "base/utf8.h"

namespace ridge {
namespace {

// A link of the piece's list. One that has joined its left neighbour holds kNoToken, as do the two ends.
struct Symbol {
  uint32_t token;
  uint32_t previous;
  uint32_t next;
};

}  // namespace

Merger::Merger(const BpeDefinition& definition, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), alphabet_(definition.alphabet) {
  const std::vector<Rule> rules = definition.scores.empty() ? listed_rules(definition) : scored_rules(definition);
  rules_.resize(std::bit_ceil(rules.size() * 3 / 2 + 2));
  for (const Rule& rule : rules) rules_[slot_of(rule.left, rule.right)] = rule;
}

std::vector<Merger::Rule> Merger::listed_rules(const BpeDefinition& definition) const {
  std::vector<Rule> rules;
  std::string bytes;
  for (uint32_t rank = 0; rank < definition.merges.size(); ++rank) {
    bytes.clear();
    if (!append_spelt_bytes(alphabet_, definition.merges[rank].first, bytes)) continue;
    const size_t middle = bytes.size();
    if (!append_spelt_bytes(alphabet_, definition.merges[rank].second, bytes)) continue;
    const std::string_view joined = bytes;
    const Rule rule{vocabulary_.find(joined.substr(0, middle)), vocabulary_.find(joined.substr(middle)), rank,
                    vocabulary_.find(joined)};
    if (rule.left != kNoToken && rule.right != kNoToken && rule.result != kNoToken) rules.push_back(rule);
  }
  return rules;
}

// A rule for every way of cutting a token into two others. Equal scores rank alike.
std::vector<Merger::Rule> Merger::scored_rules(const BpeDefinition& definition) const {
  constexpr size_t kLongestMerged = 256;  // the work grows with the square of a token's length
  std::vector<double> ranking = definition.scores;
  std::ranges::sort(ranking, std::greater());
  std::vector<Rule> rules;
  for (uint32_t token = 0; token < vocabulary_.size(); ++token) {
    const std::string_view bytes = vocabulary_.bytes(token);
    if (bytes.size() > kLongestMerged || vocabulary_.find(bytes) != token) continue;
    const uint32_t rank = std::ranges::lower_bound(ranking, definition.scores[token], std::greater()) - ranking.begin();
    for (size_t middle = 0; (middle += unicode::decode(bytes, middle).size) < bytes.size();) {
      const uint32_t left = vocabulary_.find(bytes.substr(0, middle));
      const uint32_t right = left == kNoToken ? kNoToken : vocabulary_.find(bytes.substr(middle));
      if (right != kNoToken) rules.push_back({left, right, rank, token});
    }
  }
  return rules;
}

template <class Add>
void Merger::spell(std::string_view piece, Add add) const {
  for (size_t position = 0; position < piece.size();) {
    std::string_view unit =
        piece.substr(position, alphabet_ == Alphabet::Bytes ? 1 : unicode::decode(piece, position).size);
    position += unit.size();
    if (unit == kPieceSpace) unit = " ";
    if (const uint32_t whole = alphabet_ == Alphabet::Bytes ? kNoToken : vocabulary_.find(unit); whole != kNoToken) {
      add(whole);
      continue;
    }
    for (const char byte : unit) {
      if (const uint32_t token = vocabulary_.byte_token(byte); token != kNoToken) add(token);
    }
  }
}

size_t Merger::slot_of(uint32_t left, uint32_t right) const {
  const size_t mask = rules_.size() - 1;
  size_t slot = (uint64_t{left} << 32 | right) * 0x9E3779B97F4A7C15 >> std::countl_zero(uint64_t{mask});
  while (rules_[slot].result != kNoToken && (rules_[slot].left != left || rules_[slot].right != right)) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Merger::merge(std::string_view piece, std::vector<uint32_t>& tokens) const {
  std::vector<Symbol> symbols;
  symbols.reserve(piece.size() + 2);
  const auto add_symbol = [&](uint32_t token) {
    const auto index = static_cast<uint32_t>(symbols.size());
    symbols.push_back({token, index - 1, index + 1});
  };
  add_symbol(kNoToken);
  spell(piece, add_symbol);
  add_symbol(kNoToken);

  // A heap of rank << 32 | left symbol. Entries made stale by a later merge are dropped when they reach the top.
  std::vector<uint64_t> candidates;
  candidates.reserve(symbols.size());
  const auto rule_at = [&](uint32_t left) -> const Rule& {
    return rules_[slot_of(symbols[left].token, symbols[symbols[left].next].token)];
  };
  const auto consider = [&](uint32_t left) {
    const Rule& rule = rule_at(left);
    if (rule.result == kNoToken) return;
    candidates.push_back(uint64_t{rule.rank} << 32 | left);
    std::ranges::push_heap(candidates, std::greater());
  };
  for (uint32_t left = 1; left + 2 < symbols.size(); ++left) consider(left);

  while (!candidates.empty()) {
    std::ranges::pop_heap(candidates, std::greater());
    const uint64_t candidate = candidates.back();
    candidates.pop_back();
    const auto left = static_cast<uint32_t>(candidate);
    const Rule& rule = rule_at(left);
    if (rule.rank != candidate >> 32) continue;
    Symbol& right = symbols[symbols[left].next];
    symbols[left].token = rule.result;
    symbols[left].next = right.next;
    symbols[right.next].previous = left;
    right.token = kNoToken;
    consider(symbols[left].previous);
    consider(left);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.token != kNoToken) tokens.push_back(symbol.token);
  }
}

}  // namespace ridge
