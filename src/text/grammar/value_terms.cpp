#include "text/grammar/value_terms.h"

#include <algorithm>
#include <utility>

#include "text/grammar/pattern.h"
#include "text/reply/reply_rules.h"

namespace ridge::grammar {
namespace {

constexpr uint32_t kMaxIndent = 40;
// The most unlisted properties before a required one, where the order is free. Without a limit, a model that cannot
// guess the required name would add them for ever.
constexpr uint32_t kMaxEarlyOthers = 8;
constexpr uint64_t kWorkOfListedValue = 4;

}  // namespace

Term gap(Terms& terms) {
  const Term indent = terms.repeat(terms.one_of(" \t"), {0, kMaxIndent});
  return terms.choice({kEmpty, terms.text(" "), terms.sequence(terms.text("\n"), indent)});
}

struct ValueTerms::Object {
  struct Member {
    Term text;
    bool is_required;
  };

  std::vector<Member> listed;
  Term other = kNothing;
  Count count;
  Term separator = kEmpty;
  Term closing = kNothing;
};

struct ValueTerms::Progress {
  std::vector<bool> is_past;  // for each listed member: written, or skipped
  uint32_t listed = 0;        // how many were written
  uint32_t others = 0;
};

ValueTerms::ValueTerms(Terms& terms, const Schema& schema, ValueStyle style)
    : terms_(terms),
      schema_(schema),
      order_(style.order),
      notation_(style.notation),
      follows_patterns_(style.follows_patterns),
      spelling_(notation_ == Notation::Standard ? Spelling::Escaped : Spelling::Raw),
      gap_(notation_ == Notation::Standard ? gap(terms) : kEmpty),
      values_(schema_.size(), kNothing) {
  schema_.renew_allowance();
  object_syntax_ = {
      .member = [this](Term name, SchemaId value) { return terms_.sequence({named(name), gap_, values_[value]}); },
      .names = spelling_,
      .separator = terms.text(","),
      .closing = terms.sequence(gap_, terms.text("}")),
  };
  if (notation_ == Notation::Gemma) {
    const CharacterSet barred{{0, ' '}, {',', ','}, {':', ':'}, {'<', '<'}, {'{', '{'}, {'}', '}'}};
    object_syntax_.other_names = terms.repeat(character_in(terms, complement(barred), Spelling::Raw), {1});
  }
  find_possible_values();
}

Term ValueTerms::quoted(Term text) {
  const Term quote = terms_.text(notation_ == Notation::Standard ? "\"" : kGemmaQuote);
  return terms_.sequence(
      {quote, notation_ == Notation::Standard ? text : terms_.except(text, terms_.containing(quote)), quote});
}

Term ValueTerms::named(Term name) {
  return terms_.sequence({gap_, notation_ == Notation::Standard ? quoted(name) : name, terms_.text(":")});
}

// A recursive schema may demand endless nesting, so a part counts as possible only once what it needs does.
void ValueTerms::find_possible_values() {
  const auto mark = [&](SchemaId id) { values_[id] = terms_.later([this, id] { return json(id, kAllTypes); }); };
  for (SchemaId id = 0; id < schema_.size(); ++id) {
    bool has_scalar = false;
    for (const Shape& shape : schema_.shapes(id)) has_scalar |= scalars(shape, kAllTypes) != kNothing;
    if (has_scalar) mark(id);
  }
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (SchemaId id = schema_.size(); id-- > 0;) {
      const auto is_possible = [&](const Shape& shape) { return has_container(shape); };
      if (values_[id] != kNothing || std::ranges::none_of(schema_.shapes(id), is_possible)) continue;
      mark(id);
      has_grown = true;
    }
  }
}

bool ValueTerms::has_container(const Shape& shape) {
  return !shape.values && ((shape.types & kArray && array(shape) != kNothing) ||
                           (shape.types & kObject && object(shape, object_syntax_) != kNothing));
}

Term ValueTerms::json(SchemaId id, Types types) {
  std::vector<Term> options;
  for (const Shape& shape : schema_.shapes(id)) {
    options.push_back(scalars(shape, types));
    if (!shape.values && shape.types & types & kArray) options.push_back(array(shape));
  }
  if (types & kObject) options.push_back(terms_.sequence(terms_.text("{"), objects(id, object_syntax_)));
  return terms_.choice(std::move(options));
}

// Listed values count as scalars, since they need no other part of the schema.
Term ValueTerms::scalars(const Shape& shape, Types types) {
  types &= shape.types;
  std::vector<Term> options;
  if (types & kString) options.push_back(quoted(strings(shape, spelling_)));
  if (shape.values) {
    std::vector<std::string> words;
    for (const Json* value : listed_values(shape, types & ~kString)) {
      if (type_of(*value) & (kArray | kObject)) {
        options.push_back(literal(*value));
      } else {
        words.push_back(write_json(*value));
      }
    }
    options.push_back(terms_.one_of_texts(std::move(words)));
    return terms_.choice(std::move(options));
  }
  if (types & kNull) options.push_back(terms_.text("null"));
  if (types & kBoolean) options.push_back(terms_.choice({terms_.text("true"), terms_.text("false")}));
  if (types & kNumber) options.push_back(number_term(terms_, shape.number, types & kFraction));
  return terms_.choice(std::move(options));
}

Term ValueTerms::strings(SchemaId id, Spelling spelling) {
  std::vector<Term> options;
  for (const Shape& shape : schema_.shapes(id)) {
    if (shape.types & kString) options.push_back(strings(shape, spelling));
  }
  return terms_.choice(std::move(options));
}

Term ValueTerms::strings(const Shape& shape, Spelling spelling) {
  if (shape.values) {
    std::vector<std::string> texts;
    for (const Json* value : listed_values(shape, kString)) texts.push_back(spelt(value->str(), spelling));
    return terms_.one_of_texts(std::move(texts));
  }
  const bool has_patterns = follows_patterns_ && !shape.patterns.empty();
  // With one spelling for each character, no escape can slip past a pattern.
  const bool is_any_json = spelling == Spelling::Escaped && !has_patterns;
  Term text = terms_.repeat(is_any_json ? any_json_character(terms_) : any_character(terms_, spelling), shape.length);
  if (!has_patterns) return text;
  for (const std::string& pattern : shape.patterns) text = terms_.both(text, *pattern_term(terms_, pattern, spelling));
  return text;
}

std::vector<const Json*> ValueTerms::listed_values(const Shape& shape, Types types) {
  terms_.spend(kWorkOfListedValue * shape.values->size());
  std::vector<const Json*> values;
  for (const Json& value : *shape.values) {
    if (type_of(value) & types && schema_.fits(shape, value)) values.push_back(&value);
  }
  return values;
}

Term ValueTerms::literal(const Json& value) {
  if (value.is_text()) return quoted(terms_.text(spelt(value.str(), spelling_)));
  if (!value.is_list() && !value.is_dict()) return terms_.text(write_json(value));
  std::vector<Term> parts;
  for (const Json& item : jinja::Items(value)) {
    const Term name = value.is_dict() ? named(terms_.text(spelt(item.str(), spelling_))) : kEmpty;
    const Term content = literal(value.is_dict() ? *value.dict().find(item) : item);
    parts.push_back(terms_.sequence({terms_.text(parts.empty() ? "" : ","), name, gap_, content}));
  }
  Term rest = terms_.sequence(gap_, terms_.text(value.is_dict() ? "}" : "]"));
  for (size_t i = parts.size(); i-- > 0;) rest = terms_.sequence(parts[i], rest);
  return terms_.sequence(terms_.text(value.is_dict() ? "{" : "["), rest);
}

Term ValueTerms::array(const Shape& shape) {
  const auto [least, most] = shape.item_count;
  if (least > most) return kNothing;
  const auto item = [&](uint32_t index) {
    return terms_.sequence({terms_.text(index == 0 ? "" : ","), gap_, values_[shape.schema_of_item(index)]});
  };
  // The first item has no comma, so it is spelt out like those that have schemas of their own.
  const auto apart = static_cast<uint32_t>(std::min<size_t>(std::max<size_t>(shape.leading_items.size(), 1), most));
  Term rest = terms_.repeat(item(apart), {least - std::min(least, apart), most == kUnbounded ? most : most - apart});
  for (uint32_t index = apart; index-- > 0;) {
    rest = terms_.choice({terms_.sequence(item(index), rest), index >= least ? kEmpty : kNothing});
  }
  return terms_.sequence({terms_.text("["), rest, gap_, terms_.text("]")});
}

Term ValueTerms::objects(SchemaId id, const ObjectSyntax& syntax) {
  std::vector<Term> options;
  for (const Shape& shape : schema_.shapes(id)) {
    if (!shape.values && shape.types & kObject) options.push_back(object(shape, syntax));
  }
  return terms_.choice(std::move(options));
}

Term ValueTerms::other_names(const Shape& shape, const ObjectSyntax& syntax) {
  if (!shape.invites_others || values_[shape.other_values] == kNothing) return kNothing;
  std::vector<std::string> listed;
  listed.reserve(shape.properties.size());
  for (const Property& property : shape.properties) listed.push_back(spelt(property.name, syntax.names));
  // With one spelling for each name, no escape can disguise a listed one.
  Term names = terms_.repeat(any_character(terms_, syntax.names));
  if (shape.names != kAnySchema) names = terms_.both(names, strings(shape.names, syntax.names));
  return terms_.except(terms_.both(names, syntax.other_names), terms_.one_of_texts(std::move(listed)));
}

Term ValueTerms::object(const Shape& shape, const ObjectSyntax& syntax) {
  const Term other = syntax.member(other_names(shape, syntax), shape.other_values);
  Object object{
      .other = other, .count = shape.property_count, .separator = syntax.separator, .closing = syntax.closing};
  size_t required = 0;
  for (const Property& property : shape.properties) {
    const Term name = terms_.text(spelt(property.name, syntax.names));
    const bool is_allowed = schema_.admits(shape.names, Json::trusted(property.name));
    const Term text = is_allowed ? syntax.member(name, property.schema) : kNothing;
    if (text == kNothing && property.is_required) return kNothing;
    if (text != kNothing) object.listed.push_back({text, property.is_required});
    required += property.is_required;
  }
  const size_t available = object.listed.size() + (other != kNothing);
  if (std::max<size_t>(required, object.count.least) > std::min<size_t>(available, object.count.most)) return kNothing;
  const Progress start{std::vector<bool>(object.listed.size())};
  return terms_.later(
      [this, start, shared = std::make_shared<const Object>(std::move(object))] { return members(shared, start); });
}

// Offers only members after which the object can still be finished. There are too many orders to enumerate, so what
// follows a member is built when a reply gets there.
Term ValueTerms::members(const std::shared_ptr<const Object>& object, const Progress& progress) {
  const auto [least, most] = object->count;
  size_t owed = 0, left = 0;
  for (size_t i = 0; i < object->listed.size(); ++i) {
    left += !progress.is_past[i];
    owed += !progress.is_past[i] && object->listed[i].is_required;
  }
  const size_t written = progress.listed + progress.others;
  const size_t distinct = progress.listed + (progress.others > 0);
  const size_t reachable = progress.listed + (object->other != kNothing);  // with none of those left
  const bool has_room = written + owed < most;
  const auto shared = std::make_shared<const Progress>(progress);

  std::vector<Term> options;
  for (size_t i = 0; i < object->listed.size() && reachable + left >= least; ++i) {
    if (progress.is_past[i]) continue;
    const auto [text, is_required] = object->listed[i];
    const auto rest = [this, object, shared, i] {
      Progress next = *shared;
      std::fill(next.is_past.begin() + (order_ == PropertyOrder::Any ? i : 0), next.is_past.begin() + i + 1, true);
      ++next.listed;
      return members(object, next);
    };
    if (is_required || has_room) options.push_back(terms_.sequence(text, terms_.later(rest)));
    if (order_ == PropertyOrder::AsListed && is_required) break;
    if (order_ == PropertyOrder::AsListed) --left;
  }
  const bool may_stray = owed == 0 || (order_ == PropertyOrder::Any && progress.others < kMaxEarlyOthers);
  // A second unlisted name may repeat the first, so it is allowed only once minProperties is met.
  if (has_room && may_stray && (progress.others == 0 || distinct >= least)) {
    const auto rest = [this, object, shared] {
      return members(object, {shared->is_past, shared->listed, shared->others + 1});
    };
    options.push_back(terms_.sequence(object->other, terms_.later(rest)));
  }
  const Term more = terms_.sequence(written == 0 ? kEmpty : object->separator, terms_.choice(std::move(options)));
  return terms_.choice({more, owed == 0 && distinct >= least ? object->closing : kNothing});
}

}  // namespace ridge::grammar
