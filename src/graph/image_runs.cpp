#include "graph/image_runs.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge {

RopePosition rope_position(std::span<const ImageRun> images, uint32_t position) {
  uint32_t saved = 0;  // an image takes fewer positions than it has rows
  for (const ImageRun& image : images) {
    if (position < image.first) break;
    if (position < image.end()) {
      const uint32_t start = image.first - saved;
      const uint32_t index = position - image.first;
      return {start, start + index / image.columns, start + index % image.columns};
    }
    saved += image.rows - std::max(image.columns, ceil_div(image.rows, image.columns));
  }
  return {position - saved, position - saved, position - saved};
}

const ImageRun* image_at(std::span<const ImageRun> images, uint32_t position) {
  const auto found = std::ranges::upper_bound(images, position, {}, &ImageRun::end);
  return found != images.end() && found->first <= position ? &*found : nullptr;
}

uint32_t end_of_image(std::span<const ImageRun> images, uint32_t position) {
  const ImageRun* image = image_at(images, position);
  return image == nullptr ? position + 1 : image->end();
}

uint32_t end_of_visible(const Attention& op, const Span& span, uint32_t position) {
  if (op.causal) return op.sees_whole_images ? end_of_image(span.images, position) : position + 1;
  const uint32_t end_of_span = span.position + span.rows;
  return op.window == 0 ? end_of_span : std::min(end_of_span, position + op.window);
}

}  // namespace ridge
