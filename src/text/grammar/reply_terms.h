// The grammar of a whole reply.

#pragma once

#include <map>
#include <optional>

#include "text/grammar/call_terms.h"
#include "text/reply/quoting.h"

namespace ridge::grammar {

// Every reply that the rules allow. Text that ReplyParser would immediately take for a call must be a valid call. Where
// the parser would wait, or see a quotation, the model is unconstrained.
class ReplyTerms {
 public:
  // All three must outlive it, and it must outlive all matches against its terms.
  ReplyTerms(Terms& terms, const ReplyRules& rules, const ReplySchemas& schemas, Fidelity fidelity);

  Term reply();

 private:
  Term answer(Term barred);
  Term answer_in_json();
  Term prose_with_calls(Term barred);
  Term calls_alone();
  Term thought(Term answer);
  Term messages();
  Term after_thought(bool is_in_answer);
  Term unquoted(const Quoting& quoting = {});
  Term text_without(Term barred) { return terms_.except(kAnything, terms_.containing(barred)); }

  Terms& terms_;
  const ReplyRules& rules_;
  const ReplySchemas& schemas_;
  Fidelity fidelity_;
  bool allows_prose_;
  Term spaces_;    // any run of white space
  Term newlines_;  // a few
  CallTerms calls_;
  Term call_;
  Term thought_opening_;  // with the white space that may come before it
  std::optional<ValueTerms> answer_values_;
  std::map<Quoting, Term> unquoted_;
};

}  // namespace ridge::grammar
