#include "text/grammar/schema.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>
#include <set>

#include "base/utf8.h"
#include "text/grammar/pattern.h"
#include "text/jinja/printing.h"

namespace ridge::grammar {
namespace {

constexpr int kMaxComparisonDepth = 8;

// Unlike in Python, true is not 1.
bool same_json(const Json& a, const Json& b) {
  if (type_of(a) != type_of(b)) return false;
  if (a.is_list()) return std::equal(a.list().begin(), a.list().end(), b.list().begin(), b.list().end(), same_json);
  if (!a.is_dict()) return type_of(a) & kNumber ? number_in(a) == number_in(b) : a == b;
  return a.dict().size() == b.dict().size() && std::all_of(a.dict().begin(), a.dict().end(), [&](const auto& entry) {
           const Json* other = b.dict().find(entry.first);
           return other && same_json(entry.second, *other);
         });
}

bool are_apart(Count a, Count b) { return a.most < b.least || b.most < a.least; }

bool lies_below(const std::optional<Bound>& high, const std::optional<Bound>& low) {
  if (!high || !low) return false;
  return high->value < low->value || (high->value == low->value && (high->is_exclusive || low->is_exclusive));
}

}  // namespace

std::optional<Json> read_json(std::string_view text, int max_depth) {
  // The parser would stop at a NUL, and skip a byte order mark.
  if (text.find('\0') != std::string_view::npos || text.starts_with('\xEF')) return std::nullopt;
  try {
    return jinja::parse_json(text, jinja::Author::Publisher, max_depth);
  } catch (const jinja::Failure&) {
    return std::nullopt;
  }
}

std::string write_json(const Json& value) {
  return to_json(value, {.item_separator = MarkedText::trusted(", "), .key_separator = MarkedText::trusted(": ")})
      .str();
}

std::optional<long double> number_in(const Json& value) {
  if (value.kind() == Json::Kind::Integer) return value.integer();
  if (value.kind() == Json::Kind::Real) return value.real();
  if (const auto* large = object_as<jinja::LongInteger>(value)) return std::strtold(large->digits().c_str(), nullptr);
  return std::nullopt;
}

Types type_of(const Json& value) {
  if (const auto number = number_in(value)) return *number == std::floor(*number) ? kInteger : kFraction;
  if (value.is_text()) return kString;
  if (value.is_list()) return kArray;
  if (value.is_dict()) return kObject;
  return value.is_none() ? kNull : kBoolean;
}

const Property* Shape::find(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : &*found;
}

SchemaId Shape::schema_of(std::string_view name) const {
  const Property* property = find(name);
  return property ? property->schema : other_values;
}

void Schema::spend(uint64_t steps) const {
  if (steps > allowance_) throw TooIntricate("the schema is too large to enforce; simplify it");
  allowance_ -= steps;
}

void Schema::renew_allowance(uint64_t steps) const {
  allowance_ = steps;
  patterns_.renew_allowance(steps);
}

std::optional<Term> Schema::compiled(const std::string& pattern) const {
  if (const auto known = compiled_.find(pattern); known != compiled_.end()) return known->second;
  const std::optional<Term> term = pattern_term(patterns_, pattern, Spelling::Raw);
  return compiled_[pattern] = term;
}

std::vector<std::string> Schema::names_holding(std::string_view bytes) const {
  std::set<std::string_view> found;
  for (const Shape& shape : parts_ | std::views::join) {
    for (const Property& property : shape.properties) {
      if (property.name.find_first_of(bytes) != std::string::npos) found.insert(property.name);
    }
  }
  // A name sorts after those that it begins with.
  return {found.rbegin(), found.rend()};
}

bool Schema::admits(SchemaId id, const Json& value) const {
  return id == kAnySchema || std::ranges::any_of(parts_[id], [&](const Shape& shape) { return admits(shape, value); });
}

bool Schema::admits(const Shape& shape, const Json& value) const {
  const auto is_same = [&](const Json& listed) {
    spend();
    return same_json(listed, value);
  };
  return (!shape.values || std::ranges::any_of(*shape.values, is_same)) && fits(shape, value);
}

bool Schema::fits(const Shape& shape, const Json& value) const {
  spend();
  const Types type = type_of(value);
  if (!(shape.types & type)) return false;
  if (type & kNumber) return shape.number.holds(*number_in(value));
  if (type == kString) return fits_string(shape, value.str());
  if (type == kObject) return fits_object(shape, value.dict());
  if (type != kArray) return true;
  size_t index = 0;
  return shape.item_count.holds(value.list().size()) && std::ranges::all_of(value.list(), [&](const Json& item) {
           return admits(shape.schema_of_item(index++), item);
         });
}

bool Schema::fits_string(const Shape& shape, const std::string& text) const {
  return shape.length.holds(unicode::count_characters(text)) &&
         std::ranges::all_of(shape.patterns, [&](const std::string& pattern) {
           return patterns_.may_end(patterns_.after(*compiled(pattern), text));
         });
}

bool Schema::fits_object(const Shape& shape, const jinja::Dict& members) const {
  spend((members.size() + 1) * shape.properties.size() / 8);
  for (const Property& property : shape.properties) {
    if (property.is_required && !members.find(property.name)) return false;
  }
  for (const auto& [name, value] : members) {
    if (!admits(shape.names, name) || !admits(shape.schema_of(name.str()), value)) return false;
  }
  return shape.property_count.holds(members.size());
}

bool Schema::may_admit(SchemaId judge, SchemaId written, int depth) const {
  if (depth > kMaxComparisonDepth) return true;
  for (const Shape& a : shapes(judge)) {
    for (const Shape& b : shapes(written)) {
      if (may_admit(a, b, depth)) return true;
    }
  }
  return false;
}

bool Schema::may_admit(const Shape& judge, const Shape& written, int depth) const {
  spend(1 + judge.properties.size() * written.properties.size() / 8);
  if (const auto& values = written.values ? written.values : judge.values) {
    return std::ranges::any_of(*values,
                               [&](const Json& value) { return admits(judge, value) && admits(written, value); });
  }
  const Types types = judge.types & written.types;
  const bool numbers_meet =
      !lies_below(judge.number.high, written.number.low) && !lies_below(written.number.high, judge.number.low);
  if (types & (kNull | kBoolean) || (types & kNumber && numbers_meet)) return true;
  if (types & kString && !are_apart(judge.length, written.length)) return true;
  if (types & kArray && !are_apart(judge.item_count, written.item_count)) {
    const bool may_be_empty = judge.item_count.least == 0 && written.item_count.least == 0;
    if (may_be_empty || may_admit(judge.schema_of_item(0), written.schema_of_item(0), depth + 1)) return true;
  }
  const auto may_agree = [&](const Property& property) {
    if (!property.is_required) return true;
    return (written.invites_others || written.find(property.name)) &&
           may_admit(judge.schema_of(property.name), written.schema_of(property.name), depth + 1);
  };
  return types & kObject && std::ranges::all_of(judge.properties, may_agree) &&
         std::ranges::all_of(written.properties, may_agree);
}

}  // namespace ridge::grammar
