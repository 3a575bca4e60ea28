// Computes a term's derivative, which is what may follow a given byte, and whether that is empty.

#include <queue>
#include <unordered_set>
#include <utility>

#include "text/grammar/terms.h"

namespace ridge::grammar {
namespace {

constexpr int kMaxDepth = 1000;

Count one_fewer(Count count) {
  return {count.least == 0 ? 0 : count.least - 1, count.most == kUnbounded ? kUnbounded : count.most - 1};
}

}  // namespace

// The derivation of one term by one byte.
struct Terms::Pass {
  uint8_t byte = 0;
  uint64_t number = 0;
  bool is_in_pair = false;  // only the outermost Both or Except needs to be searched for a string
  ByteSet alike = ByteSet().set();
  int depth = 0;
};

// Searches for a string of the term, always from the derivative that seems nearest to its end.
Term Terms::nothing_if_empty(Term term) {
  if (nodes_[term].content != Content::Unknown) return nodes_[term].content == Content::Some ? term : kNothing;
  struct Visit {
    Term term;
    size_t from;
    ByteSet tried;
    uint32_t byte = 0;  // all before it are tried
  };
  using Rank = std::pair<uint32_t, size_t>;  // the distance of a visit, and its index
  std::vector<Visit> visits{{term, 0}};
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> open;
  open.emplace(nodes_[term].distance, 0);
  std::unordered_set<Term> seen{term};
  while (!open.empty()) {
    const size_t i = open.top().second;
    Visit& visit = visits[i];
    while (visit.tried[visit.byte]) ++visit.byte;
    Pass pass{static_cast<uint8_t>(visit.byte), ++passes_, true};
    const Term rest = derive(visit.term, pass);
    visit.tried |= pass.alike;
    if (visit.tried.all()) open.pop();
    if (nodes_[rest].content == Content::Some) {
      for (size_t on_path = i; on_path != 0; on_path = visits[on_path].from) {
        nodes_[visits[on_path].term].content = Content::Some;
      }
      nodes_[term].content = Content::Some;
      return term;
    }
    if (nodes_[rest].content == Content::Unknown && seen.insert(rest).second) {
      open.emplace(nodes_[rest].distance, visits.size());
      visits.push_back({rest, i});
    }
  }
  for (const Visit& visit : visits) nodes_[visit.term].content = Content::None;
  return kNothing;
}

Term Terms::made(Term later) {
  if (nodes_[later].result == kNothing) {
    const std::function<Term()> make = makers_[nodes_[later].key.first];  // a copy, as it may add makers
    const Term result = make();
    nodes_[later].result = result;
  }
  return nodes_[later].result;
}

Terms::Step Terms::step(Term term, uint8_t byte) {
  Pass pass{byte, ++passes_};
  const Term rest = derive(term, pass);
  return {rest, pass.alike};
}

Term Terms::after(Term term, std::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && term != kNothing; ++i) term = step(term, bytes[i]).rest;
  return term;
}

Term Terms::derive(Term term, Pass& pass) {
  spend();
  if (++pass.depth > kMaxDepth) throw TooIntricate();
  const Key key = nodes_[term].key;
  Term rest = kNothing;
  switch (key.kind) {
    case Kind::Nothing:
    case Kind::Empty:
      break;
    case Kind::Bytes: {
      const ByteSet& set = byte_sets_[key.first];
      pass.alike &= set[pass.byte] ? set : ~set;
      rest = set[pass.byte] ? kEmpty : kNothing;
      break;
    }
    case Kind::Sequence:
      rest = derive_sequence(term, pass);
      break;
    case Kind::Choice:
      rest = derive_choice(term, pass);
      break;
    case Kind::Repeat:
      rest = derive(key.first, pass);
      if (rest != kNothing) rest = sequence(rest, repeat(key.first, one_fewer(key.count)));
      break;
    case Kind::Both:
    case Kind::Except:
    case Kind::Unless:
      rest = derive_pair(term, pass);
      break;
    case Kind::Later:
      rest = derive(made(term), pass);
      break;
  }
  --pass.depth;
  return rest;
}

Term Terms::derive_pair(Term term, Pass& pass) {
  if (nodes_[term].content == Content::None) return kNothing;
  const Key key = nodes_[term].key;
  const bool was_in_pair = std::exchange(pass.is_in_pair, true);
  const Term first = derive(key.first, pass);
  const Term rest = first == kNothing ? kNothing : combine(key.kind, first, derive(key.second, pass));
  pass.is_in_pair = was_in_pair;
  return was_in_pair || key.kind == Kind::Unless ? rest : nothing_if_empty(rest);
}

Term Terms::derive_sequence(Term term, Pass& pass) {
  std::vector<Term> options;
  while (term != kEmpty) {
    const Key key = nodes_[term].key;
    const Term head = key.kind == Kind::Sequence ? key.first : term;
    term = key.kind == Kind::Sequence ? key.second : kEmpty;
    const Term rest = sequence(derive(head, pass), term);
    if (!may_end(head) && options.empty()) return rest;
    if (rest != kNothing) options.push_back(rest);
    if (!may_end(head)) break;
  }
  return choice(std::move(options));
}

// Ambiguous schemas share choices between branches, which would double the work at each level if not remembered.
Term Terms::derive_choice(Term term, Pass& pass) {
  const uint64_t number = 2 * pass.number + pass.is_in_pair;
  if (nodes_[term].pass == number) return nodes_[term].result;
  std::vector<Term> options;
  for (Term left = term; left != kNothing;) {
    const Key key = nodes_[left].key;
    const Term rest = derive(key.kind == Kind::Choice ? key.first : left, pass);
    if (rest != kNothing) options.push_back(rest);
    left = key.kind == Kind::Choice ? key.second : kNothing;
  }
  const Term result = choice(std::move(options));
  nodes_[term].pass = number;
  return nodes_[term].result = result;
}

}  // namespace ridge::grammar
