#include "base/system_proxy.h"

#include "base/windows/win32.h"
// It needs windows.h first.
#include <winhttp.h>

namespace ridge {
namespace {

std::string taken(wchar_t* text) {
  if (text == nullptr) return "";
  std::string copy = narrow(text);
  GlobalFree(text);
  return copy;
}

}  // namespace

SystemProxy system_proxy() {
  WINHTTP_CURRENT_USER_IE_PROXY_CONFIG settings{};
  if (WinHttpGetIEProxyConfigForCurrentUser(&settings) == FALSE) return {};
  GlobalFree(settings.lpszAutoConfigUrl);
  return {taken(settings.lpszProxy), taken(settings.lpszProxyBypass)};
}

}  // namespace ridge
