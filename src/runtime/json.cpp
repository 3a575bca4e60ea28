#include "runtime/json.h"

#include <algorithm>
#include <cmath>

#include "base/utf8.h"
#include "text/jinja/json.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/reply/reply_rules.h"

namespace ridge {

static_assert(kDeepestArguments <= kDeepestJson);

Json::Json(std::string text) : value_(MarkedText::trusted(std::move(text))) {}

Json::Json(const std::vector<Json>& items) {
  jinja::List values;
  values.reserve(items.size());
  for (const Json& item : items) values.push_back(item.value_);
  value_ = std::move(values);
}

Json::Json(std::initializer_list<Member> members) : Json(object(members)) {}

Json Json::object(const std::vector<Member>& members) {
  jinja::Dict entries;
  for (const auto& [name, value] : members) {
    if (value.value_.is_defined()) entries.set(jinja::Value::trusted(name), value.value_);
  }
  return Json(jinja::Value(std::move(entries)));
}

Json Json::parse(std::string_view text) {
  try {
    return Json(parse_json(unicode::as_utf8(text), jinja::Author::Publisher, kDeepestJson));
  } catch (const jinja::Failure& failure) {
    throw InputError("the body cannot be read as JSON ({}); correct it", jinja::as_one_line(failure.what()));
  }
}

Json Json::parse_object(std::string_view text) {
  try {
    const Json value = parse(text);
    return value.is_object() ? value : Json();
  } catch (const InputError&) {
    return {};
  }
}

std::string Json::dump() const {
  static const jinja::JsonStyle compact{.item_separator = MarkedText::trusted(","),
                                        .key_separator = MarkedText::trusted(":")};
  return is_null() ? "null" : to_json(value_, compact).str();
}

jinja::Value Json::as_user_input() const {
  if (is_null()) return jinja::Value::none();
  if (is_text()) return MarkedText::from_user(value_.str());
  if (is_list()) {
    jinja::List marked;
    marked.reserve(value_.list().size());
    for (const jinja::Value& item : value_.list()) marked.push_back(Json(item).as_user_input());
    return marked;
  }
  if (!is_object()) return value_;
  jinja::Dict marked;
  for (const auto& [name, value] : value_.dict()) marked.set(Json(name).as_user_input(), Json(value).as_user_input());
  return marked;
}

Json Json::operator[](std::string_view name) const {
  const jinja::Value* member = is_object() ? value_.dict().find(name) : nullptr;
  return member == nullptr ? Json() : Json(*member);
}

std::vector<Json> Json::items() const {
  std::vector<Json> all;
  if (!is_list()) return all;
  all.reserve(value_.list().size());
  for (const jinja::Value& item : value_.list()) all.push_back(Json(item));
  return all;
}

std::vector<Json::Member> Json::members() const {
  std::vector<Member> all;
  if (!is_object()) return all;
  for (const auto& [name, value] : value_.dict()) all.push_back({name.str(), Json(value)});
  return all;
}

std::optional<bool> Json::flag(std::string_view name) const {
  const Json member = (*this)[name];
  if (member.is_null()) return std::nullopt;
  if (!member.is_flag()) throw InputError("'{}' is not true or false; make it one of them", name);
  return member.is_true();
}

std::optional<double> Json::real(std::string_view name, double lowest, double highest) const {
  const Json member = (*this)[name];
  if (member.is_null()) return std::nullopt;
  if (!member.is_number() || member.number() < lowest || member.number() > highest) {
    throw InputError("'{}' is not a number from {} to {}; make it one", name, lowest, highest);
  }
  return member.number();
}

std::optional<int64_t> Json::whole(std::string_view name, int64_t lowest, int64_t highest) const {
  const Json member = (*this)[name];
  if (member.is_null()) return std::nullopt;
  const double number = member.number();
  if (member.is_number() && number == std::floor(number) && (member.value_.is_integer() || std::abs(number) < 0x1p53)) {
    const int64_t value = member.value_.is_integer() ? member.value_.integer() : static_cast<int64_t>(number);
    if (value >= lowest && value <= highest) return value;
  }
  throw InputError("'{}' is not a whole number from {} to {}; make it one", name, lowest, highest);
}

std::optional<std::string> Json::text(std::string_view name) const {
  const Json member = (*this)[name];
  if (member.is_null()) return std::nullopt;
  if (!member.is_text()) throw InputError("'{}' is not a string; make it one", name);
  return member.str();
}

Json Json::with(const Json& other) const {
  jinja::Dict entries = is_object() ? value_.dict() : jinja::Dict();
  if (other.is_object()) {
    for (const auto& [name, value] : other.value_.dict()) entries.set(name, value);
  }
  return Json(jinja::Value(std::move(entries)));
}

Json Json::without(std::initializer_list<std::string_view> names) const {
  if (!is_object()) return *this;
  jinja::Dict entries;
  for (const auto& [name, value] : value_.dict()) {
    if (std::ranges::count(names, name.str()) == 0) entries.set(name, value);
  }
  return Json(jinja::Value(std::move(entries)));
}

}  // namespace ridge
