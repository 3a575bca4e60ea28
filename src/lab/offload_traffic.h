// Where the work of offloaded experts went during a measurement.

#pragma once

#include <optional>

#include "graph/backend.h"

namespace ridge {

// What became of the routes to offloaded layers during some work.
struct OffloadTraffic {
  double hit_rate = 0;
  double cpu_share = 0;
  double dropped_share = 0;  // the rest were copied
  double copied_bytes = 0;   // for each repetition
  double link_bytes_per_second = 0;
};

inline std::optional<OffloadTraffic> traffic_between(const std::optional<OffloadReport>& before,
                                                     const std::optional<OffloadReport>& after, double repetitions) {
  if (!before || !after || after->routes == before->routes) return {};
  const auto routes = static_cast<double>(after->routes - before->routes);
  return OffloadTraffic{(after->hits - before->hits) / routes, (after->cpu_routes - before->cpu_routes) / routes,
                        (after->dropped_routes - before->dropped_routes) / routes,
                        (after->copied_bytes - before->copied_bytes) / repetitions, after->link_bytes_per_second};
}

}  // namespace ridge
