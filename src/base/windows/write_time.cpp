#include "base/write_time.h"

#include <algorithm>
#include <bit>
#include <chrono>

#include "base/windows/win32.h"

namespace ridge {

std::filesystem::file_time_type write_time(const std::filesystem::path& path) {
  HANDLE file = CreateFileW(path.c_str(), FILE_READ_ATTRIBUTES, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file == INVALID_HANDLE_VALUE) return std::filesystem::file_time_type::min();
  FILETIME written{};
  GetFileTime(file, nullptr, nullptr, &written);
  CloseHandle(file);

  // Windows counts tenths of a microsecond from 1601. A file may claim a date that nanoseconds cannot hold.
  constexpr uint64_t kEpoch = 116'444'736'000'000'000;
  const uint64_t tenths = std::clamp(std::bit_cast<uint64_t>(written), kEpoch, kEpoch + INT64_MAX / 100) - kEpoch;
  return std::chrono::file_clock::from_sys(std::chrono::sys_days() + std::chrono::nanoseconds(tenths * 100));
}

}  // namespace ridge
