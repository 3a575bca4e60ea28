#include "runtime/request.h"

#include "base/error.h"

namespace ridge {

void require_few_images(size_t count) {
  if (count > kMostImages)
    throw InputError("the conversation has {} images, but the limit is {}; leave out the oldest", count, kMostImages);
}

void require_few_pixels(const RequestImages& images) {
  uint64_t pixels = 0;
  for (const auto& image : images) pixels += image.second->size().pixels();
  if (pixels > kMostPixelsInAll) {
    throw InputError("the images have more than {} megapixels in all; scale them down, or leave out the oldest",
                     kMostPixelsInAll / 1'000'000);
  }
}

}  // namespace ridge
