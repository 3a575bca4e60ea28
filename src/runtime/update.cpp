#include "runtime/update.h"

#include "base/text_format.h"

namespace ridge {

std::string describe(const CacheMiss& miss) {
  std::string count = std::to_string(miss.tokens);
  for (size_t end = count.size(); end > 3; end -= 3) count.insert(end - 3, ",");
  return format_text("{} tokens reread: {}", count, miss.reason);
}

}  // namespace ridge
