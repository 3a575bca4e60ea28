// Remembers what names stood for, so that a server need not search every store for each request.

#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "hub/catalogue_entry.h"

namespace ridge::hub {

// Any number of threads may use it at once.
class RecentFinds {
 public:
  // Nothing once the model's files have changed, or after a minute, since another store may have gained the name.
  std::optional<CatalogueEntry> recall(std::string_view name) const;

  void remember(std::string_view name, const CatalogueEntry& entry);
  void forget_all();

 private:
  using Clock = std::chrono::steady_clock;
  using FileTimes = std::array<std::filesystem::file_time_type, 4>;

  struct Find {
    CatalogueEntry entry;
    FileTimes times;
    Clock::time_point expiry;
  };

  static FileTimes times_of(const CatalogueEntry& entry);

  mutable std::mutex mutex_;
  std::map<std::string, Find, std::less<>> finds_;
};

}  // namespace ridge::hub
