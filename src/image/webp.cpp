// WebP, through the system's libwebp.

#include <webp/decode.h>

#include <utility>

#include "image/decoders.h"

namespace ridge {
namespace {

const SystemDecoder kLibwebp{"WebP", kWebpLibrary, "libwebp7"};
constexpr size_t kFileHeaderBytes = 12, kChunkHeaderBytes = 8, kFrameHeaderBytes = 16;

const uint8_t* bytes_of(std::string_view data) { return reinterpret_cast<const uint8_t*>(data.data()); }

uint32_t little_endian(std::string_view bytes) {
  uint32_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) number |= uint32_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return number;
}

// The content of the first chunk of that name, or nothing.
std::string_view find_chunk(std::string_view file, std::string_view name) {
  for (size_t place = kFileHeaderBytes; place + kChunkHeaderBytes <= file.size();) {
    const size_t size = little_endian(file.substr(place + name.size(), 4));
    if (file.substr(place).starts_with(name)) return file.substr(place + kChunkHeaderBytes, size);
    place += kChunkHeaderBytes + size + size % 2;
  }
  return {};
}

PictureSize size_of(std::string_view data) {
  int width = 0, height = 0;
  if (kLibwebp.find<decltype(WebPGetInfo)>("WebPGetInfo")(bytes_of(data), data.size(), &width, &height) == 0)
    refuse_damaged_image("WebP");
  return {static_cast<uint32_t>(width), static_cast<uint32_t>(height)};
}

ImageHeader read_header(std::string_view file) {
  return {size_of(file), Orientation::from_exif(find_chunk(file, "EXIF"))};
}

Picture decode(std::string_view file) {
  FourChannels canvas(size_of(file));
  std::string_view frame = file;
  uint32_t left = 0, top = 0;
  // An animation's frame may cover only a part of the canvas. Its place is stored halved.
  if (const std::string_view first = find_chunk(file, "ANMF"); first.size() > kFrameHeaderBytes) {
    left = 2 * little_endian(first.substr(0, 3));
    top = 2 * little_endian(first.substr(3, 3));
    frame = first.substr(kFrameHeaderBytes);
  }
  const PictureSize size = size_of(frame);
  if (left + size.width > canvas.size.width || top + size.height > canvas.size.height) refuse_damaged_image("WebP");

  uint8_t* corner = canvas.pixel(left, top);
  const size_t room = canvas.bytes.data() + canvas.bytes.size() - corner;
  auto* decode_into = kLibwebp.find<decltype(WebPDecodeRGBAInto)>("WebPDecodeRGBAInto");
  if (decode_into(bytes_of(frame), frame.size(), corner, room, static_cast<int>(canvas.row_bytes())) == nullptr)
    refuse_damaged_image("WebP");
  return std::move(canvas).on_white();
}

}  // namespace

const ImageDecoder kWebpDecoder{read_header, decode};

}  // namespace ridge
