#include "runtime/cache_space.h"

#include <algorithm>

#include "base/resources.h"

namespace ridge {
namespace {

constexpr uint64_t kLargestDefaultRam = uint64_t{8} << 30;
constexpr uint64_t kDefaultDisk = uint64_t{32} << 30;

}  // namespace

CacheSpace::CacheSpace(const CacheSettings& settings)
    : follows_free_ram_(!settings.ram_bytes),
      ram_(std::make_shared<CacheRam>(settings.ram_bytes.value_or(0))),
      directory_(settings.folder.empty() ? nullptr : std::make_shared<StateDirectory>(settings.folder)),
      disk_bytes_(settings.disk_bytes.value_or(kDefaultDisk)) {}

void CacheSpace::follow_free_ram(DeviceKind device) const {
  if (!follows_free_ram_) return;
  const uint64_t free_ram = device == DeviceKind::IntegratedGpu ? spare_memory() : available_memory();
  ram_->set_limit(std::min((free_ram + ram_->bytes()) / 4, kLargestDefaultRam));
}

}  // namespace ridge
