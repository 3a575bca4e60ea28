// Windows's own header, and what all the calls to it share.

#pragma once

#include <windows.h>

#include <bit>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>

#include "base/open_file.h"

namespace ridge {

// Between UTF-8 and UTF-16. What is not valid becomes U+FFFD.
std::wstring wide(std::string_view text);
std::string narrow(std::wstring_view text);

// Its message is UTF-8, and it compares equal to the matching std::errc.
std::error_code windows_error(DWORD number);
inline std::error_code last_error() { return windows_error(GetLastError()); }
// Of a call that has just returned this.
inline std::error_code outcome(BOOL succeeded) { return succeeded != FALSE ? std::error_code() : last_error(); }

struct HandleCloser {
  void operator()(HANDLE handle) const { CloseHandle(handle); }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

inline HANDLE handle_of(const OpenFile& file) { return std::bit_cast<HANDLE>(file.handle()); }

}  // namespace ridge
