// Turns a photo as its EXIF data asks.

#pragma once

#include <string_view>

#include "image/picture.h"

namespace ridge {

// How to get from the stored picture to the one that is shown: mirror it, and then swap its rows and columns.
struct Orientation {
  // Data that is missing or damaged leaves the picture as it is.
  static Orientation from_exif(std::string_view exif);

  PictureSize applied_to(PictureSize stored) const;
  Picture applied_to(Picture stored) const;

  bool mirrors_x = false;
  bool mirrors_y = false;
  bool transposes = false;
};

// It opens the data in a JPEG file, and some programs write it into other formats too.
inline constexpr std::string_view kExifSignature("Exif\0\0", 6);

}  // namespace ridge
