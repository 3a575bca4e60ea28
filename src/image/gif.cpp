// GIF, through the system's giflib.

#include <gif_lib.h>

#include <algorithm>
#include <span>
#include <utility>

#include "image/decoders.h"

namespace ridge {
namespace {

const SystemDecoder kGiflib{"GIF", kGifLibrary, "libgif7"};

struct Giflib {
  decltype(DGifOpen)* open = kGiflib.find<decltype(DGifOpen)>("DGifOpen");
  decltype(DGifCloseFile)* close = kGiflib.find<decltype(DGifCloseFile)>("DGifCloseFile");
  decltype(DGifGetRecordType)* next_record = kGiflib.find<decltype(DGifGetRecordType)>("DGifGetRecordType");
  decltype(DGifGetExtension)* first_block = kGiflib.find<decltype(DGifGetExtension)>("DGifGetExtension");
  decltype(DGifGetExtensionNext)* next_block = kGiflib.find<decltype(DGifGetExtensionNext)>("DGifGetExtensionNext");
  decltype(DGifExtensionToGCB)* read_control = kGiflib.find<decltype(DGifExtensionToGCB)>("DGifExtensionToGCB");
  decltype(DGifGetImageDesc)* begin_frame = kGiflib.find<decltype(DGifGetImageDesc)>("DGifGetImageDesc");
  decltype(DGifGetLine)* read_line = kGiflib.find<decltype(DGifGetLine)>("DGifGetLine");
};

// The rows that one pass over a frame holds.
struct RowPass {
  uint32_t first;
  uint32_t step;
};
constexpr RowPass kInOrder[] = {{0, 1}};
constexpr RowPass kInterlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}};

void check(int status) {
  if (status != GIF_OK) refuse_damaged_image("GIF");
}

class GifReader {
 public:
  explicit GifReader(std::string_view file) : rest_(file), gif_(giflib_.open(this, supply, &error_)) {
    if (gif_ == nullptr) refuse_damaged_image("GIF");
  }
  ~GifReader() { giflib_.close(gif_, &error_); }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  // As in browsers, the screen grows to hold the first frame.
  ImageHeader read_header() {
    for (GifRecordType record = UNDEFINED_RECORD_TYPE; record != IMAGE_DESC_RECORD_TYPE;) {
      check(giflib_.next_record(gif_, &record));
      if (record == TERMINATE_RECORD_TYPE) refuse_damaged_image("GIF");
      if (record == EXTENSION_RECORD_TYPE) read_extension();
    }
    check(giflib_.begin_frame(gif_));
    const GifImageDesc& frame = gif_->Image;
    return {{static_cast<uint32_t>(std::max(gif_->SWidth, frame.Left + frame.Width)),
             static_cast<uint32_t>(std::max(gif_->SHeight, frame.Top + frame.Height))}};
  }

  Picture decode() {
    FourChannels canvas(read_header().size);
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* palette = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (palette == nullptr || frame.Width == 0 || frame.Height == 0) refuse_damaged_image("GIF");
    std::vector<GifPixelType> line(frame.Width);
    for (const RowPass pass : frame.Interlace ? std::span<const RowPass>(kInterlaced) : kInOrder) {
      for (uint32_t y = pass.first; std::cmp_less(y, frame.Height); y += pass.step) {
        check(giflib_.read_line(gif_, line.data(), frame.Width));
        paint(line, *palette, canvas.pixel(frame.Left, frame.Top + y));
      }
    }
    return std::move(canvas).on_white();
  }

 private:
  static int supply(GifFileType* gif, GifByteType* bytes, int wanted) {
    std::string_view& rest = static_cast<GifReader*>(gif->UserData)->rest_;
    const size_t count = rest.copy(reinterpret_cast<char*>(bytes), wanted);
    rest.remove_prefix(count);
    return static_cast<int>(count);
  }

  // A block starts with its length.
  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    check(giflib_.first_block(gif_, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) giflib_.read_control(block[0], block + 1, &control_);
    while (block != nullptr) check(giflib_.next_block(gif_, &block));
  }

  void paint(std::span<const GifPixelType> line, const ColorMapObject& palette, uint8_t* out) const {
    for (const GifPixelType index : line) {
      const GifColorType colour = index < palette.ColorCount ? palette.Colors[index] : GifColorType{};
      const uint8_t alpha = index == control_.TransparentColor ? 0 : 255;
      for (const uint8_t byte : {colour.Red, colour.Green, colour.Blue, alpha}) *out++ = byte;
    }
  }

  Giflib giflib_;
  std::string_view rest_;
  int error_ = 0;
  GifFileType* gif_;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

const ImageDecoder kGifDecoder{[](std::string_view file) { return GifReader(file).read_header(); },
                               [](std::string_view file) { return GifReader(file).decode(); }};

}  // namespace ridge
