#include "engine/sequence_images.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "graph/image_runs.h"

namespace ridge {
namespace {

constexpr uint32_t kDigestWords = sizeof(Digest) / sizeof(uint32_t);
constexpr uint32_t kNoToken = 1U << 31;

}  // namespace

SequenceImages::SequenceImages(std::span<const PromptImage> images, bool is_whole) : is_whole_(is_whole) {
  for (const PromptImage& image : images) {
    if (image.runs.empty()) throw Error("an image of a prompt has no rows");
    Digest digest = image.digest;
    for (const ImageRun& run : image.runs) {
      if (run.columns == 0 || run.columns > run.rows || (!runs_.empty() && run.first < runs_.back().end()))
        throw Error("the images of a prompt overlap, or one has no grid");
      const std::array sizes{run.rows, run.columns};
      digest = digest.then(std::as_bytes(std::span(sizes)));
      runs_.push_back(run);
      digests_.push_back(digest);
    }
  }
}

std::vector<ImageRun> SequenceImages::within(uint32_t first, uint32_t count) const {
  std::vector<ImageRun> parts;
  for (const ImageRun& run : runs_) {
    const uint32_t from = std::max(run.first, first);
    const uint32_t to = std::min(run.end(), first + count);
    if (from < to) parts.push_back({from, to - from, run.columns});
  }
  return parts;
}

std::vector<uint32_t> SequenceImages::keys(std::span<const uint32_t> tokens) const {
  std::vector<uint32_t> keys(tokens.begin(), tokens.end());
  for (size_t i = 0; i < runs_.size(); ++i) {
    const auto words = std::bit_cast<std::array<uint32_t, kDigestWords>>(digests_[i]);
    for (size_t row = 0; row < runs_[i].rows && runs_[i].first + row < keys.size(); ++row)
      keys[runs_[i].first + row] = kNoToken | words[row % kDigestWords];
  }
  return keys;
}

const ImageRun* SequenceImages::cut_by(uint32_t length) const {
  const ImageRun* run = image_at(runs_, length);
  return run != nullptr && run->first < length ? run : nullptr;
}

uint32_t SequenceImages::stop_before(uint32_t length) const {
  const ImageRun* run = cut_by(length);
  return run != nullptr && is_whole_ ? run->first : length;
}

uint32_t SequenceImages::stop_after(uint32_t length) const {
  const ImageRun* run = cut_by(length);
  return run != nullptr && is_whole_ ? run->end() : length;
}

// The first rows hold only part of the digest, which two images may have in common.
uint32_t SequenceImages::shareable(uint32_t length) const {
  const ImageRun* run = cut_by(length);
  return run != nullptr && (is_whole_ || length - run->first < kDigestWords) ? run->first : length;
}

}  // namespace ridge
