#pragma once

// Where a sequence's images lie, and how the prefix cache tells them apart.

#include <cstdint>
#include <span>
#include <vector>

#include "engine/prompt_image.h"

namespace ridge {

class SequenceImages {
 public:
  SequenceImages() = default;
  // `is_whole` is ImageInput's. Throws Error unless the runs rise and have grids.
  SequenceImages(std::span<const PromptImage> images, bool is_whole);

  std::span<const ImageRun> runs() const { return runs_; }

  // The parts of runs that lie in so many tokens from `first`.
  std::vector<ImageRun> within(uint32_t first, uint32_t count) const;

  // All images have the same placeholders. Here each is replaced by a word of its image's digest, which is no token.
  std::vector<uint32_t> keys(std::span<const uint32_t> tokens) const;

  // The nearest lengths at which a span may end: at most `length`, and at least `length`.
  uint32_t stop_before(uint32_t length) const;
  uint32_t stop_after(uint32_t length) const;

  // How many of so many equal keys stand for equal state.
  uint32_t shareable(uint32_t length) const;

 private:
  // The run that a span would cut by ending at `length`, or null.
  const ImageRun* cut_by(uint32_t length) const;

  std::vector<ImageRun> runs_;
  std::vector<Digest> digests_;  // of each run
  bool is_whole_ = false;
};

}  // namespace ridge
