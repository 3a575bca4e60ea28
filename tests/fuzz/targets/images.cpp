// An image file.

#include "fuzz/targets.h"
#include "image/image_file.h"
#include "image/resize.h"

namespace ridge::fuzz {

void image(std::string_view input) {
  constexpr uint64_t kMostPixels = 1 << 18;  // more would only slow the fuzzer down
  const ImageFile file{std::string(input)};
  if (file.size().pixels() > kMostPixels) return;
  const Picture picture = file.decode();
  require(picture.size == file.size(), "the header gives the picture's size");
  require(picture.rgb.size() == picture.size.pixels() * Picture::kChannels, "a picture has all its pixels");
  resized(picture, {7, 5}, static_cast<Resampling>(input.size() % 3));
}

}  // namespace ridge::fuzz
