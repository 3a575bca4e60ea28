#pragma once

// Keeps the embeddings of recent images, which are needed again when the text before an image changes.

#include <cstdint>
#include <list>

#include "base/digest.h"
#include "engine/prompt_image.h"

namespace ridge {

class EncodedImages {
 public:
  explicit EncodedImages(uint64_t most_bytes) : most_bytes_(most_bytes) {}

  // Or null.
  ImageEncoder::Embeddings find(Digest key);

  // The least recently used make room.
  void add(Digest key, ImageEncoder::Embeddings embeddings);

 private:
  struct Entry {
    Digest key;
    ImageEncoder::Embeddings embeddings;

    uint64_t bytes() const { return embeddings->size() * sizeof(float); }
  };

  uint64_t most_bytes_;
  uint64_t bytes_ = 0;
  std::list<Entry> entries_;  // the most recently used first
};

}  // namespace ridge
