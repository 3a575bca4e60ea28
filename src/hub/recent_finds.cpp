#include "hub/recent_finds.h"

#include <utility>

#include "base/write_time.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::minutes kLifetime(1);
constexpr size_t kMostFinds = 256;  // clients can spell one name in countless ways

}  // namespace

// A new quantisation changes the model's folder, and a new revision the folder above it.
RecentFinds::FileTimes RecentFinds::times_of(const CatalogueEntry& entry) {
  const fs::path folder = entry.path.parent_path();
  return {write_time(entry.manifest), write_time(entry.path), write_time(folder), write_time(folder.parent_path())};
}

std::optional<CatalogueEntry> RecentFinds::recall(std::string_view name) const {
  std::unique_lock lock(mutex_);
  const auto found = finds_.find(name);
  if (found == finds_.end()) return std::nullopt;
  Find find = found->second;
  lock.unlock();  // a slow disk must not hold up the requests for other models
  if (Clock::now() > find.expiry || times_of(find.entry) != find.times) return std::nullopt;
  return std::move(find.entry);
}

void RecentFinds::remember(std::string_view name, const CatalogueEntry& entry) {
  Find find{entry, times_of(entry), Clock::now() + kLifetime};
  const std::lock_guard lock(mutex_);
  if (finds_.size() == kMostFinds) finds_.clear();
  finds_.insert_or_assign(std::string(name), std::move(find));
}

void RecentFinds::forget_all() {
  const std::lock_guard lock(mutex_);
  finds_.clear();
}

}  // namespace ridge::hub
