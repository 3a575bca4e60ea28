// PNG, through libpng.

#include <png.h>

#include <cstring>
#include <new>
#include <utility>

#include "image/decoders.h"

namespace ridge {
namespace {

// The exception unwinds libpng's frames, as its usual longjmp would.
[[noreturn]] void fail(png_structp /*png*/, png_const_charp /*reason*/) { refuse_damaged_image("PNG"); }
void ignore_warning(png_structp /*png*/, png_const_charp /*warning*/) {}

class PngReader {
 public:
  explicit PngReader(std::string_view file) : rest_(file) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  ImageHeader read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, supply);
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // ours are lower, and have a clearer message
    // Text and colour profiles are compressed, so a small file could make them very large.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, reinterpret_cast<png_const_bytep>("eXIf"), 1);
    png_read_info(png_, info_);

    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return {{png_get_image_width(png_, info_), png_get_image_height(png_, info_)},
            Orientation::from_exif({reinterpret_cast<const char*>(exif), exif_bytes})};
  }

  Picture decode() {
    FourChannels canvas(read_header().size);
    png_set_expand(png_);
    png_set_scale_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_add_alpha(png_, 0xff, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    for (int pass = 0; pass < passes; ++pass) {
      for (uint32_t y = 0; y < canvas.size.height; ++y) png_read_row(png_, canvas.pixel(0, y), nullptr);
    }
    return std::move(canvas).on_white();
  }

 private:
  static void supply(png_structp png, png_bytep bytes, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) refuse_damaged_image("PNG");
    std::memcpy(bytes, rest.data(), count);
    rest.remove_prefix(count);
  }

  std::string_view rest_;
  png_structp png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore_warning);
  png_infop info_ = png_create_info_struct(png_);
};

}  // namespace

const ImageDecoder kPngDecoder{[](std::string_view file) { return PngReader(file).read_header(); },
                               [](std::string_view file) { return PngReader(file).decode(); }};

}  // namespace ridge
