#include "cli/flag_values.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "base/split.h"
#include "base/user_folders.h"
#include "graph/kv_modes.h"

namespace ridge {
namespace {

template <class T>
std::optional<T> number(std::string_view text, T lowest, T highest) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= lowest && value <= highest) return value;
  return std::nullopt;
}

}  // namespace

void FlagValue::refuse(std::string_view wanted) const {
  throw InputError("{} cannot be '{}'; give {}", flag, printable(text), wanted);
}

uint64_t parse_whole(FlagValue value, uint64_t lowest, uint64_t highest) {
  if (const auto parsed = number(value.text, lowest, highest)) return *parsed;
  value.refuse(format_text("a whole number from {} to {}", lowest, highest));
}

float parse_real(FlagValue value, float lowest, float highest) {
  if (const auto parsed = number(value.text, lowest, highest)) return *parsed;
  value.refuse(format_text("a number from {} to {}", lowest, highest));
}

std::string parse_path(FlagValue value) {
  if (value.text.empty()) value.refuse("a path");
  return with_home(value.text);
}

std::string parse_either(FlagValue value, std::string_view first, std::string_view second) {
  if (value.text != first && value.text != second) value.refuse(format_text("{} or {}", first, second));
  return std::string(value.text);
}

std::vector<uint32_t> parse_lengths(FlagValue value) {
  std::vector<uint32_t> lengths;
  for (const std::string_view item : split(value.text, ',')) {
    const auto length = number<uint32_t>(item, 0, kLongestContext);
    if (!length) value.refuse(format_text("whole numbers up to {}, separated by commas", kLongestContext));
    lengths.push_back(*length);
  }
  return lengths;
}

uint64_t parse_bytes(FlagValue value) {
  const size_t digits = std::min(value.text.find_first_not_of("0123456789."), value.text.size());
  std::string unit(value.text.substr(digits));
  std::erase(unit, ' ');
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));

  // A bare number is refused: some would mean bytes by it, and others gigabytes.
  const auto amount = number(value.text.substr(0, digits), 1e-3, 1e6);
  const size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (!amount || power == std::string_view::npos ||
      (unit.size() > 1 && unit.substr(1) != "b" && unit.substr(1) != "ib")) {
    value.refuse("a size with its unit, such as 12G or 800M");
  }
  return static_cast<uint64_t>(std::ldexp(*amount, 10 * static_cast<int>(power + 1)));
}

std::vector<uint64_t> parse_sizes(FlagValue value) {
  std::vector<uint64_t> sizes;
  for (const std::string_view item : split(value.text, ',')) sizes.push_back(parse_bytes({value.flag, item}));
  return sizes;
}

WeightType parse_weight_type(FlagValue value) {
  std::string names;
  for (const WeightTypeInfo& type : weight_types()) {
    if (type.name == value.text) return type.type;
    names += format_text("{}{}", names.empty() ? "one of " : ", ", type.name);
  }
  value.refuse(names);
}

Speculation parse_speculation(FlagValue value) {
  if (value.text == "off") return {};
  if (value.text == "auto") return Speculation::automatic();
  if (const auto drafts = number<uint32_t>(value.text, 0, kMostDrafts)) return {*drafts};
  value.refuse(format_text("auto, off or a number of drafts up to {}", kMostDrafts));
}

std::vector<Speculation> parse_speculations(FlagValue value) {
  std::vector<Speculation> all;
  for (const std::string_view item : split(value.text, ',')) all.push_back(parse_speculation({value.flag, item}));
  return all;
}

DraftVocabulary parse_draft_vocabulary(FlagValue value) {
  using enum DraftVocabulary::Kind;
  constexpr std::pair<std::string_view, DraftVocabulary::Kind> kNames[] = {
      {"frequent", Frequent}, {"all", All}, {"en", English}, {"cyrillic", Cyrillic}, {"cjk", Cjk}};
  for (const auto& [name, kind] : kNames) {
    if (name == value.text) return {kind};
  }
  if (const auto size = number<uint32_t>(value.text, 1, 1 << 24)) return {Frequent, size};
  value.refuse("frequent, all, en, cyrillic, cjk or a number of frequent tokens");
}

KvMode parse_kv_mode(FlagValue value) {
  std::string names;
  for (const KvModeInfo& mode : kv_modes()) {
    if (mode.name == (value.text == "int8" ? "q8" : value.text)) return mode.mode;
    names += format_text("{}{}", names.empty() ? "one of " : ", ", mode.name);
  }
  value.refuse(names);
}

Precision parse_precision(FlagValue value) {
  for (const Precision precision : {Precision::Fast, Precision::Exact, Precision::Int4}) {
    if (precision_name(precision) == value.text) return precision;
  }
  value.refuse("fast, exact or int4");
}

std::vector<DeviceChoice> parse_devices(FlagValue value) {
  using enum DeviceChoice::Api;
  for (const DeviceChoice::Api api : {Auto, Cpu, Vulkan, Hip}) {
    if (device_label({api}) == value.text) return {{api}};
  }
  std::vector<DeviceChoice> devices;
  for (const std::string_view item : split(value.text, ',')) {
    const DeviceChoice::Api api = item.starts_with(device_label({Hip})) ? Hip : Vulkan;
    const std::string prefix = device_label({api}) + ":";
    const auto index =
        item.starts_with(prefix) ? number<uint32_t>(item.substr(prefix.size()), 0, UINT32_MAX) : std::nullopt;
    if (!index) value.refuse("auto, cpu, vulkan, hip, vulkan:N, hip:N or a list such as vulkan:0,vulkan:1");
    devices.push_back({api, index});
  }
  if (devices.size() > kMostDevices) value.refuse(format_text("at most {} devices", kMostDevices));
  return devices;
}

}  // namespace ridge
