// JPEG, through libjpeg-turbo.

#include <cstdio>  // jpeglib.h needs it first
#include <utility>

#include "image/decoders.h"

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace ridge {
namespace {

// Each scan of a progressive file goes over all the pixels, however few bytes it has.
constexpr int kMostScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

// The exception unwinds libjpeg's frames, as its usual longjmp would.
[[noreturn]] void fail(j_common_ptr jpeg) {
  const int code = jpeg->err->msg_code;
  if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
    throw InputError("the JPEG file is lossless or has more than 8 bits a colour; save it as PNG");
  refuse_damaged_image("JPEG");
}

// After these warnings libjpeg would make up the pixels that are missing.
void check_warning(j_common_ptr jpeg, int /*level*/) {
  const int code = jpeg->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) refuse_damaged_image("JPEG");
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > kMostScans)
    throw InputError("the JPEG file has more than {} scans; save it again", kMostScans);
}

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = check_warning;
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  ImageHeader read_header() {
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(file_.data()), file_.size());
    jpeg_set_marker_processor(&jpeg_, kExifMarker, read_exif);
    jpeg_.client_data = &orientation_;
    jpeg_read_header(&jpeg_, TRUE);
    return {{jpeg_.image_width, jpeg_.image_height}, orientation_};
  }

  Picture decode() {
    const PictureSize size = read_header().size;
    if (jpeg_.out_color_space != JCS_CMYK) return read_rows(Picture(size), JCS_RGB);
    // Files store each ink inverted, as Photoshop does.
    return read_rows(FourChannels(size), JCS_CMYK).flattened([](uint32_t colour, uint32_t light) {
      return static_cast<uint8_t>((colour * light + 127) / 255);
    });
  }

 private:
  // libjpeg's own list of saved markers takes quadratic time to build.
  static boolean read_exif(j_decompress_ptr jpeg) {
    jpeg_source_mgr& source = *jpeg->src;
    const std::string_view rest(reinterpret_cast<const char*>(source.next_input_byte), source.bytes_in_buffer);
    const size_t length = rest.size() < 2 ? 0 : source.next_input_byte[0] << 8 | source.next_input_byte[1];
    if (length < 2 || length > rest.size()) refuse_damaged_image("JPEG");
    if (const std::string_view data = rest.substr(2, length - 2); data.starts_with(kExifSignature))
      *static_cast<Orientation*>(jpeg->client_data) = Orientation::from_exif(data);
    source.skip_input_data(jpeg, static_cast<long>(length));
    return TRUE;
  }

  template <class Canvas>
  Canvas read_rows(Canvas canvas, J_COLOR_SPACE colours) {
    jpeg_.out_color_space = colours;
    jpeg_start_decompress(&jpeg_);
    while (jpeg_.output_scanline < jpeg_.output_height) {
      JSAMPROW row = canvas.pixel(0, jpeg_.output_scanline);
      jpeg_read_scanlines(&jpeg_, &row, 1);
    }
    return canvas;
  }

  std::string_view file_;
  Orientation orientation_;
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = limit_scans};
  jpeg_decompress_struct jpeg_{};
};

}  // namespace

const ImageDecoder kJpegDecoder{[](std::string_view file) { return JpegReader(file).read_header(); },
                                [](std::string_view file) { return JpegReader(file).decode(); }};

}  // namespace ridge
