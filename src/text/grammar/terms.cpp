#include "text/grammar/terms.h"

#include <algorithm>
#include <tuple>

namespace ridge::grammar {
namespace {

constexpr size_t kMaxTerms = 2'000'000;
constexpr size_t kFirstSlots = 64;
constexpr Term kFreeSlot = UINT32_MAX;

uint32_t saturated(uint64_t number) { return std::min<uint64_t>(number, UINT32_MAX); }

}  // namespace

Terms::Terms() : slots_(kFirstSlots, kFreeSlot) {
  intern({Kind::Nothing}, false);
  intern({Kind::Empty}, true);
  repeat(range(0, 255));
}

void Terms::spend(uint64_t steps) {
  if (steps > allowance_ || nodes_.size() > kMaxTerms) throw TooIntricate();
  allowance_ -= steps;
}

size_t Terms::slot_of(const Key& key) const {
  auto hash = static_cast<uint64_t>(key.kind);
  for (const uint32_t part : {key.first, key.second, key.count.least, key.count.most}) {
    hash = (hash ^ part) * 0x9E3779B97F4A7C15;
    hash ^= hash >> 32;
  }
  while (true) {
    const size_t slot = hash++ & (slots_.size() - 1);
    if (slots_[slot] == kFreeSlot || nodes_[slots_[slot]].key == key) return slot;
  }
}

void Terms::grow() {
  spend(nodes_.size());
  nodes_.reserve(slots_.size());
  slots_.assign(2 * slots_.size(), kFreeSlot);
  for (Term term = 0; term < nodes_.size(); ++term) slots_[slot_of(nodes_[term].key)] = term;
}

Term Terms::intern(const Key& key, bool may_end) {
  spend();
  if (2 * nodes_.size() == slots_.size()) grow();
  Term& term = slots_[slot_of(key)];
  if (term == kFreeSlot) {
    nodes_.push_back(node_for(key, may_end));
    term = nodes_.size() - 1;
  }
  return term;
}

Terms::Node Terms::node_for(const Key& key, bool may_end) const {
  if (may_end) return {key, true, Content::Some};
  if (key.kind == Kind::Nothing) return {key, false, Content::None};
  if (key.kind == Kind::Bytes || key.kind == Kind::Later || key.kind == Kind::Unless) {
    return {key, false, Content::Some, 1};
  }
  const Node &first = nodes_[key.first], &second = nodes_[key.second];
  const bool has_first = first.content == Content::Some, has_second = second.content == Content::Some;
  const auto node = [&](bool has_some, uint64_t distance) {
    return Node{key, false, has_some ? Content::Some : Content::Unknown, saturated(distance)};
  };
  if (key.kind == Kind::Choice) return node(has_first || has_second, std::min(first.distance, second.distance));
  if (key.kind == Kind::Repeat) return node(has_first, uint64_t{first.distance} * key.count.least);
  if (key.kind == Kind::Except) return node(false, first.distance);
  return node(key.kind == Kind::Sequence && has_first && has_second, uint64_t{first.distance} + second.distance);
}

Term Terms::byte_set(const ByteSet& bytes) {
  if (bytes.none()) return kNothing;
  if (const auto known = byte_terms_.find(bytes); known != byte_terms_.end()) return known->second;
  byte_sets_.push_back(bytes);
  return byte_terms_[bytes] = intern({Kind::Bytes, static_cast<uint32_t>(byte_sets_.size() - 1)}, false);
}

Term Terms::one_of(std::string_view bytes) {
  ByteSet set;
  for (const char byte : bytes) set.set(static_cast<uint8_t>(byte));
  return byte_set(set);
}

Term Terms::range(uint8_t first, uint8_t last) {
  return first > last ? kNothing : byte_set(ByteSet().set() >> (255 - last + first) << first);
}

Term Terms::text(std::string_view bytes) {
  Term rest = kEmpty;
  for (size_t i = bytes.size(); i-- > 0;) rest = sequence(one_of(bytes.substr(i, 1)), rest);
  return rest;
}

// Common prefixes are shared, so that a byte costs no more among thousands of texts than among a few.
Term Terms::one_of_texts(std::vector<std::string> texts) {
  std::ranges::sort(texts);
  return texts.empty() ? kNothing : trie(texts, 0);
}

Term Terms::trie(std::span<const std::string> sorted, size_t start) {
  const std::string_view first = sorted.front();
  if (first == sorted.back()) return text(first.substr(start));
  const size_t fork = std::ranges::mismatch(first, sorted.back()).in1 - first.begin();
  std::vector<Term> options;
  while (!sorted.empty()) {
    const auto is_alike = [&](const std::string& other) { return other.compare(fork, 1, sorted[0], fork, 1) == 0; };
    const size_t count = std::ranges::partition_point(sorted, is_alike) - sorted.begin();
    options.push_back(trie(sorted.first(count), fork));
    sorted = sorted.subspan(count);
  }
  return sequence(text(first.substr(start, fork - start)), choice(std::move(options)));
}

Term Terms::sequence(Term first, Term second) {
  if (first == kNothing || second == kNothing) return kNothing;
  if (first == kEmpty) return second;
  if (second == kEmpty) return first;
  const auto prepend = [&](Term part) {
    second = intern({Kind::Sequence, part, second}, may_end(part) && may_end(second));
  };
  std::vector<Term> leading;
  for (; nodes_[first].key.kind == Kind::Sequence; first = nodes_[first].key.second) {
    leading.push_back(nodes_[first].key.first);
  }
  prepend(first);
  std::for_each(leading.rbegin(), leading.rend(), prepend);
  return second;
}

Term Terms::sequence(std::initializer_list<Term> parts) {
  Term rest = kEmpty;
  for (size_t i = parts.size(); i-- > 0;) rest = sequence(parts.begin()[i], rest);
  return rest;
}

Term Terms::choice(std::vector<Term> options) {
  for (size_t i = 0; i < options.size(); ++i) {
    if (options[i] == kAnything) return kAnything;
    if (const Key& key = nodes_[options[i]].key; key.kind == Kind::Choice) {
      options[i] = key.first;
      options.push_back(key.second);
    }
  }
  if (options.size() > 1) join_counts(options);
  std::sort(options.begin(), options.end());
  options.erase(std::unique(options.begin(), options.end()), options.end());
  Term rest = kNothing;
  for (const Term option : options) {
    rest = rest == kNothing ? option : intern({Kind::Choice, option, rest}, may_end(option) || may_end(rest));
  }
  return rest;
}

// A search for x{1,256} may have begun at any of 256 places. Options that differ only in what is left of such a count
// become one.
void Terms::join_counts(std::vector<Term>& options) {
  struct Counted {
    Term part;
    Term rest;
    Count count;
    Term whole;  // kNothing once the count has changed
  };
  std::vector<Counted> counted;
  std::erase_if(options, [&](Term option) {
    const Key& key = nodes_[option].key;
    const bool is_list = key.kind == Kind::Sequence;
    const Key& head = is_list ? nodes_[key.first].key : key;
    if (head.kind == Kind::Repeat) counted.push_back({head.first, is_list ? key.second : kEmpty, head.count, option});
    return head.kind == Kind::Repeat;
  });
  std::ranges::sort(counted, {}, [](const Counted& one) { return std::tuple(one.part, one.rest, one.count.least); });
  for (size_t i = 0; i < counted.size(); ++i) {
    const auto [part, rest, count, whole] = counted[i];
    Counted* next = i + 1 < counted.size() ? &counted[i + 1] : nullptr;
    if (next && next->part == part && next->rest == rest && next->count.least <= uint64_t{count.most} + 1) {
      *next = {part, rest, {count.least, std::max(count.most, next->count.most)}, kNothing};
    } else {
      options.push_back(whole != kNothing ? whole : sequence(repeat(part, count), rest));
    }
  }
}

Term Terms::repeat(Term part, Count count) {
  if (count.least > count.most) return kNothing;
  if (count.most == 0 || part == kEmpty) return kEmpty;
  if (part == kNothing) return count.least == 0 ? kEmpty : kNothing;
  if (may_end(part)) count.least = 0;
  return intern({Kind::Repeat, part, kNothing, count}, count.least == 0);
}

Term Terms::both(Term first, Term second) { return nothing_if_empty(combine(Kind::Both, first, second)); }
Term Terms::except(Term kept, Term barred) { return nothing_if_empty(combine(Kind::Except, kept, barred)); }

// The result may hold no string and yet not be kNothing.
Term Terms::combine(Kind kind, Term first, Term second) {
  const bool is_both = kind == Kind::Both;
  if (first == kNothing || second == (is_both ? kNothing : kAnything)) return kNothing;
  if (second == (is_both ? kAnything : kNothing)) return first;
  if (is_both && first == kAnything) return second;
  return intern({kind, first, second}, may_end(first) && may_end(second) == is_both);
}

Term Terms::later(std::function<Term()> make, bool may_end) {
  makers_.push_back(std::move(make));
  return intern({Kind::Later, static_cast<uint32_t>(makers_.size() - 1)}, may_end);
}

}  // namespace ridge::grammar
