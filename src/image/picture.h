// A decoded image.

#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ridge {

struct PictureSize {
  uint32_t width = 0;
  uint32_t height = 0;

  uint64_t pixels() const { return uint64_t{width} * height; }
  bool operator==(const PictureSize&) const = default;
};

// Red, green and blue bytes for each pixel, row by row from the top left.
struct Picture {
  static constexpr size_t kChannels = 3;

  Picture() = default;
  explicit Picture(PictureSize given) : size(given), rgb(given.pixels() * kChannels) {}

  uint8_t* pixel(uint32_t x, uint32_t y) { return rgb.data() + (size_t{y} * size.width + x) * kChannels; }
  const uint8_t* pixel(uint32_t x, uint32_t y) const { return rgb.data() + (size_t{y} * size.width + x) * kChannels; }

  PictureSize size;
  std::vector<uint8_t> rgb;
};

}  // namespace ridge
