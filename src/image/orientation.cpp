#include "image/orientation.h"

#include <algorithm>

namespace ridge {
namespace {

constexpr uint32_t kOrientationTag = 0x112;
constexpr uint32_t kLongType = 4;
constexpr size_t kEntryBytes = 12;

// By the tag's value, from 1.
constexpr Orientation kOrientations[] = {
    {false, false, false}, {true, false, false}, {true, true, false}, {false, true, false},
    {false, false, true},  {false, true, true},  {true, true, true},  {true, false, true},
};

// 0 past the end.
uint32_t number_at(std::string_view tiff, size_t place, size_t bytes) {
  if (place + bytes > tiff.size()) return 0;
  const bool is_big_endian = tiff.starts_with("MM");
  uint32_t number = 0;
  for (size_t i = 0; i < bytes; ++i)
    number = number << 8 | static_cast<uint8_t>(tiff[place + (is_big_endian ? i : bytes - 1 - i)]);
  return number;
}

}  // namespace

// The data is a TIFF file, whose first directory lists entries of a tag, a type, a count and a value.
Orientation Orientation::from_exif(std::string_view exif) {
  if (exif.starts_with(kExifSignature)) exif.remove_prefix(kExifSignature.size());
  if (!exif.starts_with("II") && !exif.starts_with("MM")) return {};
  const size_t directory = number_at(exif, 4, 4), entries = number_at(exif, directory, 2);
  for (size_t i = 0; i < entries; ++i) {
    const size_t entry = directory + 2 + i * kEntryBytes;
    if (number_at(exif, entry, 2) != kOrientationTag) continue;
    const uint32_t value = number_at(exif, entry + 8, number_at(exif, entry + 2, 2) == kLongType ? 4 : 2);
    if (value >= 1 && value <= std::size(kOrientations)) return kOrientations[value - 1];
  }
  return {};
}

PictureSize Orientation::applied_to(PictureSize stored) const {
  return transposes ? PictureSize{stored.height, stored.width} : stored;
}

Picture Orientation::applied_to(Picture stored) const {
  if (!mirrors_x && !mirrors_y && !transposes) return stored;
  const auto [width, height] = stored.size;
  Picture shown(applied_to(stored.size));
  for (uint32_t y = 0; y < height; ++y) {
    for (uint32_t x = 0; x < width; ++x) {
      std::copy_n(stored.pixel(mirrors_x ? width - 1 - x : x, mirrors_y ? height - 1 - y : y), Picture::kChannels,
                  transposes ? shown.pixel(y, x) : shown.pixel(x, y));
    }
  }
  return shown;
}

}  // namespace ridge
