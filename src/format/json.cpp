#include "format/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ridge {
namespace {

using Json = nlohmann::json;

// Enough for a safetensors header of 50,000 tensors.
constexpr size_t kMaxTextBytes = size_t{32} << 20;
constexpr size_t kMaxKeyBytes = size_t{32} << 20;
constexpr ptrdiff_t kMaxValues = 500'000;
constexpr int kMaxDepth = 32;

class Flattener {
 public:
  explicit Flattener(Metadata& metadata) : metadata_(metadata) {}

  bool add_members(const Json& parent, std::string_view prefix, int depth) {
    if (depth > kMaxDepth) return false;
    for (const auto& [name, value] : parent.items()) {
      std::string key = std::string(prefix) + name;
      key_bytes_ += key.size();
      if (key_bytes_ > kMaxKeyBytes) return false;
      if (std::optional<Metadata::Value> plain = plain_value(value)) {
        if (!metadata_.add(std::move(key), std::move(*plain))) return false;
      } else if (!value.is_null() && !add_members(value, key + '.', depth + 1)) {
        return false;
      }
    }
    return true;
  }

 private:
  std::optional<Metadata::Value> plain_value(const Json& value) {
    if (value.is_boolean()) return value.get<bool>();
    if (value.is_number_integer()) return value.get<int64_t>();
    if (value.is_number()) return value.get<double>();
    if (value.is_string()) return metadata_.keep(value.get<std::string>());
    if (!value.is_array()) return std::nullopt;

    const auto& items = value.get_ref<const Json::array_t&>();
    if (std::ranges::all_of(items, &Json::is_number_integer)) return value.get<std::vector<int64_t>>();
    if (std::ranges::all_of(items, &Json::is_number)) return value.get<std::vector<double>>();
    if (std::ranges::all_of(items, &Json::is_boolean)) {
      const auto flags = value.get<std::vector<bool>>();
      return std::vector<int64_t>(flags.begin(), flags.end());
    }
    if (!std::ranges::all_of(items, &Json::is_string)) return std::nullopt;
    std::vector<std::string_view> texts;
    texts.reserve(items.size());
    for (const Json& item : items) texts.push_back(metadata_.keep(item.get<std::string>()));
    return texts;
  }

  Metadata& metadata_;
  size_t key_bytes_ = 0;
};

// A parsed value takes up to a hundred times its text, so count before parsing.
bool is_too_large(std::string_view text) {
  const auto starts_value = [](char c) { return c == ',' || c == '[' || c == '{'; };
  return text.size() > kMaxTextBytes || std::ranges::count_if(text, starts_value) > kMaxValues;
}

}  // namespace

bool flatten_json(std::string_view text, std::string_view prefix, Metadata& metadata) {
  if (is_too_large(text)) return false;
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  return root.is_object() && Flattener(metadata).add_members(root, prefix, 0);
}

std::optional<size_t> json_error_line(std::string_view text) {
  if (is_too_large(text)) return std::nullopt;
  try {
    std::ignore = Json::parse(text);
  } catch (const Json::parse_error& error) {
    return 1 + std::ranges::count(text.substr(0, error.byte - 1), '\n');
  } catch (const Json::out_of_range&) {
    return std::nullopt;  // a number too large has no position
  }
  return std::nullopt;
}

}  // namespace ridge
