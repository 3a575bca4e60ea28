#include "text/jinja/json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <span>

namespace ridge::jinja {
namespace {

using Json = nlohmann::json;

constexpr size_t kMaxValues = 1 << 20;

// A quick scan that takes no memory, so that an oversized text is refused before it is parsed.
void require_within_limits(std::string_view text, int max_depth) {
  ptrdiff_t depth = 0;
  size_t values = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i) i += text[i] == '\\';
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if (letter == '[' || letter == '{' || letter == ',') {
      if (letter != ',' && ++depth > max_depth) throw Failure("it nests more than {} levels deep", max_depth);
      if (++values > kMaxValues) throw Failure("it has more than {} values", kMaxValues);
    }
  }
}

// 0xD800 or 0xDC00 if the text starts with the escape of a surrogate pair's first or second half.
uint32_t escaped_half(std::string_view text) {
  uint32_t code = 0;
  if (text.size() >= 6 && text.starts_with("\\u")) std::from_chars(text.data() + 2, text.data() + 6, code, 16);
  return code & 0xFC00;
}

// JavaScript clients cut strings inside a pair. The half that is left becomes U+FFFD.
std::string without_lone_surrogates(std::string_view json) {
  std::string result(json);
  for (size_t slash = 0; (slash = json.find('\\', slash)) != std::string_view::npos; slash += 2) {
    const uint32_t half = escaped_half(json.substr(slash));
    if (half == 0xD800 && escaped_half(json.substr(slash + 6)) == 0xDC00) {
      slash += 6;
    } else if (half == 0xD800 || half == 0xDC00) {
      result.replace(slash + 2, 4, "FFFD");
    }
  }
  return result;
}

// Receives the parser's events.
class ValueBuilder {
 public:
  explicit ValueBuilder(Author author) : author_(author) {}

  const Value& result() const { return values_.front(); }

  bool null() { return add(Value::none()); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return value <= INT64_MAX ? add(value) : add_long(std::to_string(value)); }
  bool number_float(double value, const std::string& text) {
    return text.find_first_of(".eE") == std::string::npos ? add_long(text) : add(value);
  }
  bool string(std::string& text) {
    return add(author_ == Author::User ? MarkedText::from_user(std::move(text)) : MarkedText::trusted(std::move(text)));
  }
  bool key(std::string& text) { return string(text); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }

  bool start_array(size_t /*size*/) {
    starts_.push_back(values_.size());
    return true;
  }
  bool start_object(size_t size) { return start_array(size); }
  bool end_array() {
    List items(std::make_move_iterator(innermost().begin()), std::make_move_iterator(innermost().end()));
    close();
    return add(std::move(items));
  }
  bool end_object() {
    const std::span items = innermost();
    Dict entries;
    for (size_t i = 0; i < items.size(); i += 2) entries.set(items[i], std::move(items[i + 1]));
    close();
    return add(std::move(entries));
  }

  // The library's messages read "[id] parse error at line 1, column 2: syntax error ... - cause; more".
  static bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    std::string_view message = error.what();
    message.remove_prefix(message.find(' ') + 1);
    throw Failure("{}", message.substr(0, message.find("; ")));
  }

 private:
  bool add(Value value) {
    values_.push_back(std::move(value));
    return true;
  }

  bool add_long(const std::string& digits) { return add(Value(std::make_shared<LongInteger>(digits))); }

  std::span<Value> innermost() { return std::span(values_).subspan(starts_.back()); }

  void close() {
    values_.resize(starts_.back());
    starts_.pop_back();
  }

  Author author_;
  List values_;                 // of all open lists and objects; an object's keys and values alternate
  std::vector<size_t> starts_;  // where each one's begin
};

}  // namespace

Value parse_json(std::string_view text, Author author, int max_depth) {
  require_within_limits(text, max_depth);
  ValueBuilder builder(author);
  Json::sax_parse(without_lone_surrogates(text), &builder);
  return builder.result();
}

}  // namespace ridge::jinja
