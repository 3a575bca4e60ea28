// What a subcommand says about its flags. They are plain data here, and only command_line.cpp parses them.

#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flag_values.h"

namespace ridge {

// A flag, or a positional argument if its name has no dash.
struct Flag {
  std::string_view names;       // "-c,--context". Errors use the first.
  std::string_view value_name;  // "N" in --help
  std::string_view help;        // ends with the default in brackets
  std::string_view heading;
  std::function<void(FlagValue)> take;  // is called for each use, in order
  bool takes_value = true;
  bool is_required = false;
  bool is_repeated = false;       // a positional that takes all the remaining arguments
  bool names_model = false;       // its value is looked up in the catalogue, and the model's settings apply
  std::vector<std::string> uses;  // what the command line has given it
  std::vector<const Flag*> excluded;
  const Flag* needed = nullptr;

  std::string_view name() const { return names.substr(0, names.find(',')); }
  bool is_positional() const { return !names.starts_with('-'); }

  Flag& required();
  Flag& excludes(const Flag& other);
  Flag& needs(const Flag& other);
  Flag& shown_as(std::string_view name);
  Flag& also(std::function<void()> effect);
};

// Binds each flag to the variable that it sets, which keeps its value if the flag is not given. All texts are literals.
class Flags {
 public:
  // The heading under which --help lists the flags that follow.
  void heading(std::string_view text) { heading_ = text; }

  Flag& value(std::string_view names, std::string_view value_name, std::string_view help,
              std::function<void(FlagValue)> take);

  template <class T>
  Flag& whole(std::string_view names, T& target, uint64_t lowest, uint64_t highest, std::string_view help) {
    return value(names, "N", help, [=, &target](FlagValue given) { target = parse_whole(given, lowest, highest); });
  }

  template <class T>
  Flag& bytes(std::string_view names, T& target, std::string_view help) {
    return value(names, "SIZE", help, [&target](FlagValue given) { target = parse_bytes(given); });
  }

  // Into a string or an optional one. It may be empty.
  template <class T>
  Flag& text(std::string_view names, T& target, std::string_view help) {
    return value(names, "TEXT", help, [&target](FlagValue given) { target = std::string(given.text); });
  }

  // Into a string or a path. It may not be empty, so an empty target means that the flag was not given.
  template <class T>
  Flag& path(std::string_view names, T& target, std::string_view help) {
    return value(names, "FILE", help, [&target](FlagValue given) { target = parse_path(given); });
  }

  // A flag without a value, which gives the target that setting.
  template <class T, class Value>
  Flag& toggle(std::string_view names, T& target, Value setting, std::string_view help) {
    Flag& flag = value(names, "", help, [=, &target](FlagValue /*given*/) { target = setting; });
    flag.takes_value = false;
    return flag;
  }

  Flag& real(std::string_view names, std::optional<float>& target, float lowest, float highest, std::string_view help);
  Flag& bytes_or_zero(std::string_view names, std::optional<uint64_t>& target, std::string_view help);

  // The first use replaces what the target holds, and later ones add to it.
  Flag& lengths(std::string_view names, std::vector<uint32_t>& target, std::string_view help);

  // Each use adds one.
  Flag& repeated(std::string_view names, std::string_view value_name, std::vector<std::string>& target,
                 std::string_view help);

  const std::deque<Flag>& all() const { return flags_; }
  std::deque<Flag>& all() { return flags_; }

  // By any of its names; null if there is none.
  const Flag* find(std::string_view name) const;

 private:
  std::deque<Flag> flags_;
  std::string_view heading_;
};

}  // namespace ridge
