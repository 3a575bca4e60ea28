#include "cli/flags.h"

#include <algorithm>
#include <utility>

#include "base/split.h"

namespace ridge {

Flag& Flag::required() {
  is_required = true;
  return *this;
}

Flag& Flag::excludes(const Flag& other) {
  excluded.push_back(&other);
  return *this;
}

Flag& Flag::needs(const Flag& other) {
  needed = &other;
  return *this;
}

Flag& Flag::shown_as(std::string_view name) {
  value_name = name;
  return *this;
}

Flag& Flag::also(std::function<void()> effect) {
  take = [first = std::move(take), second = std::move(effect)](FlagValue given) {
    first(given);
    second();
  };
  return *this;
}

Flag& Flags::value(std::string_view names, std::string_view value_name, std::string_view help,
                   std::function<void(FlagValue)> take) {
  return flags_.emplace_back(Flag{names, value_name, help, heading_, std::move(take)});
}

Flag& Flags::real(std::string_view names, std::optional<float>& target, float lowest, float highest,
                  std::string_view help) {
  return value(names, "X", help, [=, &target](FlagValue given) { target = parse_real(given, lowest, highest); });
}

Flag& Flags::bytes_or_zero(std::string_view names, std::optional<uint64_t>& target, std::string_view help) {
  return value(names, "SIZE", help,
               [&target](FlagValue given) { target = given.text == "0" ? 0 : parse_bytes(given); });
}

Flag& Flags::lengths(std::string_view names, std::vector<uint32_t>& target, std::string_view help) {
  return value(names, "N,...", help, [&target, is_first = true](FlagValue given) mutable {
    if (std::exchange(is_first, false)) target.clear();
    for (const uint32_t length : parse_lengths(given)) target.push_back(length);
  });
}

Flag& Flags::repeated(std::string_view names, std::string_view value_name, std::vector<std::string>& target,
                      std::string_view help) {
  return value(names, value_name, help, [&target](FlagValue given) { target.emplace_back(given.text); });
}

const Flag* Flags::find(std::string_view name) const {
  const auto found = std::ranges::find_if(
      flags_, [&](const Flag& flag) { return std::ranges::count(split(flag.names, ','), name) > 0; });
  return found == flags_.end() ? nullptr : &*found;
}

}  // namespace ridge
