#include "text/grammar/xml_terms.h"

namespace ridge::grammar {
namespace {

// A value with its padding. Strings are bare; the templates write true, false and null as Python does.
Term xml_value(Terms& terms, ValueTerms& values, const XmlTags& tags, SchemaId id) {
  const Term padding = terms.text(tags.padding), closing = terms.text(tags.parameter_closing);
  const Term spaces = terms.repeat(terms.one_of(kWhiteSpace));
  std::vector<Term> next_tags;
  for (const std::string_view tag : tags.after_value()) next_tags.push_back(terms.text(tag));
  const Term ending = terms.choice(
      {terms.sequence(padding, closing), terms.sequence({closing, spaces, terms.choice(std::move(next_tags))})});
  const Term strings = values.strings(id, Spelling::Raw);
  // A free string could take in a closing tag that lacks its padding, and then never end.
  const bool is_free = strings == terms.repeat(any_character(terms, Spelling::Raw));
  const Term bare =
      terms.except(terms.sequence({padding, strings, is_free ? kEmpty : padding}), terms.containing(ending));

  std::vector<Term> others{values.json(id, kAllTypes & ~kString)};
  for (const auto& [python, json] : kPythonWords) {
    if (terms.may_end(terms.after(others[0], json))) others.push_back(terms.text(python));
  }
  return terms.choice({bare, terms.sequence({padding, terms.choice(std::move(others)), padding})});
}

}  // namespace

Term xml_parameters(Terms& terms, ValueTerms& values, const XmlTags& tags) {
  const auto member = [&](Term name, SchemaId value) {
    if (name == kNothing) return kNothing;
    return terms.sequence({terms.text(tags.parameter_opening), name, terms.text(tags.after_name),
                           xml_value(terms, values, tags, value), terms.text(tags.parameter_closing),
                           terms.text("\n")});
  };
  const Term letter = character_in(terms, complement({{0, 0x1F}, {'<', '<'}, {'>', '>'}}), Spelling::Raw);
  const Term name = terms.repeat(terms.except(letter, terms.one_of(tags.after_name)), {1});
  return values.objects(values.schema().root(),
                        {member, Spelling::Raw, name, kEmpty, terms.text(tags.function_closing)});
}

}  // namespace ridge::grammar
