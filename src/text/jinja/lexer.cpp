#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "text/jinja/strings.h"

namespace ridge::jinja {
namespace {

using Kind = Token::Kind;

constexpr size_t kNowhere = std::string_view::npos;

// Every line ends in \n, except that the last does not end.
std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i, 2) != "\r\n") text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool is_ascii_digit(char32_t code) { return code >= '0' && code <= '9'; }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    for (size_t tag = find_tag(); tag != kNowhere; tag = find_tag()) {
      const char kind = source_[tag + 1];
      take_text_before(tag);
      if (kind == '#') {
        skip_comment();
      } else if (kind == '{') {
        take_tag(Kind::PrintOpen, "}}");
      } else if (const auto end = end_of_bare_tag(position_, "raw")) {
        take_raw(*end);
      } else {
        take_tag(Kind::BlockOpen, "%}");
      }
    }
    take(Kind::Text, source_.size() - position_);
    emit(Kind::End, "");
    return std::move(tokens_);
  }

 private:
  char at(size_t position) const { return position < source_.size() ? source_[position] : '\0'; }
  size_t after_spaces(size_t position) const { return unicode::skip_forward(source_, position, is_space); }
  size_t after_sign(size_t position) const {
    return at(position) == '-' || at(position) == '+' ? position + 1 : position;
  }

  void move_to(size_t position) {
    line_ += static_cast<int>(std::count(source_.begin() + position_, source_.begin() + position, '\n'));
    position_ = position;
  }

  void emit(Kind kind, std::string_view text) {
    if (kind != Kind::Text || !text.empty()) tokens_.push_back({kind, std::string(text), line_});
  }

  void take(Kind kind, size_t size) {
    emit(kind, source_.substr(position_, size));
    move_to(position_ + size);
  }

  size_t find_tag() const {
    size_t tag = source_.find('{', position_);
    while (tag != kNowhere && at(tag + 1) != '{' && at(tag + 1) != '%' && at(tag + 1) != '#') {
      tag = source_.find('{', tag + 1);
    }
    return tag;
  }

  // Also consumes the tag's opening.
  void take_text_before(size_t tag) {
    size_t end = tag;
    if (at(tag + 2) == '-') {
      end = unicode::skip_backward(source_, position_, tag, is_space);
    } else if (at(tag + 2) != '+' && at(tag + 1) != '{') {
      const auto is_indent = [](char32_t code) { return code != '\n' && is_space(code); };
      const size_t indent = unicode::skip_backward(source_, position_, tag, is_indent);
      if (indent == 0 || source_[indent - 1] == '\n') end = indent;
    }
    take(Kind::Text, end - position_);
    move_to(after_sign(tag + 2));
  }

  // Consumes the closing at `position`, with any + or - sign and the white space that it trims.
  void close_tag(size_t position, bool trims_newline) {
    const size_t end = after_sign(position) + 2;
    if (at(position) == '-') return move_to(after_spaces(end));
    move_to(trims_newline && at(position) != '+' && at(end) == '\n' ? end + 1 : end);
  }

  void skip_comment() {
    const size_t end = source_.find("#}", position_);
    if (end == kNowhere) fail_to_parse(line_, "a comment is not closed");
    close_tag(end > position_ && after_sign(end - 1) == end ? end - 1 : end, true);
  }

  // Where the closing starts, if the block tag whose inside is at `position` holds nothing but `name`.
  std::optional<size_t> end_of_bare_tag(size_t position, std::string_view name) const {
    position = after_spaces(position);
    if (source_.substr(position, name.size()) != name) return std::nullopt;
    position = after_spaces(position + name.size());
    return source_.substr(after_sign(position), 2) == "%}" ? std::optional(position) : std::nullopt;
  }

  void take_raw(size_t closing) {
    close_tag(closing, false);
    for (size_t tag = position_; (tag = source_.find("{%", tag)) != kNowhere; tag += 2) {
      if (const auto end = end_of_bare_tag(after_sign(tag + 2), "endraw")) {
        take_text_before(tag);
        return close_tag(*end, true);
      }
    }
    fail_to_parse(line_, "a raw block is not closed");
  }

  void take_tag(Kind opening, std::string_view closing) {
    emit(opening, "");
    open_braces_ = 0;
    while (true) {
      move_to(after_spaces(position_));
      if (position_ == source_.size()) fail_to_parse(line_, format_text("'{}' is missing", closing));
      if (open_braces_ == 0 && source_.substr(after_sign(position_), 2) == closing) break;
      take_token();
    }
    emit(Kind::Close, closing);
    close_tag(position_, opening == Kind::BlockOpen);
  }

  void take_token() {
    const char first = at(position_);
    if (first == '"' || first == '\'') return take_string(first);
    if (is_ascii_digit(first)) return take_number();
    if (const size_t end = unicode::skip_forward(source_, position_, is_word_character); end > position_) {
      return take(Kind::Name, end - position_);
    }
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (source_.substr(position_, 2) == pair) return take(Kind::Symbol, 2);
    }
    open_braces_ += first == '{' ? 1 : first == '}' && open_braces_ > 0 ? -1 : 0;
    take(Kind::Symbol, unicode::decode(source_, position_).size);
  }

  void take_number() {
    if (at(position_) == '0' && std::string_view("bBoOxX").find(at(position_ + 1)) != kNowhere) {
      return take(Kind::Integer, unicode::skip_forward(source_, position_, is_word_character) - position_);
    }
    const auto after_digits = [&](size_t from) {
      return unicode::skip_forward(source_, from, [](char32_t code) { return is_ascii_digit(code) || code == '_'; });
    };
    const size_t whole = after_digits(position_);
    size_t end = whole;
    if (at(position_ - 1) != '.') {  // in pairs.0.1 both numbers are indices
      if (at(end) == '.' && is_ascii_digit(at(end + 1))) end = after_digits(end + 1);
      const size_t exponent = after_sign(end + 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_ascii_digit(at(exponent))) end = after_digits(exponent);
    }
    take(end == whole ? Kind::Integer : Kind::Real, end - position_);
  }

  void take_string(char quote) {
    std::string text;
    size_t next = position_ + 1;
    while (at(next) != quote) {
      if (next + 1 >= source_.size()) fail_to_parse(line_, "a string is not closed");
      if (at(next) == '\\') {
        next = append_escape(text, next + 1);
      } else {
        text += source_[next++];
      }
    }
    emit(Kind::String, text);
    move_to(next + 1);
  }

  // Starts after the backslash, and returns where the escape ends. As in Python, an unknown one stays as it is.
  size_t append_escape(std::string& text, size_t position) const {
    const char letter = source_[position];
    const bool is_octal = letter >= '0' && letter <= '7';
    if (const size_t size = is_octal ? 3 : letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0) {
      const std::string_view digits = source_.substr(is_octal ? position : position + 1, size);
      uint32_t code = 0;
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
      if (!is_octal && std::cmp_not_equal(end - digits.data(), size)) fail_to_parse(line_, "an escape is cut short");
      unicode::append(text, code);
      return end - source_.data();
    }
    if (const size_t known = std::string_view("abfnrtv\\'\"").find(letter); known != kNowhere) {
      text += "\a\b\f\n\r\t\v\\'\""[known];
    } else if (letter != '\n') {
      text += {'\\', letter};
    }
    return position + 1;
  }

  std::string_view source_;
  size_t position_ = 0;
  int line_ = 1;
  int open_braces_ = 0;  // }} closes a tag only outside any dict
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) { return Lexer(with_plain_newlines(source)).run(); }

void fail_to_parse(int line, std::string_view cause) {
  throw InputError("line {} of the chat template is malformed ({}); correct it, or use another template", line,
                   as_one_line(cause));
}

}  // namespace ridge::jinja
