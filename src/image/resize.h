// Scales pictures to the very bytes that Pillow gives, since that is what the models were trained on.

#pragma once

#include "image/picture.h"

namespace ridge {

enum class Resampling { Bilinear, Bicubic, Lanczos };

// Neither size may be empty.
Picture resized(const Picture& picture, PictureSize size, Resampling resampling);

}  // namespace ridge
