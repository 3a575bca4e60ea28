#include "text/grammar/call_terms.h"

#include <unordered_set>

#include "base/printable.h"
#include "base/text_format.h"
#include "text/grammar/xml_terms.h"
#include "text/reply/call_syntax.h"

namespace ridge::grammar {
namespace {

constexpr uint32_t kLongestId = 40;

}  // namespace

CallTerms::CallTerms(Terms& terms, const ReplyRules& rules, const ReplySchemas& schemas, Fidelity fidelity)
    : terms_(terms), rules_(rules) {
  std::unordered_set<std::string_view> names;
  for (size_t i = 0; i < rules.tools.size(); ++i) {
    const Tool& tool = rules.tools[i];
    if (names.insert(tool.name).second) callables_.push_back({tool.name, arguments(tool, schemas.tools[i], fidelity)});
  }
}

Term CallTerms::arguments(const Tool& tool, const Schema& schema, Fidelity fidelity) {
  if (tool.strict) {
    const Term enforced = arguments_under(schema, true);
    if (enforced != kNothing) return enforced;
    throw InputError("no arguments can meet the schema of the tool '{}'; correct it", printable(tool.name));
  }
  // Agents declare dozens of tools, so these terms are made only when their tool is called.
  return terms_.later([this, &schema, fidelity] {
    terms_.spend(kBriefWork);  // the schema's own checks are not counted, and may be long
    const Term enforced =
        fidelity < Fidelity::AnyArguments ? arguments_under(schema, fidelity == Fidelity::Whole) : kNothing;
    return enforced != kNothing ? enforced : arguments_under(any_schema_, false);
  });
}

Term CallTerms::arguments_under(const Schema& schema, bool follows_patterns) {
  const Notation notation = rules_.call_format == CallFormat::Gemma ? Notation::Gemma : Notation::Standard;
  ValueTerms& values = values_.emplace_back(terms_, schema, ValueStyle{PropertyOrder::Any, notation, follows_patterns});
  const XmlTags* tags = xml_tags_of(rules_.call_format);
  return tags != nullptr ? xml_parameters(terms_, values, *tags) : values.json(schema.root(), kObject);
}

Term CallTerms::tool_names(Spelling spelling) {
  std::vector<std::string> names;
  names.reserve(callables_.size());
  for (const Callable& tool : callables_) names.push_back(spelt(tool.name, spelling));
  return terms_.one_of_texts(std::move(names));
}

Term CallTerms::trigger() {
  if (callables_.empty()) return kNothing;
  const CallFormat format = rules_.call_format;
  const Term opening = terms_.text(opening_of(format));
  if (format == CallFormat::Gemma || format == CallFormat::Mistral) return opening;
  if (format == CallFormat::Llama) {
    const Term spaces = terms_.repeat(terms_.one_of(kWhiteSpace)), quote = terms_.text("\"");
    const auto member = [&](std::string_view name, Term value) {
      return terms_.sequence({terms_.text("{"), spaces, terms_.text(name), spaces, terms_.text(":"), spaces, value});
    };
    return terms_.choice({opening, member("\"type\"", terms_.text("\"function\"")),
                          member("\"name\"", terms_.sequence({quote, tool_names(Spelling::Escaped), quote})),
                          member("\"parameters\"", kEmpty), member("\"arguments\"", kEmpty)});
  }
  const Term tagged = terms_.sequence({opening, terms_.repeat(terms_.one_of(" \t\r")), terms_.one_of("\n<{")});
  if (format == CallFormat::Hermes) return tagged;
  return terms_.choice(
      {tagged, terms_.sequence({terms_.text(kXmlTags.function_opening), tool_names(Spelling::Raw), terms_.text(">")})});
}

Term CallTerms::call(bool may_lack_tag) {
  const CallFormat format = rules_.call_format;
  if (is_addressed(format)) {
    std::vector<Term> options;
    options.reserve(callables_.size());
    for (const Callable& tool : callables_)
      options.push_back(format == CallFormat::Atem ? atem_call(tool) : harmony_call(tool));
    return terms_.choice(std::move(options));
  }
  const Term opening = terms_.text(opening_of(format));
  if (format == CallFormat::Mistral) return terms_.sequence(opening, mistral_call());
  if (format == CallFormat::Gemma) {
    return terms_.sequence(
        {opening, terms_.text(kGemmaCallWord), named_arguments(Spelling::Raw, kEmpty), terms_.text(kGemmaCallClosing)});
  }
  const Term newline = terms_.optional(terms_.text("\n")), space = gap(terms_);
  const Term closing = terms_.sequence(newline, terms_.text(kCallClosing));
  if (format == CallFormat::Xml) {
    const Term function =
        terms_.sequence(terms_.text(kXmlTags.function_opening), named_arguments(Spelling::Raw, terms_.text(">\n")));
    const Term untagged = may_lack_tag ? terms_.sequence(function, terms_.optional(closing)) : kNothing;
    return terms_.choice({terms_.sequence({opening, newline, function, closing}), untagged});
  }
  const Term open = terms_.text("{"), close = terms_.sequence(space, terms_.text("}"));
  if (format == CallFormat::Hermes) {
    return terms_.sequence({opening, newline, open, json_members("\"arguments\":"), close, closing});
  }
  const Term type = terms_.sequence({space, terms_.text("\"type\":"), space, terms_.text("\"function\",")});
  return terms_.sequence(
      {terms_.optional(opening), open, terms_.optional(type), json_members("\"parameters\":"), close});
}

// Older and newer Mistral models use different formats, and write call ids that the server does not need.
Term CallTerms::mistral_call() {
  const CharacterSet letters{{'0', '9'}, {'A', 'Z'}, {'a', 'z'}, {'_', '_'}, {'-', '-'}};
  const Term id = terms_.repeat(character_in(terms_, letters, Spelling::Raw), {1, kLongestId});
  const Term between = terms_.sequence(terms_.optional(terms_.sequence(terms_.text(kMistralCallId), id)),
                                       terms_.text(kMistralArguments));

  const Term space = gap(terms_), comma = terms_.text(","), quote = terms_.text("\"");
  const Term id_member = terms_.sequence({comma, space, terms_.text("\"id\":"), space, quote, id, quote});
  const Term item = terms_.sequence(
      {space, terms_.text("{"), json_members("\"arguments\":"), terms_.optional(id_member), space, terms_.text("}")});
  const Term more = rules_.parallel_calls ? terms_.repeat(terms_.sequence(comma, item)) : kEmpty;
  const Term list =
      terms_.sequence({terms_.optional(terms_.text(" ")), terms_.text("["), item, more, space, terms_.text("]")});
  return terms_.choice({named_arguments(Spelling::Raw, between), list});
}

// Templates write the recipient before the channel, and models mostly after it.
Term CallTerms::harmony_call(const Callable& tool) {
  const Term recipient = terms_.text(format_text("{}{}{}", kRecipient, rules_.messages->tool_prefix, tool.name));
  const Term channel = terms_.text("<|channel|>commentary");
  return terms_.sequence({terms_.choice({terms_.sequence(recipient, channel), terms_.sequence(channel, recipient)}),
                          terms_.optional(terms_.one_of_texts({" json", " <|constrain|>json", "<|constrain|>json"})),
                          terms_.text(kMessageBody), tool.arguments});
}

Term CallTerms::atem_call(const Callable& tool) {
  const std::string header = format_text("{}{}{}{}", kRecipient, rules_.messages->tool_prefix, tool.name, kMessageBody);
  const std::string function = format_text("{}{}{}", kAtemTags.function_opening, tool.name, kAtemTags.after_name);
  return terms_.sequence({terms_.text(format_text("{}{}\n{}\n", header, kAtemTags.opening, function)), tool.arguments,
                          terms_.text(format_text("\n{}", kAtemTags.closing))});
}

Term CallTerms::json_members(std::string_view key) {
  const Term space = gap(terms_);
  const Term between = terms_.sequence({terms_.text("\","), space, terms_.text(key), space});
  return terms_.sequence(
      {space, terms_.text("\"name\":"), space, terms_.text("\""), named_arguments(Spelling::Escaped, between)});
}

Term CallTerms::named_arguments(Spelling spelling, Term between) {
  std::vector<Term> options;
  options.reserve(callables_.size());
  for (const auto& [name, arguments] : callables_) {
    options.push_back(terms_.sequence({terms_.text(spelt(name, spelling)), between, arguments}));
  }
  return terms_.choice(std::move(options));
}

}  // namespace ridge::grammar
