#include "text/jinja/formatting.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <optional>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// How to write one value. Both syntaxes lower to this.
struct Field {
  MarkedText fill = MarkedText::trusted(" ");
  char align = 0;  // < > ^, or = to pad after the sign
  char sign = 0;
  bool has_prefix = false;
  char grouping = 0;
  int64_t width = 0;
  std::optional<int64_t> precision;
  char type = 0;
};

bool is_one_of(char letter, std::string_view letters) { return letters.find(letter) != kNowhere; }

// Removes the first character if it is one of `letters`, and returns it or 0.
char take_one_of(std::string_view& text, std::string_view letters) {
  if (text.empty() || !is_one_of(text.front(), letters)) return 0;
  const char letter = text.front();
  text.remove_prefix(1);
  return letter;
}

std::optional<int64_t> take_number(std::string_view& text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

std::string_view take_until(std::string_view& text, std::string_view letters) {
  const std::string_view head = text.substr(0, text.find_first_of(letters));
  text.remove_prefix(head.size());
  return head;
}

std::string integer_digits(int64_t number, const Field& field) {
  const int base = is_one_of(field.type, "xX") ? 16 : field.type == 'o' ? 8 : field.type == 'b' ? 2 : 10;
  const uint64_t magnitude = number < 0 ? -static_cast<uint64_t>(number) : number;
  std::string digits(64, '\0');
  digits.resize(std::to_chars(digits.data(), digits.data() + digits.size(), magnitude, base).ptr - digits.data());
  if (field.type == 'X') std::ranges::transform(digits, digits.begin(), [](char digit) { return std::toupper(digit); });
  return pad(MarkedText::trusted(digits), field.precision.value_or(0), MarkedText::trusted("0"), Side::Left).str();
}

std::string real_digits(double number, const Field& field) {
  constexpr int kMaxPrecision = 500, kMaxWholeDigits = 320;
  if (field.type == 0 && !field.precision) return to_repr(std::abs(number)).str();
  const int64_t precision = field.precision.value_or(6);
  if (precision > kMaxPrecision) throw Failure("a format asks for more than {} digits", kMaxPrecision);
  spend(precision);
  const char type = field.type == '%' ? 'f' : field.type == 0 ? 'g' : field.type;
  const std::string pattern = std::string(field.has_prefix ? "%#.*" : "%.*") + type;
  std::string digits(precision + kMaxWholeDigits, '\0');
  digits.resize(std::snprintf(digits.data(), digits.size(), pattern.c_str(), static_cast<int>(precision),
                              std::abs(field.type == '%' ? number * 100 : number)));
  if (field.type == 0 && digits.find_first_of(".en") == kNowhere) digits += ".0";
  return field.type == '%' ? digits + '%' : digits;
}

MarkedText spell_number(const Value& number, const Field& field) {
  const bool is_whole = field.type == 0 ? number.is_integer() : is_one_of(field.type, "dxXob");
  std::string digits = is_whole ? integer_digits(number.integer(), field) : real_digits(number.real(), field);
  if (field.grouping) {
    for (size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size()); end > 3; end -= 3) {
      digits.insert(end - 3, 1, field.grouping);
    }
  }
  std::string lead = std::signbit(number.real()) ? "-" : field.sign == '+' ? "+" : field.sign == ' ' ? " " : "";
  if (field.has_prefix && is_one_of(field.type, "xXob")) lead += {'0', field.type};
  const int64_t width = field.align == '=' ? field.width - std::ssize(lead) : 0;
  MarkedText text = MarkedText::trusted(lead);
  text.append(pad(MarkedText::trusted(digits), width, field.fill, Side::Left));
  return text;
}

void write_field(TextBuilder& out, const Value& value, const Field& field) {
  const bool is_plain_bool = value.kind() == Value::Kind::Bool && field.width == 0;
  const bool is_numeric = field.type == 0 ? value.is_number() && !is_plain_bool : !is_one_of(field.type, "src");
  MarkedText text;
  if (is_numeric) {
    text = spell_number(value, field);
  } else if (field.type == 'c' && value.is_integer()) {
    std::string character;
    unicode::append(character, std::clamp<int64_t>(value.integer(), 0, UINT32_MAX));
    text = MarkedText::from_user(character);  // numbers carry no mark, so assume that a user chose it
  } else {
    text = field.type == 'r' ? to_repr(value) : to_text(value).text();
    if (field.precision) text = characters_of(text, 0, *field.precision);
  }
  const char align = field.align ? field.align : is_numeric ? '>' : '<';
  const int64_t margin = std::max<int64_t>(0, field.width - static_cast<int64_t>(count_characters(text.str())));
  const int64_t left = align == '<' ? 0 : align == '^' ? margin / 2 : margin;
  out.add_repeated(field.fill, left);
  out.add(text);
  out.add_repeated(field.fill, margin - left);
}

// [flags][width][.precision]type
Field take_percent_field(std::string_view& rest) {
  Field field{.align = '>'};
  bool has_zeros = false;
  while (const char flag = take_one_of(rest, "-+ #0")) {
    if (flag == '-') field.align = '<';
    if (flag == '+' || (flag == ' ' && !field.sign)) field.sign = flag;
    field.has_prefix |= flag == '#';
    has_zeros |= flag == '0';
  }
  field.width = take_number(rest).value_or(0);
  if (take_one_of(rest, ".")) field.precision = take_number(rest).value_or(0);
  field.type = take_one_of(rest, "srcdiuxXoeEfFgG");
  if (!field.type) throw Failure("a % format has no known type");
  if (is_one_of(field.type, "iu")) field.type = 'd';
  if (has_zeros && field.align == '>' && !is_one_of(field.type, "src")) {
    field.fill = MarkedText::trusted("0");
    field.align = '=';
  }
  return field;
}

// [[fill]align][sign][#][0][width][grouping][.precision][type]
Field parse_brace_field(const MarkedText& specification) {
  std::string_view rest = specification.str();
  Field field;
  const size_t fill_size = rest.empty() ? 0 : unicode::decode(rest, 0).size;
  if (fill_size < rest.size() && is_one_of(rest[fill_size], "<>^=")) {
    field.fill = specification.slice(0, fill_size);
    rest.remove_prefix(fill_size);
  }
  field.align = take_one_of(rest, "<>^=");
  field.sign = take_one_of(rest, "+- ");
  field.has_prefix = take_one_of(rest, "#") != 0;
  if (take_one_of(rest, "0")) {
    field.fill = MarkedText::trusted("0");
    if (!field.align) field.align = '=';
  }
  field.width = take_number(rest).value_or(0);
  field.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".")) field.precision = take_number(rest);
  field.type = take_one_of(rest, "scdxXobeEfFgG%");
  if (!rest.empty()) throw Failure("the format '{}' is malformed", specification.str());
  return field;
}

class BraceFormatter {
 public:
  explicit BraceFormatter(const Arguments& arguments) : arguments_(arguments) {}

  MarkedText format(const MarkedText& pattern) {
    const Nesting nesting;
    const std::string& all = pattern.str();
    spend_on_characters(all);
    TextBuilder out;
    size_t done = 0;
    for (size_t brace = 0; (brace = all.find_first_of("{}", done)) != kNowhere;) {
      const bool is_doubled = all[brace + 1] == all[brace];
      out.add(pattern, done, is_doubled ? brace + 1 : brace);
      done = is_doubled ? brace + 2 : end_of_field(all, brace);
      if (!is_doubled) replace_field(out, pattern.slice(brace + 1, done - 1));
    }
    out.add(pattern, done, all.size());
    return out.take();
  }

 private:
  static size_t end_of_field(std::string_view pattern, size_t position) {
    for (int open = 0; position < pattern.size() && open >= 0; ++position) {
      if (pattern[position] == '{') ++open;
      if (pattern[position] == '}' && --open == 0) return position + 1;
    }
    throw Failure("a format has an unmatched brace");
  }

  // name[.attribute][[key]]
  Value take_value(std::string_view& rest) {
    std::string_view name = take_until(rest, ".[!:");
    const int64_t position = name.empty() ? next_++ : take_number(name).value_or(INT64_MAX);
    Value value = arguments_.required(position, name);
    while (const char access = take_one_of(rest, ".[")) {
      std::string_view key = take_until(rest, access == '.' ? ".[!:" : "]");
      if (access == '.') {
        value = get_attribute(value, key);
      } else {
        const auto index = take_number(key);
        value = get_item(value, index ? Value(*index) : Value::trusted(key));
        take_one_of(rest, "]");
      }
    }
    return value;
  }

  void replace_field(TextBuilder& out, const MarkedText& field) {
    std::string_view rest = field.str();
    Value value = take_value(rest);
    if (take_one_of(rest, "!")) value = take_one_of(rest, "rs") == 'r' ? to_repr(value) : to_text(value);
    take_one_of(rest, ":");
    write_field(out, value, parse_brace_field(format(field.slice(field.size() - rest.size(), field.size()))));
  }

  const Arguments& arguments_;
  int64_t next_ = 0;
};

}  // namespace

MarkedText format_with_percent(const MarkedText& pattern, const Value& values) {
  const Arguments arguments{values.is_tuple() ? Items(values).list() : List{values}};
  spend_on_characters(pattern.str());
  TextBuilder out;
  size_t used = 0;
  for (std::string_view rest = pattern.str(); !rest.empty();) {
    const size_t begin = pattern.size() - rest.size();
    const size_t end = begin + take_until(rest, "%").size();
    out.add(pattern, begin, end);
    if (!take_one_of(rest, "%")) break;
    if (take_one_of(rest, "%")) {
      out.add(pattern, end, end + 1);
      continue;
    }
    const bool is_named = take_one_of(rest, "(") != 0;
    const Value* value = is_named ? values.dict().find(take_until(rest, ")")) : arguments.find(used++, "");
    if (!value) throw Failure("a % format lacks an argument");
    if (is_named) take_one_of(rest, ")");
    const Field field = take_percent_field(rest);
    const bool truncates = field.type == 'd' && !value->is_integer();
    write_field(out, truncates ? truncate_to_integer(value->real()) : *value, field);
  }
  if (used < arguments.positional.size() && !values.is_dict()) throw Failure("a % format has too many arguments");
  return out.take();
}

MarkedText format_with_braces(const MarkedText& pattern, const Arguments& arguments) {
  return BraceFormatter(arguments).format(pattern);
}

}  // namespace ridge::jinja
