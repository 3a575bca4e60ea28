#include "base/private_folder.h"

#include "base/windows/owner_only.h"
// It needs the header above.
#include <aclapi.h>

namespace ridge {
namespace {

namespace fs = std::filesystem;

bool lets_everyone_add_files(ACL* list) {
  for (DWORD i = 0; i < list->AceCount; ++i) {
    void* found = nullptr;
    if (GetAce(list, i, &found) == FALSE) continue;
    auto* entry = static_cast<ACCESS_ALLOWED_ACE*>(found);
    if (entry->Header.AceType == ACCESS_ALLOWED_ACE_TYPE && (entry->Header.AceFlags & INHERIT_ONLY_ACE) == 0 &&
        (entry->Mask & FILE_ADD_FILE) != 0 && IsWellKnownSid(&entry->SidStart, WinWorldSid) != FALSE) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::error_code make_private_folder(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return {};
  const fs::path folder = path.has_filename() ? path : path.parent_path();
  error.clear();
  if (folder.has_parent_path()) fs::create_directories(folder.parent_path(), error);
  return error ? error : outcome(CreateDirectoryW(folder.c_str(), owner_only()));
}

// A file system without access lists, such as exFAT, is the user's own choice of a disk and passes.
bool anyone_may_write_to(const fs::path& folder) {
  ACL* list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  GetNamedSecurityInfoW(folder.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr, &list, nullptr,
                        &descriptor);
  const bool is_open = list != nullptr && lets_everyone_add_files(list);
  LocalFree(descriptor);
  return is_open;
}

}  // namespace ridge
