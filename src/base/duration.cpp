#include "base/duration.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace ridge {
namespace {

using Unit = std::pair<std::string_view, double>;
constexpr Unit kUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"\u00b5s", 1e-6}, {"\u03bcs", 1e-6},
                           {"ms", 1e-3}, {"s", 1},     {"m", 60},         {"h", 3600}};
constexpr std::string_view kNumerals = "0123456789.";

std::string_view take_until(std::string_view& text, size_t end) {
  const std::string_view taken = text.substr(0, end);
  text.remove_prefix(taken.size());
  return taken;
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  double seconds = 0;
  for (bool is_first = true; is_first || !text.empty(); is_first = false) {
    const std::string_view digits = take_until(text, text.find_first_not_of(kNumerals));
    const std::string_view name = take_until(text, text.find_first_of(kNumerals));
    double number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
    const auto* unit = std::ranges::find(kUnits, is_first && name.empty() ? "s" : name, &Unit::first);
    if (unit == std::end(kUnits)) return std::nullopt;
    seconds += number * unit->second;
  }
  return sign * seconds;
}

}  // namespace ridge
