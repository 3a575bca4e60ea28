// Jinja's filters for text.

#include <cctype>

#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using Flavour = Value::Flavour;

template <MarkedText (*Convert)(const MarkedText&)>
Value converted(const Value& value, const Arguments& /*arguments*/) {
  const Value text = to_text(value);
  return {Convert(text.text()), text.flavour()};
}

// Unlike str.title, this leaves "it's" whole.
MarkedText to_title(const MarkedText& text) {
  return change_case(text, [](char32_t previous, char32_t) {
    const bool starts_word = previous == 0 || is_space(previous) || std::u32string_view(U"-({[<").find(previous) < 5;
    return starts_word ? unicode::Case::Upper : unicode::Case::Lower;
  });
}

Value string(const Value& value, const Arguments& /*arguments*/) { return to_text(value); }
Value pprint(const Value& value, const Arguments& /*arguments*/) { return to_pretty_repr(value); }
Value safe(const Value& value, const Arguments& /*arguments*/) { return {to_text(value).text(), Flavour::Markup}; }
Value escape(const Value& value, const Arguments& /*arguments*/) { return to_markup(value); }
Value force_escape(const Value& value, const Arguments& /*arguments*/) { return to_markup(to_text(value).text()); }

Value fallback(const Value& value, const Arguments& arguments) {
  const bool is_usable = arguments.get(1, "boolean").is_true() ? value.is_true() : value.is_defined();
  return is_usable ? value : arguments.get(0, "default_value", MarkedText());
}

Value attribute(const Value& value, const Arguments& arguments) {
  return get_attribute_only(value, arguments.required(0, "name").str());
}

Value trim(const Value& value, const Arguments& arguments) {
  const Value text = to_text(value);
  return {strip(text.text(), arguments.get(0, "chars"), Side::Both), text.flavour()};
}

Value center(const Value& value, const Arguments& arguments) {
  return pad(to_text(value).text(), arguments.get(0, "width", 80).integer(), MarkedText::trusted(" "), Side::Both);
}

Value replaced(const Value& value, const Arguments& arguments) {
  const Value count = arguments.get(2, "count");
  return replace(to_text(value).text(), to_text(arguments.required(0, "old")).str(),
                 to_text(arguments.required(1, "new")).text(), count.is_none() ? -1 : count.integer());
}

Value format(const Value& value, const Arguments& arguments) {
  const bool is_named = arguments.named.size() != 0;
  return format_with_percent(to_text(value).text(),
                             is_named ? Value(arguments.named) : Value(arguments.positional, Flavour::Tuple));
}

// A string, or a number of spaces.
Value indentation(const Value& width) {
  return width.is_text() ? width : apply(Operator::Multiply, Value::trusted(" "), width.integer());
}

Value indent(const Value& value, const Arguments& arguments) {
  const Value margin = indentation(arguments.get(0, "width", 4));
  const bool indents_first = arguments.get(1, "first").is_true(), indents_blank = arguments.get(2, "blank").is_true();
  MarkedText text = value.text();
  text.append("\n");
  TextBuilder result;
  bool is_first = true;
  for (const Value& line : split_lines(text, false)) {
    if (!is_first) result.add("\n");
    if (is_first ? indents_first : indents_blank || line.is_true()) result.add(margin.text());
    result.add(line.text());
    is_first = false;
  }
  return result.take();
}

Value truncate(const Value& value, const Arguments& arguments) {
  const Value length = arguments.get(0, "length", 255), end = arguments.get(2, "end", Value::trusted("..."));
  const Value leeway = arguments.get(3, "leeway");
  if (compare(length, length_of(end)) < 0) throw Failure("truncate's length is shorter than its ending");
  if (compare(length_of(value), apply(Operator::Add, length, leeway.is_none() ? 5 : leeway)) <= 0) return value;
  Value kept = characters_of(value.text(), 0, length.integer() - length_of(end));
  if (!arguments.get(1, "killwords").is_true()) kept = split(kept.text(), Value::trusted(" "), 1, Side::Right).front();
  return apply(Operator::Add, kept, end);
}

Value count_words(const Value& value, const Arguments& /*arguments*/) {
  const Value text = to_text(value);
  spend_on_characters(text.str());
  size_t words = 0;
  bool was_in_word = false;
  unicode::skip_forward(text.str(), 0, [&](char32_t code) {
    if (!std::exchange(was_in_word, is_word_character(code)) && was_in_word) ++words;
    return true;
  });
  return words;
}

// Fills lines greedily, as Python's textwrap does.
class Wrapper {
 public:
  Wrapper(size_t width, bool breaks_words, bool breaks_at_hyphens)
      : width_(width), breaks_words_(breaks_words), breaks_at_hyphens_(breaks_at_hyphens) {}

  void wrap(const MarkedText& paragraph, List& lines) const {
    const std::string_view text = paragraph.str();
    const size_t before = lines.size();
    for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
      if (lines.size() > before) begin = unicode::skip_forward(text, begin, is_blank);
      end = end_of_line(text, begin);
      const size_t last = unicode::skip_backward(text, begin, end, is_blank);
      if (last > begin) lines.emplace_back(paragraph.slice(begin, last));
    }
    if (lines.size() == before) lines.emplace_back(MarkedText());
  }

 private:
  static bool is_blank(char32_t code) { return code == ' ' || code == '\t'; }

  // A run of blanks, or a word up to a hyphen that has two letters on each side.
  size_t end_of_chunk(std::string_view text, size_t begin) const {
    if (is_blank(text[begin])) return unicode::skip_forward(text, begin, is_blank);
    const auto has_letters = [&](size_t at) {
      return at + 1 < text.size() && std::isalpha(static_cast<uint8_t>(text[at])) &&
             std::isalpha(static_cast<uint8_t>(text[at + 1]));
    };
    size_t end = begin;
    while (end < text.size() && !is_blank(text[end])) {
      ++end;
      if (text[end - 1] == '-' && breaks_at_hyphens_ && end >= 3 && has_letters(end - 3) && has_letters(end)) break;
    }
    return end;
  }

  size_t end_of_line(std::string_view text, size_t begin) const {
    size_t end = begin;
    for (size_t room = width_; end < text.size();) {
      const std::string_view chunk = text.substr(end, end_of_chunk(text, end) - end);
      spend_on_characters(chunk);
      const size_t length = count_characters(chunk);
      if (length > width_ && breaks_words_) return end + offset_of_character(chunk, room);
      if (length > room) return end == begin ? end + chunk.size() : end;
      room -= length;
      end += chunk.size();
    }
    return end;
  }

  size_t width_;
  bool breaks_words_;
  bool breaks_at_hyphens_;
};

Value wrap_words(const Value& value, const Arguments& arguments) {
  const int64_t width = arguments.get(0, "width", 79).integer();
  if (width <= 0) throw Failure("wordwrap's width is not positive");
  const Wrapper wrapper(width, arguments.get(1, "break_long_words", true).is_true(),
                        arguments.get(3, "break_on_hyphens", true).is_true());
  List lines;
  for (const Value& paragraph : split_lines(value.text(), false)) wrapper.wrap(paragraph.text(), lines);
  const Value separator = arguments.get(2, "wrapstring");
  return join(lines, separator.is_none() ? MarkedText::trusted("\n") : separator.text());
}

MarkedText without_spans(const MarkedText& text, std::string_view open, std::string_view close) {
  spend_on_scan(text.str());
  TextBuilder result;
  size_t done = 0;
  while (true) {
    const size_t begin = text.str().find(open, done), end = text.str().find(close, begin);
    if (end == std::string::npos) break;
    result.add(text, done, begin);
    done = end + close.size();
  }
  result.add(text, done, text.size());
  return result.take();
}

Value strip_tags(const Value& value, const Arguments& /*arguments*/) {
  constexpr std::pair<const char*, const char*> kEntities[] = {{"&lt;", "<"},   {"&gt;", ">"},  {"&quot;", "\""},
                                                               {"&#34;", "\""}, {"&#39;", "'"}, {"&nbsp;", "\u00A0"},
                                                               {"&amp;", "&"}};
  MarkedText text = without_spans(without_spans(to_text(value).text(), "<!--", "-->"), "<", ">");
  text = join(split(text, Value::none(), -1, Side::Left), MarkedText::trusted(" "));
  for (const auto& [entity, character] : kEntities) text = replace(text, entity, MarkedText::from_user(character), -1);
  return text;
}

void add_percent_encoded(TextBuilder& out, const Value& value, bool is_in_query) {
  add_escaped(out, to_text(value).text(), [&](char32_t code) -> std::string {
    const std::u32string_view kept = is_in_query ? U"_.-~" : U"_.-~/";
    if ((code < 0x80 && std::isalnum(static_cast<int>(code))) || kept.find(code) < kept.size()) return "";
    if (code == ' ' && is_in_query) return "+";
    std::string bytes, escaped;
    unicode::append(bytes, code);
    for (const char byte : bytes) escaped += format_text("%{:02X}", static_cast<uint8_t>(byte));
    return escaped;
  });
}

Value url_encode(const Value& value, const Arguments& /*arguments*/) {
  TextBuilder out;
  if (!value.is_list() && !value.is_dict()) {
    add_percent_encoded(out, value, false);
    return out.take();
  }
  std::string_view separator;
  for (const Value& pair : Items(value.is_dict() ? apply_filter("items", value, {}) : value)) {
    out.add(std::exchange(separator, "&"));
    add_percent_encoded(out, element_of(pair, 0), true);
    out.add("=");
    add_percent_encoded(out, element_of(pair, 1), true);
  }
  return out.take();
}

Value xml_attributes(const Value& value, const Arguments& arguments) {
  TextBuilder out;
  std::string_view separator = arguments.get(0, "autospace", true).is_true() ? " " : "";
  for (const auto& [name, content] : value.dict()) {
    spend(1);
    if (content.is_none() || !content.is_defined()) continue;
    out.add(std::exchange(separator, " "));
    print(out, to_markup(name));
    out.add("=\"");
    print(out, to_markup(content));
    out.add("\"");
  }
  return out.take();
}

// The one that transformers defines: it keeps the keys' order and escapes no HTML.
Value json(const Value& value, const Arguments& arguments) {
  JsonStyle style{.is_ascii = arguments.get(0, "ensure_ascii").is_true(),
                  .sorts_keys = arguments.get(3, "sort_keys").is_true()};
  if (const Value width = arguments.get(1, "indent"); !width.is_none()) style.indent = indentation(width).text();
  const Value separators = arguments.get(2, "separators");
  const bool is_usual = separators.is_none();
  style.item_separator = is_usual ? MarkedText::trusted(style.indent ? "," : ", ") : element_of(separators, 0).text();
  style.key_separator = is_usual ? MarkedText::trusted(": ") : element_of(separators, 1).text();
  spend_on_scan(style.item_separator.str());
  spend_on_scan(style.key_separator.str());
  return to_json(value, style);
}

}  // namespace

const BuiltinTable& text_filters() {
  static const BuiltinTable kFilters = {
      {"attr", attribute},
      {"capitalize", converted<capitalize>},
      {"center", center},
      {"d", fallback},
      {"default", fallback},
      {"e", escape},
      {"escape", escape},
      {"forceescape", force_escape},
      {"format", format},
      {"indent", indent},
      {"lower", converted<to_lower>},
      {"pprint", pprint},
      {"replace", replaced},
      {"safe", safe},
      {"string", string},
      {"striptags", strip_tags},
      {"title", converted<to_title>},
      {"tojson", json},
      {"trim", trim},
      {"truncate", truncate},
      {"upper", converted<to_upper>},
      {"urlencode", url_encode},
      {"wordcount", count_words},
      {"wordwrap", wrap_words},
      {"xmlattr", xml_attributes},
  };
  return kFilters;
}

}  // namespace ridge::jinja
