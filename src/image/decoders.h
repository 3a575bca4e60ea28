// The formats of images, each behind the same two functions, and what their decoders share.

#pragma once

#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/shared_library.h"
#include "image/orientation.h"
#include "image/picture.h"

namespace ridge {

struct ImageHeader {
  PictureSize size;  // as stored
  Orientation orientation;
};

// Both throw InputError. `decode` may be called only once the header's size has been found within the limits.
struct ImageDecoder {
  ImageHeader (*read_header)(std::string_view file);
  Picture (*decode)(std::string_view file);
};

extern const ImageDecoder kPngDecoder;
extern const ImageDecoder kJpegDecoder;
extern const ImageDecoder kWebpDecoder;
extern const ImageDecoder kGifDecoder;

[[noreturn]] void refuse_damaged_image(std::string_view format);

// Throws InputError if it is empty or passes a limit.
void require_usable_size(PictureSize size);

// Four bytes a pixel, the last of which is alpha. They start out transparent.
struct FourChannels {
  static constexpr size_t kChannels = 4;

  explicit FourChannels(PictureSize given) : size(given), bytes(given.pixels() * kChannels) {}

  size_t row_bytes() const { return size.width * kChannels; }
  uint8_t* pixel(uint32_t x, uint32_t y) { return bytes.data() + y * row_bytes() + x * kChannels; }

  // Gives up its bytes. `mix` makes each colour from the pixel's own byte and its fourth.
  template <class Mix>
  Picture flattened(Mix mix) && {
    uint8_t* out = bytes.data();
    for (const uint8_t* in = out, *end = in + bytes.size(); in != end; in += kChannels) {
      for (size_t channel = 0; channel < Picture::kChannels; ++channel) *out++ = mix(in[channel], in[3]);
    }
    Picture picture;
    picture.size = size;
    picture.rgb = std::move(bytes);
    picture.rgb.resize(size.pixels() * Picture::kChannels);
    return picture;
  }
  Picture on_white() &&;

  PictureSize size;
  std::vector<uint8_t> bytes;
};

// A decoder that the system supplies, so that it gets the system's security updates.
struct SystemDecoder {
  const char* format;
  const char* library;
  const char* package;

  template <class Function>
  Function* find(const char* name) const {
    if (void* function = find_library_function(library, name)) return reinterpret_cast<Function*>(function);
    throw InputError("{} images need {}, which is not installed; install {}, or use PNG or JPEG", format, library,
                     package);
  }
};

}  // namespace ridge
