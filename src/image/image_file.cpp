#include "image/image_file.h"

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "image/decoders.h"

namespace ridge {
namespace {

const ImageDecoder& decoder_for(std::string_view file) {
  if (file.starts_with("\x89PNG")) return kPngDecoder;
  if (file.starts_with("\xff\xd8\xff")) return kJpegDecoder;
  if (file.starts_with("GIF8")) return kGifDecoder;
  if (file.starts_with("RIFF") && file.size() >= 12 && file.substr(8, 4) == "WEBP") return kWebpDecoder;
  throw InputError("the file is not a PNG, JPEG, WebP or GIF image; convert it to one of those");
}

// What decoding each recent file has shown: an error, or an empty message.
class Verdicts {
 public:
  std::optional<Message> find(Digest file) {
    const std::lock_guard lock(mutex_);
    const auto found = known_.find(file);
    return found == known_.end() ? std::nullopt : std::optional(found->second);
  }

  void add(Digest file, Message verdict) {
    const std::lock_guard lock(mutex_);
    if (known_.size() == kMost) known_.clear();
    known_.emplace(file, std::move(verdict));
  }

 private:
  static constexpr size_t kMost = 1 << 14;

  std::mutex mutex_;
  std::map<Digest, Message> known_;
};

// One file at a time, since a small one may take hundreds of megabytes.
Message verdict_on(std::string_view file) {
  static std::mutex turn;
  const std::lock_guard lock(turn);
  try {
    decoder_for(file).decode(file);
    return {};
  } catch (const InputError& error) {
    return error.message();
  }
}

}  // namespace

ImageFile::ImageFile(std::string bytes) : bytes_(std::move(bytes)) {
  if (bytes_.size() > kLargestImageFile) {
    throw InputError("the image is larger than {}; scale it down, or save it as JPEG", format_bytes(kLargestImageFile));
  }
  const ImageHeader header = decoder_for(bytes_).read_header(bytes_);
  require_usable_size(header.size);
  digest_ = Digest().then(bytes_);
  orientation_ = header.orientation;
  size_ = orientation_.applied_to(header.size);
}

Picture ImageFile::decode() const { return orientation_.applied_to(decoder_for(bytes_).decode(bytes_)); }

void ImageFile::require_whole(std::string_view salt) const {
  static Verdicts verdicts;
  const Digest key = digest_.then(salt);
  std::optional<Message> verdict = verdicts.find(key);
  if (!verdict) verdicts.add(key, verdict.emplace(verdict_on(bytes_)));
  if (!verdict->empty()) throw InputError("{}", *verdict);
}

}  // namespace ridge
