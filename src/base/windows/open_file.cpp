#include "base/open_file.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/windows/owner_only.h"
#include "base/windows/win32.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kSharedWithAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr size_t kLargestWrite = size_t{16} << 20;  // network drives refuse much more

// Windows counts tenths of a microsecond from 1601. Unsigned, because a file may claim any date.
std::chrono::nanoseconds since_epoch(LARGE_INTEGER time) {
  constexpr uint64_t kEpoch = 116'444'736'000'000'000;
  return std::chrono::nanoseconds((static_cast<uint64_t>(time.QuadPart) - kEpoch) * 100);
}

OVERLAPPED at(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = offset >> 32;
  return place;
}

template <class Information>
std::error_code query(HANDLE file, FILE_INFO_BY_HANDLE_CLASS kind, Information& information) {
  return outcome(GetFileInformationByHandleEx(file, kind, &information, sizeof information));
}

template <class Information>
std::error_code set(HANDLE file, FILE_INFO_BY_HANDLE_CLASS kind, Information information) {
  return outcome(SetFileInformationByHandle(file, kind, &information, sizeof information));
}

HANDLE open_for(const fs::path& path, OpenFile::Use use) {
  using enum OpenFile::Use;
  const auto create = [&](DWORD access, DWORD disposition, DWORD flags = 0, SECURITY_ATTRIBUTES* security = nullptr) {
    return CreateFileW(path.c_str(), access, kSharedWithAll, security, disposition, flags, nullptr);
  };
  // This flag opens folders too, so that they can be refused by name.
  if (use == Read) return create(GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (use == Draft) return create(GENERIC_WRITE | FILE_READ_ATTRIBUTES | DELETE, CREATE_NEW);
  return create(GENERIC_WRITE | FILE_READ_ATTRIBUTES, OPEN_ALWAYS, 0, use == AppendPrivately ? owner_only() : nullptr);
}

// Unlike MoveFileEx, this replaces a file that someone has open. FAT and network drives lack it.
bool rename_as_posix(const fs::path& from, const fs::path& to) {
  const OwnedHandle file(
      CreateFileW(from.c_str(), DELETE, kSharedWithAll, nullptr, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT, nullptr));
  std::error_code ignored;
  const std::wstring name = fs::absolute(to, ignored).native();
  std::vector<std::byte> request(sizeof(FILE_RENAME_INFO) + name.size() * sizeof(wchar_t));
  auto* information = reinterpret_cast<FILE_RENAME_INFO*>(request.data());
  information->Flags = FILE_RENAME_FLAG_REPLACE_IF_EXISTS | FILE_RENAME_FLAG_POSIX_SEMANTICS;
  information->FileNameLength = name.size() * sizeof(wchar_t);
  std::ranges::copy(name, static_cast<wchar_t*>(information->FileName));
  return SetFileInformationByHandle(file.get(), FileRenameInfoEx, information, request.size()) != FALSE;
}

}  // namespace

std::error_code OpenFile::open(const fs::path& path, Use use) {
  close();
  handle_ = std::bit_cast<intptr_t>(open_for(path, use));
  if (handle_of(*this) == INVALID_HANDLE_VALUE) return last_error();
  return use == Use::Draft ? set(handle_of(*this), FileDispositionInfo, FILE_DISPOSITION_INFO{TRUE}) : outcome(TRUE);
}

void OpenFile::close() {
  if (handle_of(*this) != INVALID_HANDLE_VALUE) CloseHandle(handle_of(*this));
  handle_ = -1;
}

std::error_code OpenFile::get_status(FileStatus& status) const {
  HANDLE file = handle_of(*this);
  status = {};
  if (GetFileType(file) != FILE_TYPE_DISK) return {};
  BY_HANDLE_FILE_INFORMATION identity{};
  FILE_BASIC_INFO times{};
  FILE_STANDARD_INFO extent{};
  if (const std::error_code error = outcome(GetFileInformationByHandle(file, &identity))) return error;
  if (const std::error_code error = query(file, FileBasicInfo, times)) return error;
  if (const std::error_code error = query(file, FileStandardInfo, extent)) return error;
  status = {.is_regular = extent.Directory == FALSE,
            .has_name = extent.DeletePending == FALSE,
            .device = identity.dwVolumeSerialNumber,
            .number = uint64_t{identity.nFileIndexHigh} << 32 | identity.nFileIndexLow,
            .size = static_cast<uint64_t>(extent.EndOfFile.QuadPart),
            .modified = since_epoch(times.LastWriteTime),
            .changed = since_epoch(times.ChangeTime)};
  return {};
}

size_t OpenFile::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  OVERLAPPED place = at(offset);
  DWORD count = 0;
  ReadFile(handle_of(*this), bytes.data(), std::min<size_t>(bytes.size(), MAXDWORD), &count, &place);
  return count;
}

std::error_code OpenFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    OVERLAPPED end = at(UINT64_MAX);
    DWORD written = 0;
    if (WriteFile(handle_of(*this), bytes.data(), std::min(bytes.size(), kLargestWrite), &written, &end) == FALSE) {
      return last_error();
    }
    bytes.remove_prefix(written);
  }
  return {};
}

std::error_code OpenFile::clear() { return set(handle_of(*this), FileEndOfFileInfo, FILE_END_OF_FILE_INFO{}); }

std::error_code OpenFile::flush() { return outcome(FlushFileBuffers(handle_of(*this))); }

std::error_code OpenFile::keep(const fs::path& /*path*/) {
  return set(handle_of(*this), FileDispositionInfo, FILE_DISPOSITION_INFO{FALSE});
}

bool OpenFile::try_lock() {
  OVERLAPPED start = at(0);
  return LockFileEx(handle_of(*this), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &start) != FALSE ||
         GetLastError() != ERROR_LOCK_VIOLATION;
}

std::error_code rename_replacing(const fs::path& from, const fs::path& to) {
  return outcome(rename_as_posix(from, to) ? TRUE : MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING));
}

std::error_code rename_unless_taken(const fs::path& from, const fs::path& to) {
  return outcome(MoveFileExW(from.c_str(), to.c_str(), 0));
}

bool is_disk_full(std::error_code error) { return error == std::errc::no_space_on_device; }

}  // namespace ridge
