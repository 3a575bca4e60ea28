#include "format/metadata.h"

#include <type_traits>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {
namespace {

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

template <class From, class To>
constexpr bool kReadsAs = std::is_same_v<From, To> || (std::is_same_v<From, int64_t> && std::is_same_v<To, double>);

[[noreturn]] void refuse(const Metadata::Entries::value_type& entry, std::string_view expected) {
  // Otherwise an error about a missing integer would show "2" or 2.0 as a plain 2.
  std::string found = describe(entry.second);
  if (std::holds_alternative<std::string_view>(entry.second)) found = format_text("\"{}\", in quotes,", found);
  if (std::holds_alternative<double>(entry.second)) found += ", with a decimal point,";
  throw InputError("the model's setting {} is {} where Ridge expects {}; correct it, or use another copy of the model",
                   printable(entry.first), found, expected);
}

template <class T>
std::optional<T> single(const Metadata::Entries& entries, std::string_view key, std::string_view expected) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return std::nullopt;
  return std::visit(
      [&]<class Held>(const Held& value) -> T {
        if constexpr (kReadsAs<Held, T>) return value;
        refuse(*entry, expected);
      },
      entry->second);
}

template <class T>
std::vector<T> list(const Metadata::Entries& entries, std::string_view key, std::string_view expected) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return {};
  return std::visit(
      [&]<class Held>(const Held& value) -> std::vector<T> {
        if constexpr (kIsList<Held>) {
          if constexpr (kReadsAs<typename Held::value_type, T>) return std::vector<T>(value.begin(), value.end());
          if (value.empty()) return {};
        } else if constexpr (kReadsAs<Held, T>) {
          return {static_cast<T>(value)};
        }
        refuse(*entry, expected);
      },
      entry->second);
}

std::string describe_value(bool value) { return value ? "true" : "false"; }
std::string describe_value(int64_t value) { return std::to_string(value); }
std::string describe_value(double value) { return format_text("{:.7g}", value); }
std::string describe_value(std::string_view value) { return printable(value, 60); }

template <class T>
std::string describe_value(const std::vector<T>& values) {
  if (values.size() > 8) return format_text("[{} {}]", values.size(), std::is_arithmetic_v<T> ? "numbers" : "strings");
  std::string text = "[";
  for (size_t i = 0; i < values.size(); ++i) text += (i == 0 ? "" : ", ") + describe_value(values[i]);
  return text + "]";
}

}  // namespace

std::optional<bool> Metadata::flag(std::string_view key) const { return single<bool>(entries_, key, "true or false"); }

std::optional<int64_t> Metadata::integer(std::string_view key) const {
  return single<int64_t>(entries_, key, "a whole number");
}

std::optional<double> Metadata::real(std::string_view key) const { return single<double>(entries_, key, "a number"); }

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  return single<std::string_view>(entries_, key, "text");
}

std::vector<int64_t> Metadata::integers(std::string_view key) const {
  return list<int64_t>(entries_, key, "whole numbers");
}

std::vector<double> Metadata::reals(std::string_view key) const { return list<double>(entries_, key, "numbers"); }

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  return list<std::string_view>(entries_, key, "strings");
}

std::string describe(const Metadata::Value& value) {
  return std::visit([](const auto& held) { return describe_value(held); }, value);
}

}  // namespace ridge
