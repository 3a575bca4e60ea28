#include "backend/hip/runtime/modules.h"

#include <zstd.h>

#include <algorithm>

#include "base/cache_file.h"
#include "base/error.h"

namespace ridge::hip {

std::vector<std::string_view> chips_with_code() {
  std::vector<std::string_view> chips;
  for (const PackedModule& module : packed_modules()) {
    if (chips.empty() || chips.back() != module.chip) chips.push_back(module.chip);
  }
  return chips;
}

std::string module_image(std::string_view chip, std::string_view name) {
  const std::span<const PackedModule> all = packed_modules();
  const auto found =
      std::ranges::find_if(all, [&](const PackedModule& module) { return module.chip == chip && module.name == name; });
  if (found == all.end()) throw Error("this build has no module {} for {}; please report this", name, chip);
  const std::string_view packed = found->bytes;
  std::string image(ZSTD_getFrameContentSize(packed.data(), packed.size()), '\0');
  if (ZSTD_decompress(image.data(), image.size(), packed.data(), packed.size()) != image.size())
    throw Error("the module {} in this program is damaged; install Ridge again", name);
  return image;
}

std::string modules_fingerprint() {
  std::string each;
  for (const PackedModule& module : packed_modules()) each += fingerprint(module.bytes);
  return fingerprint(each);
}

}  // namespace ridge::hip
