#pragma once

// Has a prompt's images encoded as its reading comes to them, and holds their embeddings until it has passed.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/engine.h"
#include "engine/job.h"
#include "engine/sequence_images.h"

namespace ridge {

// Each `length` is that of the sequence which reads the prompt.
class ImageSupply {
 public:
  ImageSupply() = default;
  // Throws if the engine cannot read the images.
  ImageSupply(const Prompt& prompt, const Engine& engine);

  const SequenceImages& layout() const { return layout_; }

  // Whether the next batch could reach an image that has no embeddings yet.
  bool is_lacking(uint32_t length) const { return first_lacking(length).has_value(); }
  // Works on the first of those. Throws what its encoder throws.
  void encode(uint32_t length, double seconds);
  // Whether the last `encode` left its image unfinished.
  bool is_midway() const { return is_midway_; }

  // For the Feed of the next rows.
  std::vector<std::span<const float>> embeddings(uint32_t length, uint32_t rows) const;
  void drop_read(uint32_t length);

 private:
  struct Supplied {
    PromptImage image;
    ImageEncoder::Embeddings embeddings;
  };

  std::optional<size_t> first_lacking(uint32_t length) const;

  SequenceImages layout_;
  std::vector<Supplied> images_;
  uint32_t width_ = 0;
  uint32_t batch_rows_ = 0;
  bool is_midway_ = false;
};

}  // namespace ridge
