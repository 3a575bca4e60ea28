#include "text/grammar/json_pointer.h"

#include <charconv>

namespace ridge::grammar {
namespace {

// One step of a JSON pointer in a URI's fragment.
std::string unescaped(std::string_view step) {
  std::string name;
  for (size_t i = 0; i < step.size(); ++i) {
    uint8_t byte = step[i];
    if (byte == '%' && i + 2 < step.size()) {
      std::from_chars(&step[i + 1], &step[i + 2] + 1, byte, 16);
      i += 2;
    } else if (byte == '~' && i + 1 < step.size()) {
      byte = step[++i] == '1' ? '/' : '~';
    }
    name += static_cast<char>(byte);
  }
  return name;
}

}  // namespace

const Json* member(const Json& value, std::string_view name) {
  return value.is_dict() ? value.dict().find(name) : nullptr;
}

const Json* follow_pointer(const Json& document, std::string_view pointer) {
  const Json* at = &document;
  for (size_t start = 1; at && start <= pointer.size();) {
    const size_t end = std::min(pointer.find('/', start), pointer.size());
    const std::string name = unescaped(pointer.substr(start, end - start));
    size_t index = SIZE_MAX;
    std::from_chars(name.data(), name.data() + name.size(), index);
    at = at->is_list() && index < at->list().size() ? &at->list()[index] : member(*at, name);
    start = end + 1;
  }
  return at;
}

}  // namespace ridge::grammar
