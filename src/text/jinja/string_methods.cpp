// The methods of Python's str.

#include <algorithm>

#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using unicode::Case;

constexpr size_t kNowhere = std::string_view::npos;

template <MarkedText (*Convert)(const MarkedText&)>
Value converted(const Value& text, const Arguments& /*arguments*/) {
  return Convert(text.text());
}

MarkedText to_title(const MarkedText& text) {
  return change_case(text,
                     [](char32_t before, char32_t) { return unicode::is_cased(before) ? Case::Lower : Case::Title; });
}

MarkedText swap_case(const MarkedText& text) {
  return change_case(text, [](char32_t, char32_t code) { return unicode::is_upper(code) ? Case::Lower : Case::Upper; });
}

MarkedText fold_case(const MarkedText& text) {
  return replace(to_lower(to_upper(text)), "ς", MarkedText::from_user("σ"), -1);
}

template <bool (*Predicate)(char32_t), bool AllowsEmpty = false>
Value consists_of(const Value& text, const Arguments& /*arguments*/) {
  spend_on_characters(text.str());
  return (AllowsEmpty || text.is_true()) && unicode::skip_forward(text.str(), 0, Predicate) == text.str().size();
}

bool is_alphanumeric(char32_t code) { return code != '_' && is_word_character(code); }
bool is_ascii(char32_t code) { return code < 0x80; }

template <bool (*Predicate)(char32_t)>
Value is_in_case(const Value& text, const Arguments& /*arguments*/) {
  return is_all_in_case(text.str(), Predicate);
}

Value is_title(const Value& text, const Arguments& /*arguments*/) {
  return is_all_in_case(text.str(), unicode::is_cased) && to_title(text.text()).str() == text.str();
}

Value is_identifier(const Value& text, const Arguments& arguments) {
  return consists_of<is_word_character>(text, arguments).is_true() &&
         !unicode::is_numeric(unicode::decode(text.str(), 0).code);
}

template <Side Where>
Value stripped(const Value& text, const Arguments& arguments) {
  return strip(text.text(), arguments.get(0, "chars"), Where);
}

template <Side Where>
Value padded(const Value& text, const Arguments& arguments) {
  const Value fill = arguments.get(1, "fillchar", Value::trusted(" "));
  return pad(text.text(), arguments.required(0, "width").integer(), fill.text(), Where);
}

Value zero_filled(const Value& text, const Arguments& arguments) {
  const int sign = text.str().starts_with('-') || text.str().starts_with('+') ? 1 : 0;
  const int64_t width = std::max<int64_t>(arguments.required(0, "width").integer(), 0) - sign;
  MarkedText result = text.text().slice(0, sign);
  result.append(pad(text.text().slice(sign, text.str().size()), width, MarkedText::trusted("0"), Side::Left));
  return result;
}

Value tabs_expanded(const Value& text, const Arguments& arguments) {
  const int64_t size = arguments.get(0, "tabsize", 8).integer();
  TextBuilder result;
  int64_t column = 0;
  for (const Value& character : Items(text)) {
    if (character.str() != "\t") {
      result.add(character.text());
      column = character.str() == "\n" || character.str() == "\r" ? 0 : column + 1;
    } else if (size > 0) {
      result.add_spaces(size - column % size);
      column = 0;
    }
  }
  return result.take();
}

template <Side From>
Value split_up(const Value& text, const Arguments& arguments) {
  return split(text.text(), arguments.get(0, "sep"), arguments.get(1, "maxsplit", -1).integer(), From);
}

Value lines(const Value& text, const Arguments& arguments) {
  return split_lines(text.text(), arguments.get(0, "keepends").is_true());
}

template <Side From>
Value partitioned(const Value& text, const Arguments& arguments) {
  List parts = split(text.text(), arguments.required(0, "sep"), 1, From);
  if (parts.size() == 1) {
    parts.insert(From == Side::Left ? parts.end() : parts.begin(), 2, MarkedText());
  } else {
    parts.insert(parts.begin() + 1,
                 text.text().slice(parts[0].str().size(), text.str().size() - parts[1].str().size()));
  }
  return {std::move(parts), Value::Flavour::Tuple};
}

Value joined(const Value& separator, const Arguments& arguments) {
  const Items items(arguments.required(0, "iterable"));
  for (const Value& item : items) {
    if (!item.is_text()) item.fail_as("a string");
  }
  return join(items.list(), separator.text());
}

Value replaced(const Value& text, const Arguments& arguments) {
  return replace(text.text(), arguments.required(0, "old").str(), arguments.required(1, "new").text(),
                 arguments.get(2, "count", -1).integer());
}

// The part of the text between the optional second and third arguments.
Value window_of(const Value& text, const Arguments& arguments) {
  if (arguments.positional.size() < 2) return text;
  return slice_of(text, arguments.get(1, "start"), arguments.get(2, "end"), 1);
}

template <Side From>
Value find_part(const Value& text, const Arguments& arguments) {
  const Value window = window_of(text, arguments);
  const std::string_view all = window.str(), part = arguments.required(0, "sub").str();
  spend_on_search(all, part);
  const size_t found = From == Side::Left ? all.find(part) : all.rfind(part);
  if (found == kNowhere) return -1;
  const Value skipped = slice_of(text, 0, arguments.get(1, "start").is_none() ? 0 : arguments.get(1, "start"), 1);
  return length_of(skipped) + count_characters(all.substr(0, found));
}

template <Side From>
Value index_of_part(const Value& text, const Arguments& arguments) {
  Value index = find_part<From>(text, arguments);
  if (index.integer() < 0) throw Failure("the substring is not found");
  return index;
}

Value count_part(const Value& text, const Arguments& arguments) {
  const Value window = window_of(text, arguments);
  const Value& part = arguments.required(0, "sub");
  return part.str().empty() ? length_of(window) + 1 : split(window.text(), part, -1, Side::Left).size() - 1;
}

template <Side Where>
bool is_affix(std::string_view text, std::string_view part) {
  spend(1 + part.size() / 16);
  return Where == Side::Left ? text.starts_with(part) : text.ends_with(part);
}

template <Side Where>
Value has_affix(const Value& text, const Arguments& arguments) {
  const Value window = window_of(text, arguments);
  const auto matches = [&](const Value& part) { return is_affix<Where>(window.str(), part.str()); };
  const Value& parts = arguments.required(0, "prefix");
  return parts.is_tuple() ? std::ranges::any_of(parts.list(), matches) : matches(parts);
}

template <Side Where>
Value without_affix(const Value& text, const Arguments& arguments) {
  const std::string_view all = text.str(), part = arguments.required(0, "prefix").str();
  if (!is_affix<Where>(all, part)) return text;
  return Where == Side::Left ? text.text().slice(part.size(), all.size())
                             : text.text().slice(0, all.size() - part.size());
}

Value formatted(const Value& pattern, const Arguments& arguments) {
  return format_with_braces(pattern.text(), arguments);
}

Value formatted_from_map(const Value& pattern, const Arguments& arguments) {
  spend(arguments.required(0, "mapping").dict().size());
  return format_with_braces(pattern.text(), {{}, arguments.required(0, "mapping").dict()});
}

}  // namespace

const BuiltinTable& string_methods() {
  static const BuiltinTable kMethods = {
      {"capitalize", converted<capitalize>},
      {"casefold", converted<fold_case>},
      {"center", padded<Side::Both>},
      {"count", count_part},
      {"endswith", has_affix<Side::Right>},
      {"expandtabs", tabs_expanded},
      {"find", find_part<Side::Left>},
      {"format", formatted},
      {"format_map", formatted_from_map},
      {"index", index_of_part<Side::Left>},
      {"isalnum", consists_of<is_alphanumeric>},
      {"isalpha", consists_of<unicode::is_letter>},
      {"isascii", consists_of<is_ascii, true>},
      {"isdecimal", consists_of<unicode::is_digit>},
      {"isdigit", consists_of<unicode::is_digit>},
      {"isidentifier", is_identifier},
      {"islower", is_in_case<unicode::is_lower>},
      {"isnumeric", consists_of<unicode::is_numeric>},
      {"isprintable", consists_of<unicode::is_printable, true>},
      {"isspace", consists_of<is_space>},
      {"istitle", is_title},
      {"isupper", is_in_case<unicode::is_upper>},
      {"join", joined},
      {"ljust", padded<Side::Right>},
      {"lower", converted<to_lower>},
      {"lstrip", stripped<Side::Left>},
      {"partition", partitioned<Side::Left>},
      {"removeprefix", without_affix<Side::Left>},
      {"removesuffix", without_affix<Side::Right>},
      {"replace", replaced},
      {"rfind", find_part<Side::Right>},
      {"rindex", index_of_part<Side::Right>},
      {"rjust", padded<Side::Left>},
      {"rpartition", partitioned<Side::Right>},
      {"rsplit", split_up<Side::Right>},
      {"rstrip", stripped<Side::Right>},
      {"split", split_up<Side::Left>},
      {"splitlines", lines},
      {"startswith", has_affix<Side::Left>},
      {"strip", stripped<Side::Both>},
      {"swapcase", converted<swap_case>},
      {"title", converted<to_title>},
      {"upper", converted<to_upper>},
      {"zfill", zero_filled},
  };
  return kMethods;
}

}  // namespace ridge::jinja
