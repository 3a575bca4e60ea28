#include "runtime/encoded_images.h"

#include <algorithm>
#include <utility>

namespace ridge {

ImageEncoder::Embeddings EncodedImages::find(Digest key) {
  const auto found = std::ranges::find(entries_, key, &Entry::key);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->embeddings;
}

void EncodedImages::add(Digest key, ImageEncoder::Embeddings embeddings) {
  entries_.push_front({key, std::move(embeddings)});
  for (bytes_ += entries_.front().bytes(); bytes_ > most_bytes_; entries_.pop_back()) bytes_ -= entries_.back().bytes();
}

}  // namespace ridge
