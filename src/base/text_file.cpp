#include "base/text_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/utf8.h"

namespace ridge {
namespace {

[[noreturn]] void refuse_unreadable(const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  throw InputError("cannot read {}: {}; check the path", text_file_name(path), reason);
}

}  // namespace

std::string read_start_of_file(const std::string& path, size_t most) {
  const std::unique_ptr<FILE, int (*)(FILE*)> opened(path == "-" ? nullptr : std::fopen(path.c_str(), "rb"),
                                                     std::fclose);
  FILE* file = path == "-" ? stdin : opened.get();
  if (file == nullptr) refuse_unreadable(path);
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (std::feof(file) == 0 && bytes.size() < most) {
    bytes.append(block.data(), std::fread(block.data(), 1, std::min(block.size(), most - bytes.size()), file));
    if (std::ferror(file) != 0) refuse_unreadable(path);
  }
  return bytes;
}

std::string read_text_file(const std::string& path) {
  const std::string bytes = read_start_of_file(path, kLargestTextFile + 1);
  if (bytes.size() > kLargestTextFile) {
    throw InputError("{} holds more than {} of text; give a shorter one", text_file_name(path),
                     format_bytes(kLargestTextFile));
  }
  if (!unicode::has_utf16_mark(bytes)) return std::string(unicode::without_byte_order_mark(bytes));
  std::optional<std::string> text = unicode::from_utf16(bytes);
  if (!text)
    throw InputError("{} has the mark of UTF-16 but is not UTF-16 text; save it as UTF-8", text_file_name(path));
  return std::move(*text);
}

std::string text_file_name(const std::string& path) { return path == "-" ? "standard input" : path; }

}  // namespace ridge
