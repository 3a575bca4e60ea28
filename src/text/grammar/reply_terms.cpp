#include "text/grammar/reply_terms.h"

#include "text/reply/call_syntax.h"

namespace ridge::grammar {
namespace {

constexpr uint32_t kMaxNewlines = 2;
constexpr uint64_t kWorkOfQuoting = 256;

}  // namespace

ReplyTerms::ReplyTerms(Terms& terms, const ReplyRules& rules, const ReplySchemas& schemas, Fidelity fidelity)
    : terms_(terms),
      rules_(rules),
      schemas_(schemas),
      fidelity_(fidelity),
      allows_prose_(rules.tool_choice != ToolChoice::Required && !rules.schema),
      spaces_(terms.repeat(terms.one_of(kWhiteSpace))),
      newlines_(terms.repeat(terms.text("\n"), {0, kMaxNewlines})),
      calls_(terms, rules, schemas, fidelity),
      call_(rules.tool_choice == ToolChoice::None ? kNothing : calls_.call(allows_prose_)) {
  // Where only JSON or calls may come, a model that does not think must not be led into a thought by its first "<".
  const bool may_open =
      rules.thought == ThoughtStart::Optional || (rules.thought == ThoughtStart::Unasked && allows_prose_);
  const Term opening = may_open ? terms.text(rules.thought_tags.opening) : kNothing;
  thought_opening_ = terms.sequence(allows_prose_ ? spaces_ : newlines_, opening);
}

Term ReplyTerms::reply() {
  const Term direct = answer(thought_opening_);
  if (rules_.thought == ThoughtStart::Open) return thought(direct);
  if (thought_opening_ == kNothing) return direct;
  return terms_.choice({direct, terms_.sequence(thought_opening_, thought(answer(kNothing)))});
}

// Prose does not begin with `barred`.
Term ReplyTerms::answer(Term barred) {
  // Llama's calls stand alone; the others may stand anywhere in prose.
  if (allows_prose_ && rules_.call_format != CallFormat::Llama) return prose_with_calls(barred);
  const Term calls = terms_.sequence(newlines_, calls_alone());
  if (rules_.tool_choice == ToolChoice::Required) return calls;
  if (rules_.schema) return terms_.choice({calls, terms_.sequence(newlines_, answer_in_json())});
  const Term start = terms_.choice({barred, terms_.sequence(spaces_, calls_.trigger())});
  return terms_.choice({calls, terms_.except(kAnything, terms_.sequence(start, kAnything))});
}

Term ReplyTerms::answer_in_json() {
  const ValueStyle style{.follows_patterns = rules_.strict_schema || fidelity_ == Fidelity::Whole};
  if (!answer_values_) answer_values_.emplace(terms_, *schemas_.answer, style);
  const Term json = answer_values_->json(schemas_.answer->root());
  if (json == kNothing) throw InputError("no value can meet the schema; correct its limits");
  return json;
}

Term ReplyTerms::prose_with_calls(Term barred) {
  const Term call_start = terms_.sequence(unquoted(), calls_.trigger());
  const auto prose_without = [&](Term start) { return terms_.except(kAnything, terms_.sequence(start, kAnything)); };
  const auto then_call = [&](Term prose) { return terms_.sequence(terms_.both(prose, unquoted()), call_); };
  const Term first = prose_without(terms_.choice({call_start, barred})), later = prose_without(call_start);
  const Term more = rules_.parallel_calls ? terms_.sequence(terms_.repeat(then_call(later)), later) : newlines_;
  return terms_.choice({first, terms_.sequence(then_call(first), more)});
}

Term ReplyTerms::calls_alone() {
  const Term separator = terms_.optional(terms_.text(rules_.call_format == CallFormat::Llama ? ";" : ""));
  const Term more = rules_.parallel_calls ? terms_.repeat(terms_.sequence({separator, gap(terms_), call_})) : kEmpty;
  return terms_.sequence({call_, more, newlines_});
}

// A thought is unconstrained, since it may only discuss a call. Models also go straight from a thought into calls,
// without closing it.
Term ReplyTerms::thought(Term answer) {
  const Term closing = terms_.text(rules_.thought_tags.closing);
  Term unclosed = kEmpty;
  if (!allows_prose_) {
    const Term calls = rules_.call_format == CallFormat::Llama ? kNothing : calls_alone();
    unclosed = terms_.unless(calls, terms_.containing(closing));
  }
  return terms_.sequence(text_without(closing), terms_.choice({terms_.sequence(closing, answer), unclosed}));
}

// Starting from this Markdown state, the texts after which a call would not count as quoted.
Term ReplyTerms::unquoted(const Quoting& quoting) {
  if (const auto known = unquoted_.find(quoting); known != unquoted_.end()) return known->second;
  const bool may_end = quoting.of_call() == Quoted::No;
  const auto make = [this, quoting, may_end] {
    terms_.spend(kWorkOfQuoting);
    std::map<Quoting, std::string> leading_bytes;
    for (int byte = 0; byte < 256; ++byte) {
      Quoting next = quoting;
      next.read(static_cast<char>(byte));
      leading_bytes[next] += static_cast<char>(byte);
    }
    std::vector<Term> options{may_end ? kEmpty : kNothing};
    for (const auto& [next, bytes] : leading_bytes) {
      options.push_back(terms_.sequence(terms_.one_of(bytes), unquoted(next)));
    }
    return terms_.choice(std::move(options));
  };
  const Term term = terms_.later(make, may_end);
  return unquoted_[quoting] = term;
}

}  // namespace ridge::grammar
