#include "text/grammar/xml_terms.h"

#include "text/reply/call_syntax.h"

namespace ridge::grammar {
namespace {

// A value with the newlines around it. Strings are bare; the templates write true, false and null as Python does.
Term xml_value(Terms& terms, ValueTerms& values, SchemaId id) {
  const Term newline = terms.text("\n"), closing = terms.text(kParameterClosing);
  const Term spaces = terms.repeat(terms.one_of(kWhiteSpace));
  std::vector<Term> next_tags;
  for (const std::string_view tag : kTagsAfterValue) next_tags.push_back(terms.text(tag));
  const Term ending = terms.choice(
      {terms.sequence(newline, closing), terms.sequence({closing, spaces, terms.choice(std::move(next_tags))})});
  const Term strings = values.strings(id, Spelling::Raw);
  // A free string could take in a closing tag that lacks its newline, and then never end.
  const bool is_free = strings == terms.repeat(any_character(terms, Spelling::Raw));
  const Term bare =
      terms.except(terms.sequence({newline, strings, is_free ? kEmpty : newline}), terms.containing(ending));

  std::vector<Term> others{values.json(id, kAllTypes & ~kString)};
  for (const auto& [python, json] : kPythonWords) {
    if (terms.may_end(terms.after(others[0], json))) others.push_back(terms.text(python));
  }
  return terms.choice({bare, terms.sequence({newline, terms.choice(std::move(others)), newline})});
}

}  // namespace

Term xml_parameters(Terms& terms, ValueTerms& values) {
  const auto member = [&](Term name, SchemaId value) {
    if (name == kNothing) return kNothing;
    return terms.sequence({terms.text(kParameterOpening), name, terms.text(">"), xml_value(terms, values, value),
                           terms.text(kParameterClosing), terms.text("\n")});
  };
  const Term name =
      terms.repeat(character_in(terms, complement({{0, 0x1F}, {'<', '<'}, {'>', '>'}}), Spelling::Raw), {1});
  return values.objects(values.schema().root(), {member, Spelling::Raw, name, kEmpty, terms.text(kFunctionClosing)});
}

}  // namespace ridge::grammar
