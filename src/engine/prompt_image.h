#pragma once

// The images of a prompt: where their rows lie, what tells them apart, and who computes their embeddings.

#include <memory>
#include <vector>

#include "base/digest.h"
#include "graph/batch.h"

namespace ridge {

// Computes one image's embeddings. The scheduler asks only when the cache lacks some of the image's rows, and they are
// next to be read. It calls on its own thread, between two steps, so the device is free.
class ImageEncoder {
 public:
  // Those of all runs in order, packed: a row of the model's width for each placeholder.
  using Embeddings = std::shared_ptr<const std::vector<float>>;

  virtual ~ImageEncoder() = default;

  // Works for about so many seconds, and returns null if it needs another call. That call may never come, or may follow
  // calls for other images. The result is dropped once it has been read, and may be asked for again after a pause.
  // An exception other than DeviceLost ends the job alone, as bad input if it is an InputError.
  virtual Embeddings encode(double seconds) = 0;
};

struct PromptImage {
  // Of all that its embeddings depend on: the pixels, the size that they are scaled to, and the tower.
  Digest digest;
  // Its placeholders among the prompt's tokens, rising. An image that is cut into tiles has a run for each.
  std::vector<ImageRun> runs;
  std::shared_ptr<ImageEncoder> encoder;
};

}  // namespace ridge
