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
  if (rules_.messages != nullptr) return messages();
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

// Only the first message may be a thought, so that one that is closed for its length is the last.
Term ReplyTerms::messages() {
  const Term rest = after_thought(rules_.thought == ThoughtStart::Never);
  if (rules_.thought == ThoughtStart::Never || rules_.thought == ThoughtStart::Barred) return rest;
  const Term separator = terms_.text(rules_.messages->separator());
  const Term ending = terms_.choice({terms_.sequence(separator, rest), allows_prose_ ? kEmpty : kNothing});
  const Term in_thought = terms_.sequence(text_without(separator), ending);
  if (rules_.thought == ThoughtStart::Open) return in_thought;
  return terms_.choice({rest, terms_.sequence(terms_.text(rules_.messages->thought.opening), in_thought)});
}

// The messages of text and then of calls, from the first one's header or from inside an answer.
Term ReplyTerms::after_thought(bool is_in_answer) {
  const MessageSyntax& syntax = *rules_.messages;
  const Term header = terms_.text(syntax.answer), separator = terms_.text(syntax.separator());
  if (!is_addressed(rules_.call_format)) return terms_.sequence(is_in_answer ? kEmpty : header, answer(kNothing));

  const Term more_calls = rules_.parallel_calls ? terms_.repeat(terms_.sequence(separator, call_)) : kEmpty;
  const Term calls = terms_.sequence(call_, more_calls);
  if (rules_.tool_choice == ToolChoice::Required) return terms_.sequence(is_in_answer ? separator : kEmpty, calls);
  if (rules_.schema) {
    const Term json = terms_.sequence(newlines_, answer_in_json());
    return is_in_answer ? json : terms_.choice({calls, terms_.sequence(header, json)});
  }

  const Term prose = terms_.except(kAnything, terms_.sequence({unquoted(), separator, kAnything}));
  const Term closed_prose = terms_.sequence(terms_.both(prose, unquoted()), separator);
  // A model that wants to call what it may not would write the arguments in a preamble.
  const bool has_preamble = !syntax.preamble.empty() && calls != kNothing;
  const Term preamble =
      has_preamble ? terms_.sequence(terms_.text(syntax.preamble), text_without(separator)) : kNothing;
  const Term earlier = terms_.choice({terms_.sequence(header, closed_prose), terms_.sequence(preamble, separator)});
  const Term rest =
      terms_.sequence(terms_.repeat(earlier), terms_.choice({calls, terms_.sequence(header, prose), preamble}));
  return is_in_answer ? terms_.choice({prose, terms_.sequence(closed_prose, rest)}) : rest;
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
