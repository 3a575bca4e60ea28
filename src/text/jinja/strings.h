#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/utf8.h"
#include "text/jinja/value.h"
#include "text/unicode/properties.h"

// Python's string operations. Bytes that derive from a user's bytes are marked as the user's.
namespace ridge::jinja {

// Python also counts the four ASCII separators.
constexpr bool is_space(char32_t code) { return unicode::is_white_space(code) || (code >= 0x1C && code <= 0x1F); }
bool is_word_character(char32_t code);

size_t count_characters(std::string_view text);
// The byte at which a character starts, or the text's size.
size_t offset_of_character(std::string_view text, size_t index);
MarkedText characters_of(const MarkedText& text, size_t first, size_t count);

enum class Side { Left, Right, Both };

// `characters` or `separator` may be none, for white space. A negative limit is no limit.
MarkedText strip(const MarkedText& text, const Value& characters, Side side);
List split(const MarkedText& text, const Value& separator, int64_t limit, Side from);
List split_lines(const MarkedText& text, bool keeps_ends);
MarkedText join(const List& items, const MarkedText& separator);
MarkedText replace(const MarkedText& text, std::string_view old_part, const MarkedText& new_part, int64_t limit);
MarkedText pad(const MarkedText& text, int64_t width, const MarkedText& fill, Side side);

// `choose` is given the character before, 0 at the start, and the character itself.
MarkedText change_case(const MarkedText& text, unicode::Case (*choose)(char32_t previous, char32_t code));
MarkedText to_upper(const MarkedText& text);
MarkedText to_lower(const MarkedText& text);
MarkedText capitalize(const MarkedText& text);
// Whether there is a cased character, and all that there are satisfy the predicate.
bool is_all_in_case(std::string_view text, bool (*predicate)(char32_t));

// Copies text, writing each character for which `escape` returns something as that.
template <class Escape>
void add_escaped(TextBuilder& out, const MarkedText& text, const Escape& escape) {
  spend(text.size() / 4);
  size_t done = 0;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    const unicode::Character character = unicode::decode(text.str(), begin);
    end = begin + character.size;
    const std::string escaped = escape(character.code);
    if (escaped.empty()) continue;
    out.add(text, done, begin);
    out.add(escaped, text.has_user_text(begin, end));
    done = end;
  }
  out.add(text, done, text.size());
}

// Escapes a value for HTML, unless it is markup already.
Value to_markup(const Value& value);

// For quoting in an error message: short, and free of line breaks and terminal controls.
std::string as_one_line(std::string_view text);

}  // namespace ridge::jinja
