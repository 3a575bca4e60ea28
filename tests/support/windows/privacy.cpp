#include "support/privacy.h"

#include "base/windows/win32.h"
// It needs the header above.
#include <aclapi.h>

namespace ridge::test {

// Only accounts, and no group of them, may be on its list.
bool is_private(const std::filesystem::path& path) {
  ACL* list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  GetNamedSecurityInfoW(path.c_str(), SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, nullptr, nullptr, &list, nullptr,
                        &descriptor);
  bool admits_others = list == nullptr;
  void* entry = nullptr;
  for (DWORD i = 0; !admits_others && GetAce(list, i, &entry) != FALSE; ++i) {
    for (const WELL_KNOWN_SID_TYPE group : {WinWorldSid, WinAuthenticatedUserSid, WinBuiltinUsersSid}) {
      admits_others |= IsWellKnownSid(&static_cast<ACCESS_ALLOWED_ACE*>(entry)->SidStart, group) != FALSE;
    }
  }
  LocalFree(descriptor);
  return !admits_others;
}

}  // namespace ridge::test
