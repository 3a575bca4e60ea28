#include "text/grammar/automaton.h"

#include <algorithm>

namespace ridge::grammar {
namespace {

constexpr size_t kKeptStates = 2048;
constexpr size_t kMaxStates = 65'536;
constexpr size_t kMaxPlainStates = 256;
constexpr size_t kFewLetters = 16;  // below this, walking the trie beats combining the letters' masks

// The cost of the work here, in the steps that Terms counts.
constexpr uint64_t kWorkOfLearning = 16;
constexpr uint64_t kWorkOfSpread = 128;
constexpr uint64_t kNodesInAStretch = 1024;
constexpr uint64_t kWorkOfStretch = 256;

// The well-formed characters of UTF-8. Bytes after the second are 0x80 to 0xBF.
struct Form {
  uint8_t length;
  uint8_t first[2];
  uint8_t last[2];
};
constexpr Form kForms[] = {{1, {0x00}, {0x7F}},
                           {2, {0xC2, 0x80}, {0xDF, 0xBF}},
                           {3, {0xE0, 0xA0}, {0xE0, 0xBF}},
                           {3, {0xE1, 0x80}, {0xEC, 0xBF}},
                           {3, {0xED, 0x80}, {0xED, 0x9F}},
                           {3, {0xEE, 0x80}, {0xEF, 0xBF}},
                           {4, {0xF0, 0x90}, {0xF0, 0xBF}},
                           {4, {0xF1, 0x80}, {0xF3, 0xBF}},
                           {4, {0xF4, 0x80}, {0xF4, 0x8F}}};

template <class T>
bool add_new(std::vector<T>& set, T item) {
  if (std::find(set.begin(), set.end(), item) != set.end()) return false;
  set.push_back(item);
  return true;
}

void remove(TokenMask& mask, const TokenMask& barred) {
  for (size_t word = 0; word < mask.size(); ++word) mask[word] &= ~barred[word];
}

}  // namespace

void Automaton::forget() {
  table_.clear();
  state_terms_.clear();
  states_.clear();
  spreads_.clear();
  state_of(kNothing);
}

Automaton::State Automaton::state_of(Term term) {
  const auto [entry, is_new] = states_.try_emplace(term, state_terms_.size());
  if (is_new) {
    state_terms_.push_back(term);
    table_.resize(table_.size() + 256, kUnknown);
  }
  return entry->second;
}

Automaton::State Automaton::learn(State state, uint8_t byte) {
  if (state_terms_.size() > kMaxStates) throw TooIntricate();
  terms_.spend(kWorkOfLearning);
  const auto [rest, alike] = terms_.step(state_terms_[state], byte);
  const State result = state_of(rest);
  for (size_t other = 0; other < 256; ++other) {
    if (alike[other]) table_[size_t{state} * 256 + other] = result;
  }
  return result;
}

const Automaton::Spread& Automaton::spread(State state) {
  if (const auto known = spreads_.find(state); known != spreads_.end()) return known->second;
  terms_.spend(kWorkOfSpread);
  Spread result;
  for (const Form& form : kForms) {
    std::vector<State> reached{state};
    for (uint8_t i = 0; i < form.length; ++i) {
      std::vector<State> further;
      for (const State from : reached) {
        for (int byte = i < 2 ? form.first[i] : 0x80; byte <= (i < 2 ? form.last[i] : 0xBF); ++byte) {
          if (!TokenIndex::is_plain(byte)) continue;
          const State to = next(from, byte);
          (to == kDead ? result.dying : result.living).set(form.length == 1 ? byte : TokenIndex::kBeyondAscii);
          if (to != kDead) add_new(further, to);
        }
      }
      reached = std::move(further);
    }
    for (const State to : reached) add_new(result.states, to);
  }
  return spreads_[state] = std::move(result);
}

// Returns n if the allowed plain tokens are exactly those made of up to n of these letters, and nothing otherwise.
std::optional<uint32_t> Automaton::longest_plain_token(State start, const Letters& letters) {
  if (letters.count() < kFewLetters) return std::nullopt;
  std::vector<State> seen{start};
  bool is_chain = true;
  size_t done = 0;
  for (uint32_t length = 0; length < TokenIndex::kLongestPlain && done < seen.size(); ++length) {
    for (const size_t end = seen.size(); done < end; ++done) {
      const Spread& after = spread(seen[done]);
      if (is_chain && after.states.empty()) return length;
      if (after.living != letters || (after.dying & letters).any()) return std::nullopt;
      is_chain &= after.states.size() == 1;
      for (const State state : after.states) add_new(seen, state);
      if (seen.size() > kMaxPlainStates) return std::nullopt;
    }
  }
  return TokenIndex::kLongestPlain;
}

void Automaton::walk(std::span<const TokenIndex::Node> trie, State start, TokenMask& mask) {
  std::vector<State> path(index_.longest() + 1, start);
  for (size_t i = 0, visits = 1; i < trie.size(); ++visits) {
    if (visits % kNodesInAStretch == 0) terms_.spend(kWorkOfStretch);
    const TokenIndex::Node node = trie[i];
    const State state = next(path[node.depth], node.byte);
    if (state == kDead) {
      i = node.end;
      continue;
    }
    path[node.depth + 1] = state;
    if (node.token != TokenIndex::kNone) allow(mask, node.token);
    ++i;
  }
}

Automaton::State Automaton::start_at(Term term) {
  if (state_terms_.size() > kKeptStates) {
    terms_.spend(state_terms_.size());
    forget();
  }
  return state_of(term);
}

Term Automaton::after(Term term, std::string_view bytes) {
  State state = state_of(term);
  for (const uint8_t byte : bytes) state = next(state, byte);
  return state_terms_[state];
}

std::string Automaton::required_bytes(Term term, size_t most) {
  if (terms_.may_end(term)) return {};
  const State state = state_of(term);
  std::string bytes;
  for (int byte = 0; byte < 256 && bytes.size() < most; ++byte) {
    if (next(state, byte) != kDead) bytes += static_cast<char>(byte);
  }
  return bytes;
}

TokenMask Automaton::bytes_after(Term term) {
  const State start = start_at(term);
  TokenMask mask = index_.plain_up_to(0);
  for (const std::span<const TokenIndex::Node> trie : {index_.plain_trie(), index_.other_trie()}) {
    for (size_t i = 0; i < trie.size(); i = trie[i].end) {
      if (trie[i].token != TokenIndex::kNone && next(start, trie[i].byte) != kDead) allow(mask, trie[i].token);
    }
  }
  return mask;
}

TokenMask Automaton::tokens_after(Term term) {
  const State start = start_at(term);
  const Spread& first = spread(start);
  const std::optional<uint32_t> longest = longest_plain_token(start, first.living);
  TokenMask mask = index_.plain_up_to(longest.value_or(0));
  for (uint32_t letter = 0; longest && letter < first.dying.size(); ++letter) {
    if (first.dying[letter]) remove(mask, index_.plain_with(letter));
  }
  if (!longest) walk(index_.plain_trie(), start, mask);
  walk(index_.other_trie(), start, mask);
  return mask;
}

}  // namespace ridge::grammar
