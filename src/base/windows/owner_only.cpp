#include "base/windows/owner_only.h"

#include <sddl.h>

#include <array>

#include "base/error.h"

namespace ridge {
namespace {

void check(BOOL succeeded) {
  if (const std::error_code error = outcome(succeeded)) throw Error("cannot identify the user: {}", error.message());
}

std::wstring user_id() {
  struct {
    TOKEN_USER user;
    std::array<std::byte, SECURITY_MAX_SID_SIZE> room;
  } token{};
  DWORD size = 0;
  check(GetTokenInformation(GetCurrentProcessToken(), TokenUser, &token, sizeof token, &size));
  wchar_t* text = nullptr;
  check(ConvertSidToStringSidW(token.user.User.Sid, &text));
  std::wstring id = text;
  LocalFree(text);
  return id;
}

}  // namespace

SECURITY_ATTRIBUTES* owner_only() {
  static SECURITY_ATTRIBUTES attributes = [] {
    // A protected list, whose one entry allows all access and is inherited by files and folders.
    const std::wstring list = L"D:P(A;OICI;FA;;;" + user_id() + L")";
    SECURITY_ATTRIBUTES made{.nLength = sizeof made};
    check(ConvertStringSecurityDescriptorToSecurityDescriptorW(list.c_str(), SDDL_REVISION_1,
                                                               &made.lpSecurityDescriptor, nullptr));
    return made;
  }();
  return &attributes;
}

}  // namespace ridge
