#include "engine/image_supply.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/setting.h"

namespace ridge {

ImageSupply::ImageSupply(const Prompt& prompt, const Engine& engine)
    : layout_(prompt.images, engine.plan().images.is_whole),
      width_(engine.plan().images.width),
      batch_rows_(engine.capacity().rows) {
  if (prompt.images.empty()) return;
  if (width_ == 0) throw InputError("this model cannot read images; leave them out, or use a model that can");
  if (layout_.stop_after(prompt.tokens.size()) > prompt.tokens.size()) throw Error("a prompt ends inside an image");
  const uint32_t longest = std::ranges::max(layout_.runs(), {}, &ImageRun::rows).rows;
  if (engine.plan().images.is_whole && longest > batch_rows_) {
    throw InputError("this model reads an image's {} tokens at once, but a batch holds {}; raise {}", longest,
                     batch_rows_, Setting::BatchSize);
  }
  for (const PromptImage& image : prompt.images) {
    if (image.runs.front().first < prompt.tokens.size()) images_.push_back({image});
  }
}

std::optional<size_t> ImageSupply::first_lacking(uint32_t length) const {
  for (size_t i = 0; i < images_.size(); ++i) {
    const std::vector<ImageRun>& runs = images_[i].image.runs;
    if (runs.front().first >= length + batch_rows_) break;
    if (runs.back().end() > length && !images_[i].embeddings) return i;
  }
  return std::nullopt;
}

void ImageSupply::encode(uint32_t length, double seconds) {
  const std::optional<size_t> index = first_lacking(length);
  if (!index) return;
  Supplied& supplied = images_[*index];
  ImageEncoder::Embeddings embeddings = supplied.image.encoder->encode(seconds);
  is_midway_ = embeddings == nullptr;
  size_t rows = 0;
  for (const ImageRun& run : supplied.image.runs) rows += run.rows;
  if (embeddings && embeddings->size() != rows * width_)
    throw Error("an image of {} rows of {} was encoded as {} values", rows, width_, embeddings->size());
  supplied.embeddings = std::move(embeddings);
}

std::vector<std::span<const float>> ImageSupply::embeddings(uint32_t length, uint32_t rows) const {
  std::vector<std::span<const float>> parts;
  for (const auto& [image, embeddings] : images_) {
    size_t earlier = 0;  // rows of the image's other runs
    for (const ImageRun& run : image.runs) {
      const size_t from = std::max(run.first, length);
      const size_t to = std::min(run.end(), length + rows);
      if (from < to)
        parts.push_back(std::span(*embeddings).subspan((earlier + from - run.first) * width_, (to - from) * width_));
      earlier += run.rows;
    }
  }
  return parts;
}

void ImageSupply::drop_read(uint32_t length) {
  for (auto& [image, embeddings] : images_) {
    if (image.runs.back().end() <= length) embeddings = nullptr;
  }
}

}  // namespace ridge
