#include "base/windows/win32.h"

#include <array>

#include "base/text_format.h"

namespace ridge {
namespace {

// The C++ library's own category words its messages in the legacy code page.
class WindowsCategory final : public std::error_category {
 public:
  const char* name() const noexcept override { return "windows"; }

  std::string message(int number) const override {
    std::array<wchar_t, 512> words{};
    constexpr DWORD kFlags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    const DWORD length = FormatMessageW(kFlags, nullptr, number, 0, words.data(), words.size(), nullptr);
    const std::string text = narrow({words.data(), length});
    return text.empty() ? format_text("Windows error {}", number) : text.substr(0, text.find_last_not_of(". ") + 1);
  }

  std::error_condition default_error_condition(int number) const noexcept override {
    switch (number) {
      case ERROR_PATH_NOT_FOUND:
      case ERROR_INVALID_NAME:
      case ERROR_INVALID_DRIVE:
        return std::errc::no_such_file_or_directory;
      case ERROR_HANDLE_DISK_FULL:
      case ERROR_DISK_QUOTA_EXCEEDED:
        return std::errc::no_space_on_device;
      case ERROR_FILE_TOO_LARGE:
        return std::errc::file_too_large;
      default:
        return std::system_category().default_error_condition(number);
    }
  }
};

}  // namespace

std::wstring wide(std::string_view text) {
  std::wstring result(text.size(), 0);
  result.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), text.size(), result.data(), result.size()));
  return result;
}

std::string narrow(std::wstring_view text) {
  std::string result(3 * text.size(), 0);
  result.resize(
      WideCharToMultiByte(CP_UTF8, 0, text.data(), text.size(), result.data(), result.size(), nullptr, nullptr));
  return result;
}

std::error_code windows_error(DWORD number) {
  static const WindowsCategory category;
  return {static_cast<int>(number), category};
}

}  // namespace ridge
