#include "base/links.h"

#include <string>

#include "base/append_file.h"
#include "base/printable.h"
#include "base/windows/win32.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

// A file or folder, opened only to ask about it, which no other program's use of it prevents.
class Entry {
 public:
  explicit Entry(const fs::path& path, DWORD flags = 0)
      : handle_(CreateFileW(path.c_str(), FILE_READ_ATTRIBUTES, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                            nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS | flags, nullptr)) {}
  ~Entry() {
    if (handle_ != INVALID_HANDLE_VALUE) CloseHandle(handle_);
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;

  std::optional<BY_HANDLE_FILE_INFORMATION> facts() const {
    BY_HANDLE_FILE_INFORMATION facts{};
    if (handle_ == INVALID_HANDLE_VALUE || GetFileInformationByHandle(handle_, &facts) == FALSE) return std::nullopt;
    return facts;
  }

  // Of a reparse point that is the file itself, such as OneDrive's.
  bool is_known_as_no_link() const {
    FILE_ATTRIBUTE_TAG_INFO tag{};
    return handle_ != INVALID_HANDLE_VALUE &&
           GetFileInformationByHandleEx(handle_, FileAttributeTagInfo, &tag, sizeof tag) != FALSE &&
           (tag.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 && IsReparseTagNameSurrogate(tag.ReparseTag) == 0;
  }

  std::wstring final_path() const {
    if (handle_ == INVALID_HANDLE_VALUE) return {};
    std::wstring path(GetFinalPathNameByHandleW(handle_, nullptr, 0, 0), L'\0');
    path.resize(GetFinalPathNameByHandleW(handle_, path.data(), path.size(), 0));
    return path;
  }

 private:
  HANDLE handle_;
};

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

}  // namespace

std::optional<FileIdentity> file_identity(const fs::path& path) {
  const std::optional<BY_HANDLE_FILE_INFORMATION> facts = Entry(path).facts();
  if (!facts || (facts->dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return std::nullopt;
  return FileIdentity{facts->dwVolumeSerialNumber, joined(facts->nFileIndexHigh, facts->nFileIndexLow),
                      joined(facts->nFileSizeHigh, facts->nFileSizeLow)};
}

// A reparse point of an unknown kind counts, since removing a folder's files through a link would lose them.
bool is_link(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         !Entry(path, FILE_FLAG_OPEN_REPARSE_POINT).is_known_as_no_link();
}

fs::path without_links(const fs::path& path) {
  constexpr std::wstring_view kOnNetwork = LR"(\\?\UNC\)", kOnDrive = LR"(\\?\)";
  const std::wstring name = Entry(path).final_path();
  if (name.starts_with(kOnNetwork)) return LR"(\\)" + name.substr(kOnNetwork.size());
  if (name.starts_with(kOnDrive)) return name.substr(kOnDrive.size());
  // RAM disks and some virtual drives cannot say.
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

uint64_t remove_name(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  const bool is_known = attributes != INVALID_FILE_ATTRIBUTES;
  const std::optional<BY_HANDLE_FILE_INFORMATION> facts = Entry(path, FILE_FLAG_OPEN_REPARSE_POINT).facts();
  const bool is_folder = is_known && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
  if (is_known && (attributes & FILE_ATTRIBUTE_READONLY) != 0) SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_NORMAL);
  if ((is_folder ? RemoveDirectoryW(path.c_str()) : DeleteFileW(path.c_str())) != FALSE)
    return !is_folder && facts && facts->nNumberOfLinks == 1 ? joined(facts->nFileSizeHigh, facts->nFileSizeLow) : 0;

  const DWORD error = GetLastError();
  if (error == ERROR_FILE_NOT_FOUND || error == ERROR_PATH_NOT_FOUND) return 0;
  // A file that is mapped gives the second.
  if (error == ERROR_SHARING_VIOLATION || error == ERROR_ACCESS_DENIED) {
    throw InputError("cannot remove {}, which is in use or not yours; stop any program that has the model loaded",
                     printable_path(path));
  }
  refuse_write(path, windows_error(error));
}

}  // namespace ridge
