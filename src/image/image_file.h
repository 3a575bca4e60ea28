// A PNG, JPEG, WebP or GIF file in memory.

#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/digest.h"
#include "image/orientation.h"
#include "image/picture.h"

namespace ridge {

inline constexpr size_t kLargestImageFile = size_t{20} << 20;
inline constexpr uint32_t kLongestImageSide = 32768;
inline constexpr uint64_t kMostImagePixels = 64'000'000;

// Its bytes say which format it has. Any number of threads may use one at once.
class ImageFile {
 public:
  // Reads only the headers. Throws InputError if they are wrong, or pass a limit.
  explicit ImageFile(std::string bytes);

  // As the picture is shown, after any EXIF rotation.
  PictureSize size() const { return size_; }
  // Of the file's bytes.
  Digest digest() const { return digest_; }

  // Upright, and on white where it is transparent. An animation gives its first frame. Throws InputError.
  Picture decode() const;
  // Throws what `decode` would. Clients send a file again on every turn, so the answer is remembered, but only for
  // callers with the same salt: a quick answer shows that somebody has sent this file.
  void require_whole(std::string_view salt = {}) const;

 private:
  std::string bytes_;
  Digest digest_;
  PictureSize size_;
  Orientation orientation_;
};

}  // namespace ridge
