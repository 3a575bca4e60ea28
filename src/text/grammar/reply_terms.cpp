#include "text/grammar/reply_terms.h"

#include <unordered_set>

#include "text/reply/call_syntax.h"

namespace ridge::grammar {
namespace {

constexpr uint32_t kMaxNewlines = 2;

}  // namespace

ReplyTerms::ReplyTerms(Terms& terms, ReplyRules rules)
    : terms_(terms), rules_(std::move(rules)), spaces_(terms.repeat(terms.one_of(kWhiteSpace))) {}

Term ReplyTerms::reply() {
  const bool is_required = rules_.tool_choice == ToolChoice::Required;
  const bool allows_prose = !is_required && !rules_.schema;
  const bool is_llama = rules_.call_format == CallFormat::Llama;
  const bool may_call = !rules_.tools.empty() && rules_.tool_choice != ToolChoice::None;
  const Term newlines = terms_.repeat(terms_.text("\n"), {0, kMaxNewlines});
  const Term trigger = rules_.tools.empty() ? kNothing : call_trigger();
  const Term one_call = may_call ? call(allows_prose) : kNothing;

  // Llama's calls stand alone; the others may stand anywhere in prose.
  const bool mixes = allows_prose && !is_llama;
  const Term between =
      mixes ? text_without(trigger) : terms_.sequence(terms_.optional(terms_.text(is_llama ? ";" : "")), gap(terms_));
  const Term more = terms_.sequence(terms_.repeat(terms_.sequence(between, one_call)), mixes ? between : newlines);
  const Term calls = terms_.sequence(one_call, rules_.parallel_calls ? more : newlines);

  Term answer = terms_.sequence(newlines, calls);
  if (mixes) {
    answer = terms_.sequence(between, terms_.optional(calls));
  } else if (allows_prose) {
    answer = terms_.choice({answer, terms_.except(kAnything, terms_.sequence({spaces_, trigger, kAnything}))});
  } else if (!is_required) {
    answer = terms_.choice({answer, terms_.sequence(newlines, answer_in_json())});
  }
  if (rules_.thought == ThoughtStart::Never) return answer;

  // Models may go from a thought straight into a call, and close the thought afterwards or never.
  const Term closing = terms_.text(rules_.thought_tags.closing);
  const Term early_calls = terms_.sequence(calls, terms_.optional(terms_.sequence(closing, newlines)));
  const Term thought =
      terms_.sequence(text_without(terms_.choice({closing, is_llama ? kNothing : trigger})),
                      terms_.choice({terms_.sequence(closing, answer), is_llama ? kNothing : early_calls,
                                     allows_prose ? kEmpty : kNothing}));
  if (rules_.thought == ThoughtStart::Open) return thought;
  return terms_.choice({answer, terms_.sequence({newlines, terms_.text(rules_.thought_tags.opening), thought})});
}

Term ReplyTerms::answer_in_json() {
  const ValueTerms& values = values_.emplace_back(terms_, Schema::exact(*rules_.schema), PropertyOrder::AsListed);
  const Term json = values.json(values.schema().root());
  if (json == kNothing) throw InputError("no value can meet the schema; correct its limits");
  return json;
}

Term ReplyTerms::tool_names(Spelling spelling) {
  std::vector<Term> names;
  names.reserve(rules_.tools.size());
  for (const Tool& tool : rules_.tools) names.push_back(terms_.text(spelt(tool.name, spelling)));
  return terms_.choice(std::move(names));
}

// Text that can only be the start of a call. A tag that is merely mentioned is not.
Term ReplyTerms::call_trigger() {
  if (rules_.call_format == CallFormat::Llama) {
    const auto member = [&](std::string_view name, Term value) {
      return terms_.sequence({terms_.text("{"), spaces_, terms_.text(name), spaces_, terms_.text(":"), spaces_, value});
    };
    const Term quote = terms_.text("\"");
    return terms_.choice({terms_.text(kLlamaCallOpening), member("\"type\"", terms_.text("\"function\"")),
                          member("\"name\"", terms_.sequence({quote, tool_names(Spelling::Escaped), quote})),
                          member("\"parameters\"", kEmpty), member("\"arguments\"", kEmpty)});
  }
  if (rules_.call_format == CallFormat::Gemma) return terms_.text(kGemmaCallOpening);
  const Term tagged =
      terms_.sequence({terms_.text(kCallOpening), terms_.repeat(terms_.one_of(" \t\r")), terms_.one_of("\n<{")});
  if (rules_.call_format == CallFormat::Hermes) return tagged;
  return terms_.choice(
      {tagged, terms_.sequence({terms_.text(kFunctionOpening), tool_names(Spelling::Raw), terms_.text(">")})});
}

// Qwen's coding models sometimes leave out the opening tag.
Term ReplyTerms::call(bool may_be_bare) {
  if (rules_.call_format == CallFormat::Gemma) {
    return terms_.sequence({terms_.text(kGemmaCallOpening), terms_.text(kGemmaCallWord), named_arguments(),
                            terms_.text(kGemmaCallClosing)});
  }
  const Term newline = terms_.optional(terms_.text("\n")), space = gap(terms_);
  const Term opening = terms_.sequence(terms_.text(kCallOpening), newline);
  const Term closing = terms_.sequence(newline, terms_.text(kCallClosing));
  if (rules_.call_format == CallFormat::Xml) {
    const Term function = terms_.sequence(terms_.text(kFunctionOpening), named_arguments());
    const Term bare = may_be_bare ? terms_.sequence(function, terms_.optional(closing)) : kNothing;
    return terms_.choice({terms_.sequence({opening, function, closing}), bare});
  }
  const Term rest =
      terms_.sequence({space, terms_.text("\"name\":"), space, named_arguments(), space, terms_.text("}")});
  if (rules_.call_format == CallFormat::Hermes) return terms_.sequence({opening, terms_.text("{"), rest, closing});
  const Term type = terms_.sequence({space, terms_.text("\"type\":"), space, terms_.text("\"function\",")});
  return terms_.sequence(
      {terms_.optional(terms_.text(kLlamaCallOpening)), terms_.text("{"), terms_.optional(type), rest});
}

// Agents declare dozens of tools, so a schema is read only when its tool is called.
Term ReplyTerms::named_arguments() {
  const Term space = gap(terms_);
  const Term key = terms_.text(rules_.call_format == CallFormat::Llama ? "\"parameters\":" : "\"arguments\":");
  std::vector<Term> options;
  std::unordered_set<std::string_view> names;
  for (const Tool& tool : rules_.tools) {
    if (!names.insert(tool.name).second) continue;
    const Term head = rules_.call_format == CallFormat::Gemma ? terms_.text(tool.name)
                      : rules_.call_format == CallFormat::Xml
                          ? terms_.text(tool.name + ">\n")
                          : terms_.sequence({terms_.text(json_string(tool.name) + ","), space, key, space});
    options.push_back(terms_.sequence(head, terms_.later([this, &tool] { return arguments(tool); })));
  }
  return terms_.choice(std::move(options));
}

Term ReplyTerms::arguments(const Tool& tool) {
  const auto under = [&](Schema schema) {
    const Notation notation = rules_.call_format == CallFormat::Gemma ? Notation::Gemma : Notation::Standard;
    ValueTerms& values = values_.emplace_back(terms_, std::move(schema), PropertyOrder::Any, notation);
    return rules_.call_format == CallFormat::Xml ? xml_parameters(values)
                                                 : values.json(values.schema().root(), kObject);
  };
  Term enforced = kNothing;
  try {
    enforced = under(Schema::lenient(tool.parameters));
  } catch (const InputError&) {
    terms_.renew_allowance();
  }
  return enforced != kNothing ? enforced : under(Schema());
}

Term ReplyTerms::xml_parameters(ValueTerms& values) {
  const auto member = [&](Term name, SchemaId value) {
    if (name == kNothing) return kNothing;
    return terms_.sequence({terms_.text(kParameterOpening), name, terms_.text(">"), xml_value(values, value),
                            terms_.text(kParameterClosing), terms_.text("\n")});
  };
  const Term name =
      terms_.repeat(character_in(terms_, complement({{0, 0x1F}, {'<', '<'}, {'>', '>'}}), Spelling::Raw), {1});
  return values.objects(values.schema().root(), {member, Spelling::Raw, name, kEmpty, terms_.text(kFunctionClosing)});
}

// A value with the newlines around it. Strings are bare; the templates write true, false and null as Python does.
Term ReplyTerms::xml_value(ValueTerms& values, SchemaId id) {
  const Term newline = terms_.text("\n"), closing = terms_.text(kParameterClosing);
  std::vector<Term> next_tags;
  for (const std::string_view tag : kTagsAfterValue) next_tags.push_back(terms_.text(tag));
  const Term ending = terms_.choice(
      {terms_.sequence(newline, closing), terms_.sequence({closing, spaces_, terms_.choice(std::move(next_tags))})});
  const Term strings = values.strings(id, Spelling::Raw);
  // A free string could take in a closing tag that lacks its newline, and then never end.
  const bool is_free = strings == terms_.repeat(any_character(terms_, Spelling::Raw));
  const Term bare =
      terms_.except(terms_.sequence({newline, strings, is_free ? kEmpty : newline}), terms_.containing(ending));

  std::vector<Term> others{values.json(id, kAllTypes & ~kString)};
  for (const auto& [python, json] : kPythonWords) {
    if (terms_.may_end(terms_.after(others[0], json))) others.push_back(terms_.text(python));
  }
  return terms_.choice({bare, terms_.sequence({newline, terms_.choice(std::move(others)), newline})});
}

}  // namespace ridge::grammar
