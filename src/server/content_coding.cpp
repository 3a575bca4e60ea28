#include "server/content_coding.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <map>
#include <memory>

#include "base/letter_case.h"
#include "base/printable.h"
#include "server/http.h"

namespace ridge::server {
namespace {

using Block = std::array<char, size_t{1} << 16>;

void append(std::string& text, const Block& block, size_t size) {
  if (text.size() + size > kLargestBody) throw Refused(body_too_large());
  text.append(block.data(), size);
}

// Each of these returns false if the body is damaged or cut short. A body may hold several streams in a row.

bool expand_zlib(std::string_view body, std::string& text) {
  constexpr int kZlibOrGzipHeader = MAX_WBITS + 32;
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.data()), .avail_in = static_cast<uInt>(body.size())};
  if (inflateInit2(&stream, kZlibOrGzipHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, decltype(&inflateEnd)> owner(&stream, inflateEnd);
  for (Block block{};;) {
    stream.next_out = reinterpret_cast<Bytef*>(block.data());
    stream.avail_out = block.size();
    const int result = inflate(&stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) return false;
    append(text, block, block.size() - stream.avail_out);
    if (result == Z_OK) continue;
    if (stream.avail_in == 0) return true;
    inflateReset(&stream);
  }
}

bool expand_zstd(std::string_view body, std::string& text) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_inBuffer input{body.data(), body.size(), 0};
  for (Block block{};;) {
    ZSTD_outBuffer output{block.data(), block.size(), 0};
    const size_t still_wanted = ZSTD_decompressStream(context.get(), &output, &input);
    if (ZSTD_isError(still_wanted) != 0) return false;
    append(text, block, output.pos);
    if (input.pos == input.size && (still_wanted == 0 || output.pos < output.size)) return still_wanted == 0;
  }
}

const std::map<std::string, bool (*)(std::string_view, std::string&)> kExpanders{
    {"", nullptr},           {"identity", nullptr},    {"gzip", expand_zlib},
    {"x-gzip", expand_zlib}, {"deflate", expand_zlib}, {"zstd", expand_zstd},
};

}  // namespace

Refusal body_too_large() {
  return {413, format_text("the body is larger than {}; shorten it", format_bytes(kLargestBody))};
}

std::optional<Refusal> check_content_coding(std::string_view coding) {
  if (kExpanders.contains(lower_case(coding))) return std::nullopt;
  return Refusal{415, format_text("the content encoding '{}' is not supported; send the body plain, or in one of {}",
                                  printable(coding), kContentCodings)};
}

std::optional<std::string> decompress(std::string_view body, std::string_view coding) {
  const auto expand = kExpanders.at(lower_case(coding));
  if (expand == nullptr) return std::nullopt;
  std::string text;
  if (expand(body, text)) return text;
  throw Refused(
      {400, format_text("the body is not whole {} data; compress it again, or correct Content-Encoding", coding)});
}

}  // namespace ridge::server
