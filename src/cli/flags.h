#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/flag_values.h"

namespace ridge {

// Declares one subcommand's flags. CLI11 only splits the line: it would read 010 as eight, and its complaints about
// values name no remedy.
class Flags {
 public:
  explicit Flags(CLI::App& app) : app_(app) {}

  // The heading under which --help lists the flags that follow.
  void heading(const char* text) { app_.option_defaults()->group(text); }

  // `take` is called for each use of the flag, in order.
  CLI::Option* value(const char* names, const char* kind, const char* help, std::function<void(FlagValue)> take) {
    const std::string_view all = names;
    const auto take_each = [take = std::move(take), flag = all.substr(0, all.find(','))](const CLI::results_t& uses) {
      for (const std::string& text : uses) take({flag, text});
      return true;
    };
    CLI::Option* option = app_.add_option(names, take_each, help)->type_name(kind);
    return all.starts_with('-') ? option->take_all() : option;
  }

  template <class T>
  void whole(const char* names, T& target, uint64_t lowest, uint64_t highest, const char* help) {
    value(names, "N", help, [=, &target](FlagValue given) { target = parse_whole(given, lowest, highest); });
  }

  void real(const char* names, std::optional<float>& target, float lowest, float highest, const char* help) {
    value(names, "X", help, [=, &target](FlagValue given) { target = parse_real(given, lowest, highest); });
  }

  void lengths(const char* names, std::vector<uint32_t>& target, const char* help) {
    value(names, "N,...", help, [&target](FlagValue given) {
      for (const uint32_t length : parse_lengths(given)) target.push_back(length);
    });
  }

  CLI::Option* path(const char* names, std::string& target, const char* help) {
    return value(names, *names == '-' ? "FILE" : "", help, [&target](FlagValue given) {
      if (given.text.empty()) given.refuse("a path");
      target = given.text;
    });
  }

  CLI::Option* text(const char* names, std::optional<std::string>& target, const char* help) {
    return value(names, *names == '-' ? "TEXT" : "", help, [&target](FlagValue given) { target = given.text; });
  }

  template <class T>
  CLI::Option* toggle(const char* name, T& target, bool setting, const char* help) {
    return app_.add_flag_callback(name, [=, &target] { target = setting; }, help);
  }

 private:
  CLI::App& app_;
};

}  // namespace ridge
