#pragma once

// What /metrics reports.

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "runtime/model_set.h"

namespace ridge::server {

// Any number of threads may use one at once.
class Metrics {
 public:
  void count_response(int status);
  void count_first_token(double seconds);

  // In Prometheus's text format.
  std::string report(const ModelSet::Status& status) const;

 private:
  static constexpr std::array kBounds{0.05, 0.15, 0.5, 1.5, 5.0, 15.0, 60.0, 300.0};

  mutable std::mutex mutex_;
  std::map<int, uint64_t> responses_;
  std::array<uint64_t, kBounds.size()> first_tokens_within_{};
  uint64_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace ridge::server
