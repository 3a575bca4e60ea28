#pragma once

// The calls that a reply's tools admit, in the model's form.

#include <deque>
#include <vector>

#include "text/grammar/reply_schemas.h"
#include "text/grammar/value_terms.h"

namespace ridge::grammar {

class CallTerms {
 public:
  // All three must outlive it, and it must outlive all matches against its terms.
  CallTerms(Terms& terms, const ReplyRules& rules, const ReplySchemas& schemas, Fidelity fidelity);
  CallTerms(const CallTerms&) = delete;
  CallTerms& operator=(const CallTerms&) = delete;

  // Text that can only be the start of a call. A tag that is merely mentioned is not. Not for addressed formats.
  Term trigger();
  // One call, with its header if it has one, or one of Mistral's lists. Qwen's coding models sometimes leave out the
  // opening tag.
  Term call(bool may_lack_tag);

 private:
  struct Callable {
    std::string_view name;
    Term arguments;
  };

  Term arguments(const Tool& tool, const Schema& schema, Fidelity fidelity);
  Term arguments_under(const Schema& schema, bool follows_patterns);
  Term tool_names(Spelling spelling);
  Term named_arguments(Spelling spelling, Term between);
  Term json_members(std::string_view key);
  Term mistral_call();
  Term harmony_call(const Callable& tool);
  Term atem_call(const Callable& tool);

  Terms& terms_;
  const ReplyRules& rules_;
  Schema any_schema_;
  std::vector<Callable> callables_;
  std::deque<ValueTerms> values_;
};

}  // namespace ridge::grammar
