#pragma once

// What tuning has found out about one device, with one driver and one build of the kernels.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/backend.h"

namespace ridge {

struct VariantResult {
  std::string name;
  std::string kernels;                 // those that it runs; variants that run the same ones are siblings
  std::string fault;                   // why it may not be used, if so
  double slowdown = 0;                 // its time over its time with the previous driver, or 0
  std::map<uint32_t, double> seconds;  // by width; a variant that can no longer win is not timed at wider ones
};

struct ShapeResult {
  std::string op;
  std::vector<VariantResult> variants;
  std::vector<VariantChoice> choices;  // one for each width that was timed

  double chosen_seconds(const VariantChoice& choice) const;

  // The choices, with neighbours of one variant joined.
  std::vector<VariantChoice> ranges() const;
};

struct Record {
  std::string hardware;
  std::string driver;
  std::string kernels;
  std::string previous_driver;
  std::optional<QueueMode> queue;
  std::optional<CopyMode> copies;
  std::set<std::string> fatal;        // "op=variant" of each in which a process has died twice
  std::set<std::string> suspects;     // and of each in which one has died once since tuning last finished
  bool compiler_has_crashed = false;  // so variants are compiled one at a time, to learn which is at fault
  std::map<std::string, ShapeResult> shapes;
};

std::string_view queue_name(QueueMode mode);
std::string_view copies_name(CopyMode mode);

// Lines of fields between tabs, the first of which is the format's version.
std::string to_text(const Record& record);

// Nothing for text of another version, or that makes no sense.
std::optional<Record> parse_record(std::string_view text);

}  // namespace ridge
