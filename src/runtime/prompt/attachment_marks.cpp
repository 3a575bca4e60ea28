#include "runtime/prompt/attachment_marks.h"

#include <algorithm>
#include <random>

#include "base/text_format.h"

namespace ridge {
namespace {

constexpr size_t kDigestDigits = 32;

const std::string& secret() {
  static const std::string digits = [] {
    std::random_device random;
    return format_text("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
  }();
  return digits;
}

}  // namespace

std::string attachment_mark(Digest content) {
  return format_text("{}{:016x}{:016x}", secret(), content.high, content.low);
}

std::string_view find_mark(std::string_view text, size_t from) {
  const size_t start = text.find(secret(), from);
  return text.substr(std::min(start, text.size()), secret().size() + kDigestDigits);
}

std::vector<std::string_view> split_at_marks(std::string_view text) {
  std::vector<std::string_view> pieces;
  for (std::string_view mark; !(mark = find_mark(text)).empty();) {
    std::string_view before(text.begin(), mark.begin());
    text.remove_prefix(before.size() + mark.size());
    if (before.ends_with('\n')) before.remove_suffix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
    pieces.insert(pieces.end(), {before, mark});
  }
  pieces.push_back(text);
  return pieces;
}

}  // namespace ridge
