#pragma once

// The RAM and the folder that the caches of a server's models share.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "engine/cache/cache_ram.h"
#include "engine/cache/state_directory.h"
#include "graph/backend.h"

namespace ridge {

struct CacheSettings {
  std::optional<uint64_t> ram_bytes;
  std::optional<uint64_t> disk_bytes;
  std::string folder;  // empty keeps nothing on disk
};

// Copies share the same space.
class CacheSpace {
 public:
  CacheSpace() : CacheSpace(CacheSettings()) {}
  // Throws InputError if the folder cannot be had.
  explicit CacheSpace(const CacheSettings& settings);

  const std::shared_ptr<CacheRam>& ram() const { return ram_; }
  const std::shared_ptr<StateDirectory>& directory() const { return directory_; }  // or null
  uint64_t disk_bytes() const { return disk_bytes_; }

  // Unless the user has set the RAM's limit, sets it by what a model that was just loaded on such a device leaves free.
  void follow_free_ram(DeviceKind device) const;

 private:
  bool follows_free_ram_;
  std::shared_ptr<CacheRam> ram_;
  std::shared_ptr<StateDirectory> directory_;
  uint64_t disk_bytes_;
};

}  // namespace ridge
