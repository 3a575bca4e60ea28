#pragma once

// What tuning has found out about one device, with one back end, one driver and one build of the kernels.

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/backend.h"
#include "graph/device_options.h"

namespace ridge {

struct VariantResult {
  std::string name;
  std::string kernels;                 // the names of those that it runs
  std::string fault;                   // why it may not be used, if so
  double slowdown = 0;                 // its time over its time with the previous driver, or 0
  std::map<uint32_t, double> seconds;  // by batch size, up to the one where it was too far behind
};

struct ShapeResult {
  std::string op;
  std::vector<VariantResult> variants;
  std::vector<VariantChoice> choices;  // one for each batch size that was timed

  double chosen_seconds(const VariantChoice& choice) const;

  // The choices, with neighbours of one variant joined.
  std::vector<VariantChoice> ranges() const;
};

struct Record {
  // As in DeviceDetails.
  std::string backend;
  std::string hardware;
  std::string driver;
  std::string kernels;

  std::string previous_driver;
  DeviceSettings device_settings;
  std::set<std::string> fatal;        // "op=variant" of each in which a process has died twice
  std::set<std::string> suspects;     // and of each in which one has died once since tuning last finished
  bool compiler_has_crashed = false;  // so variants are compiled one at a time, to learn which is at fault
  std::map<std::string, ShapeResult> shapes;
};

// Lines of tab-separated fields, after a heading with the format's version.
std::string to_text(const Record& record);

// Nothing for text of another version, or that makes no sense.
std::optional<Record> parse_record(std::string_view text);

}  // namespace ridge
