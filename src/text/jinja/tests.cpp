// Jinja's tests, as in `x is defined`.

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using Flavour = Value::Flavour;
using Kind = Value::Kind;

template <Kind Wanted>
Value has_kind(const Value& value, const Arguments& /*arguments*/) {
  return value.kind() == Wanted;
}

template <bool (*Predicate)(const Value&)>
Value satisfies(const Value& value, const Arguments& /*arguments*/) {
  return Predicate(value);
}

template <Operator Comparison>
Value compares(const Value& value, const Arguments& arguments) {
  return apply(Comparison, value, arguments.required(0, Comparison == Operator::In ? "seq" : "other"));
}

bool is_defined(const Value& value) { return value.is_defined(); }
bool is_true(const Value& value) { return value.is_same(true); }
bool is_false(const Value& value) { return value.is_same(false); }
bool is_long(const Value& value) { return object_as<LongInteger>(value) != nullptr; }
bool is_integer(const Value& value) { return value.kind() == Kind::Integer || is_long(value); }
bool is_number(const Value& value) { return value.is_number() || is_long(value); }
bool is_iterable(const Value& value) { return value.is_iterable(); }
bool is_escaped(const Value& value) { return value.flavour() == Flavour::Markup; }
bool is_callable(const Value& value) { return value.is_object() ? value.object().is_callable() : !value.is_defined(); }
bool is_odd(const Value& value) { return apply(Operator::Modulo, value, 2) == 1; }
bool is_even(const Value& value) { return apply(Operator::Modulo, value, 2) == 0; }
bool is_lower(const Value& value) { return is_all_in_case(to_text(value).str(), unicode::is_lower); }
bool is_upper(const Value& value) { return is_all_in_case(to_text(value).str(), unicode::is_upper); }
bool is_filter(const Value& value) { return value.is_text() && find_filter(value.str()); }
bool is_test(const Value& value) { return value.is_text() && tests().find(value.str()); }

// Anything with a length and items, so also a string or a dict, but no generator or view.
bool is_sequence(const Value& value) {
  return value.is_list() ? value.flavour() == Flavour::Plain || value.is_tuple() : value.is_iterable();
}

Value is_divisible(const Value& value, const Arguments& arguments) {
  return apply(Operator::Modulo, value, arguments.required(0, "num")) == 0;
}

Value is_same(const Value& value, const Arguments& arguments) { return value.is_same(arguments.required(0, "other")); }

}  // namespace

const BuiltinTable& tests() {
  static const BuiltinTable kTests = {
      {"!=", compares<Operator::NotEqual>},
      {"<", compares<Operator::Less>},
      {"<=", compares<Operator::LessOrEqual>},
      {"==", compares<Operator::Equal>},
      {">", compares<Operator::Greater>},
      {">=", compares<Operator::GreaterOrEqual>},
      {"boolean", has_kind<Kind::Bool>},
      {"callable", satisfies<is_callable>},
      {"defined", satisfies<is_defined>},
      {"divisibleby", is_divisible},
      {"eq", compares<Operator::Equal>},
      {"equalto", compares<Operator::Equal>},
      {"escaped", satisfies<is_escaped>},
      {"even", satisfies<is_even>},
      {"false", satisfies<is_false>},
      {"filter", satisfies<is_filter>},
      {"float", has_kind<Kind::Real>},
      {"ge", compares<Operator::GreaterOrEqual>},
      {"greaterthan", compares<Operator::Greater>},
      {"gt", compares<Operator::Greater>},
      {"in", compares<Operator::In>},
      {"integer", satisfies<is_integer>},
      {"iterable", satisfies<is_iterable>},
      {"le", compares<Operator::LessOrEqual>},
      {"lessthan", compares<Operator::Less>},
      {"lower", satisfies<is_lower>},
      {"lt", compares<Operator::Less>},
      {"mapping", has_kind<Kind::Dict>},
      {"ne", compares<Operator::NotEqual>},
      {"none", has_kind<Kind::None>},
      {"number", satisfies<is_number>},
      {"odd", satisfies<is_odd>},
      {"sameas", is_same},
      {"sequence", satisfies<is_sequence>},
      {"string", has_kind<Kind::Text>},
      {"test", satisfies<is_test>},
      {"true", satisfies<is_true>},
      {"undefined", has_kind<Kind::Undefined>},
      {"upper", satisfies<is_upper>},
  };
  return kTests;
}

}  // namespace ridge::jinja
