#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <memory>
#include <string>

namespace ridge::grammar {
namespace {

constexpr uint32_t kIntegerDigits = 19;
constexpr uint32_t kFreeFractionDigits = 17;
constexpr uint32_t kExactDigits = 15;  // decimals this short round to distinct doubles

struct Digits {
  std::string whole;
  std::string fraction;  // does not end in 0
};

Digits digits_of(long double magnitude) {
  std::array<char, 400> buffer{};
  char *const first = buffer.data(), *const last = first + buffer.size();
  magnitude = std::fabs(magnitude);
  char* const end = magnitude == std::floor(magnitude)
                        ? std::to_chars(first, last, magnitude, std::chars_format::fixed, 0).ptr
                        : std::to_chars(first, last, static_cast<double>(magnitude), std::chars_format::fixed).ptr;
  char* const point = std::find(first, end, '.');
  return {{first, point}, {std::min(point + 1, end), end}};
}

Term whole_part(Terms& terms, uint32_t digits) {
  const Term more = terms.repeat(terms.range('0', '9'), {0, digits - 1});
  return terms.choice({terms.text("0"), terms.sequence(terms.range('1', '9'), more)});
}

// The unsigned decimals, without exponent, that exceed a non-negative bound, or equal it unless it is exclusive.
Term above(Terms& terms, const Bound& bound) {
  const auto [whole, fraction] = digits_of(bound.value);
  const Term digit = terms.range('0', '9');
  const auto compare = [&](char expected, Term if_larger, Term if_equal) {
    return terms.choice({terms.sequence(terms.range(expected + 1, '9'), if_larger),
                         terms.sequence(terms.range(expected, expected), if_equal)});
  };
  const auto at_least = [&](size_t digits) {
    const auto count = static_cast<uint32_t>(digits);
    return terms.sequence(terms.repeat(digit, {count, count}), kAnything);
  };
  Term rest = bound.is_exclusive ? terms.containing(terms.range('1', '9')) : kAnything;
  for (size_t i = fraction.size(); i-- > 0;) rest = compare(fraction[i], kAnything, rest);
  rest = terms.choice({terms.sequence(terms.text("."), rest), terms.may_end(rest) ? kEmpty : kNothing});
  for (size_t i = whole.size(); i-- > 0;) rest = compare(whole[i], at_least(whole.size() - 1 - i), rest);
  return terms.choice({rest, at_least(whole.size() + 1)});
}

// One state for each remainder.
Term multiples_of(Terms& terms, uint32_t divisor) {
  const auto states = std::make_shared<std::vector<Term>>();
  for (uint32_t remainder = 0; remainder < divisor; ++remainder) {
    const auto make = [&terms, states, remainder, divisor] {
      std::vector<Term> options{remainder == 0 ? kEmpty : kNothing};
      for (uint8_t digit = 0; digit < 10; ++digit) {
        const Term next = (*states)[(remainder * 10 + digit) % divisor];
        options.push_back(terms.sequence(terms.range('0' + digit, '0' + digit), next));
      }
      return terms.choice(std::move(options));
    };
    states->push_back(terms.later(make, remainder == 0));
  }
  return states->front();
}

Term magnitudes(Terms& terms, const Bound& low, const std::optional<Bound>& high, bool allows_fractions) {
  if (high && high->value < low.value) return kNothing;
  Term syntax = whole_part(terms, std::max<uint32_t>(kIntegerDigits, digits_of(low.value).whole.size() + 1));
  if (allows_fractions) {
    const Term digits = terms.repeat(terms.range('0', '9'), {1, kExactDigits});
    const auto zeros = static_cast<uint32_t>(high ? digits_of(high->value).fraction.size() : 0);
    const Term small = terms.sequence({terms.text("0."), terms.repeat(terms.text("0"), {0, zeros}), digits});
    const Term other = terms.both(terms.sequence({whole_part(terms, kExactDigits), terms.text("."), digits}),
                                  terms.repeat(terms.range('.', '9'), {0, kExactDigits + 1}));
    syntax = terms.choice({syntax, small, other});
  }
  const Term beyond = high ? above(terms, {high->value, !high->is_exclusive}) : kNothing;
  return terms.except(terms.both(syntax, above(terms, low)), beyond);
}

std::optional<Bound> negated(const std::optional<Bound>& bound) {
  return bound ? std::optional(Bound{-bound->value, bound->is_exclusive}) : std::nullopt;
}

}  // namespace

bool NumberLimits::holds(long double value) const {
  if (low && (low->is_exclusive ? value <= low->value : value < low->value)) return false;
  if (high && (high->is_exclusive ? value >= high->value : value > high->value)) return false;
  return multiple == 0 || std::fmod(value, multiple) == 0;
}

Term number_term(Terms& terms, const NumberLimits& limits, bool allows_fractions) {
  if (!limits.low && !limits.high && limits.multiple == 0) {
    const Term digit = terms.range('0', '9');
    const Term integer = terms.sequence(terms.optional(terms.text("-")), whole_part(terms, kIntegerDigits));
    const Term fraction = terms.sequence(terms.text("."), terms.repeat(digit, {1, kFreeFractionDigits}));
    const Term exponent =
        terms.sequence({terms.one_of("eE"), terms.optional(terms.one_of("+-")), terms.repeat(digit, {1, 2})});
    return allows_fractions ? terms.sequence({integer, terms.optional(fraction), terms.optional(exponent)}) : integer;
  }
  const Term multiples = limits.multiple > 1 ? multiples_of(terms, limits.multiple) : kAnything;
  const auto side = [&](const std::optional<Bound>& low, const std::optional<Bound>& high, bool has_zero) {
    const bool starts_at_zero = !low || low->value < 0 || (low->value == 0 && !has_zero);
    const Bound start = starts_at_zero ? Bound{0, !has_zero} : *low;
    return terms.both(magnitudes(terms, start, high, allows_fractions && limits.multiple == 0), multiples);
  };
  return terms.choice({side(limits.low, limits.high, true),
                       terms.sequence(terms.text("-"), side(negated(limits.high), negated(limits.low), false))});
}

}  // namespace ridge::grammar
