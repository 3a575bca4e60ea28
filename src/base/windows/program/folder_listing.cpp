// Replaces the functions with which std::filesystem lists a folder, since MinGW's own fail past 260 characters.

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string>

#include "base/windows/win32.h"

namespace {

struct Listing {
  HANDLE search = INVALID_HANDLE_VALUE;
  WIN32_FIND_DATAW found{};
  bool is_unread = false;  // the search starts with an entry
  _wdirent entry{};
};

Listing* listing_of(_WDIR* folder) { return reinterpret_cast<Listing*>(folder); }

int errno_for(DWORD error) {
  if (error == ERROR_ACCESS_DENIED) return EACCES;
  if (error == ERROR_DIRECTORY) return ENOTDIR;
  const bool is_absent = ridge::windows_error(error) == std::errc::no_such_file_or_directory;
  return is_absent ? ENOENT : EIO;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

_WDIR* _wopendir(const wchar_t* path) {
  const DWORD attributes = GetFileAttributesW(path);
  if (attributes == INVALID_FILE_ATTRIBUTES || (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0) {
    errno = attributes == INVALID_FILE_ATTRIBUTES ? errno_for(GetLastError()) : ENOTDIR;
    return nullptr;
  }
  std::wstring pattern = path;
  pattern += pattern.ends_with(L'\\') || pattern.ends_with(L'/') || pattern.ends_with(L':') ? L"*" : L"\\*";
  auto listing = std::make_unique<Listing>();
  listing->search = FindFirstFileW(pattern.c_str(), &listing->found);
  listing->is_unread = listing->search != INVALID_HANDLE_VALUE;
  // An empty drive has not even the entry ".".
  if (const DWORD error = GetLastError(); !listing->is_unread && error != ERROR_FILE_NOT_FOUND) {
    errno = errno_for(error);
    return nullptr;
  }
  return reinterpret_cast<_WDIR*>(listing.release());
}

_wdirent* _wreaddir(_WDIR* folder) {
  Listing& listing = *listing_of(folder);
  if (listing.search == INVALID_HANDLE_VALUE) return nullptr;
  if (!listing.is_unread && FindNextFileW(listing.search, &listing.found) == FALSE) {
    if (const DWORD error = GetLastError(); error != ERROR_NO_MORE_FILES) errno = errno_for(error);
    return nullptr;
  }
  listing.is_unread = false;
  std::ranges::copy(listing.found.cFileName, listing.entry.d_name);
  listing.entry.d_namlen = std::wstring_view(listing.entry.d_name).size();
  return &listing.entry;
}

int _wclosedir(_WDIR* folder) {
  const std::unique_ptr<Listing> listing(listing_of(folder));
  if (listing->search != INVALID_HANDLE_VALUE) FindClose(listing->search);
  return 0;
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
