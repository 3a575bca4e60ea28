#include "image/decoders.h"

#include <algorithm>
#include <utility>

#include "image/image_file.h"

namespace ridge {

void refuse_damaged_image(std::string_view format) {
  throw InputError("the {} file is cut short or damaged; save it again", format);
}

void require_usable_size(PictureSize size) {
  if (size.pixels() == 0) throw InputError("the image has no pixels; save it again");
  if (size.pixels() > kMostImagePixels || std::max(size.width, size.height) > kLongestImageSide) {
    throw InputError("the image has {}x{} pixels, but the limits are {} megapixels and {} a side; scale it down",
                     size.width, size.height, kMostImagePixels / 1'000'000, kLongestImageSide);
  }
}

Picture FourChannels::on_white() && {
  return std::move(*this).flattened([](uint32_t colour, uint32_t alpha) {
    return static_cast<uint8_t>((colour * alpha + 255 * (255 - alpha) + 127) / 255);
  });
}

}  // namespace ridge
