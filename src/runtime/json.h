#pragma once

// JSON for requests and replies, in the values that templates work on.

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace ridge {

inline constexpr int kDeepestJson = 100;

// A JSON value that keeps its members' order and never changes. Copies are cheap.
class Json {
 public:
  struct Member;

  Json() = default;  // absent: an object leaves such a member out
  Json(std::nullptr_t) : value_(jinja::Value::none()) {}
  template <std::integral T>
  Json(T number) : value_(number) {}
  Json(double number) : value_(number) {}
  Json(std::string text);
  Json(std::string_view text) : Json(std::string(text)) {}
  Json(const char* text) : Json(std::string(text)) {}
  Json(const std::vector<Json>& items);
  Json(std::initializer_list<Member> members);

  static Json object() { return Json(jinja::Value(jinja::Dict())); }
  static Json object(const std::vector<Member>& members);
  static Json list(std::initializer_list<Json> items = {}) { return std::vector(items); }

  // Bytes that are not UTF-8 become U+FFFD. Throws InputError if the text is malformed or passes kDeepestJson.
  static Json parse(std::string_view text);
  // Absent unless the text is an object.
  static Json parse_object(std::string_view text);
  std::string dump() const;
  // For a template. Every string and name is marked as the user's, so that none can become a control token.
  jinja::Value as_user_input() const;

  bool is_null() const { return !value_.is_defined() || value_.is_none(); }  // or absent
  bool is_flag() const { return value_.kind() == jinja::Value::Kind::Bool; }
  bool is_number() const { return value_.is_number() && !is_flag(); }
  bool is_text() const { return value_.is_text(); }
  bool is_list() const { return value_.is_list(); }
  bool is_object() const { return value_.is_dict(); }

  // For history, which is never refused: a value of another kind reads as absent, empty or false.
  Json operator[](std::string_view name) const;
  std::string str() const { return is_text() ? value_.str() : std::string(); }
  std::vector<Json> items() const;
  std::vector<Member> members() const;
  bool is_true() const { return is_flag() && value_.is_true(); }
  bool is_false() const { return is_flag() && !value_.is_true(); }
  double number() const { return is_number() ? value_.real() : 0; }
  Json otherwise(const Json& fallback) const { return is_null() ? fallback : *this; }

  // For settings: nothing if the member is null or absent, and InputError if it is of another kind or out of range.
  std::optional<bool> flag(std::string_view name) const;
  std::optional<double> real(std::string_view name, double lowest, double highest) const;
  std::optional<int64_t> whole(std::string_view name, int64_t lowest = INT64_MIN, int64_t highest = INT64_MAX) const;
  std::optional<std::string> text(std::string_view name) const;

  // This object with the other's members added or replaced.
  Json with(const Json& other) const;
  Json without(std::initializer_list<std::string_view> names) const;

 private:
  explicit Json(jinja::Value value) : value_(std::move(value)) {}

  jinja::Value value_;
};

struct Json::Member {
  std::string_view name;
  Json value;
};

}  // namespace ridge
