#include "model/towers/image_geometry.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/arithmetic.h"
#include "base/text_format.h"

namespace ridge {
namespace {

// The arithmetic in this file follows transformers' step by step, since a size that is rounded otherwise gives other
// tokens. Where transformers refuses a very narrow image, the longer side is squeezed instead.

PictureSize of_whole_tokens(const ImageGeometry& geometry, double columns, double rows) {
  const auto across = static_cast<uint32_t>(std::clamp<double>(columns, 1, geometry.most_tokens));
  const uint32_t room = geometry.most_tokens / across;
  const auto down = static_cast<uint32_t>(std::clamp<double>(rows, 1, room));
  return {across * geometry.token_side(), down * geometry.token_side()};
}

PictureSize native_size(const ImageGeometry& geometry, double width, double height) {
  const double side = geometry.token_side();
  const double most = geometry.most_tokens * side * side;
  const double fewest = std::min<double>(geometry.fewest_pixels, most);
  const double columns = std::nearbyint(width / side);  // ties go to the even number
  const double rows = std::nearbyint(height / side);
  const double area = columns * rows * side * side;
  if (area > most) {
    const double divisor = std::sqrt(width * height / most);
    return of_whole_tokens(geometry, std::floor(width / divisor / side), std::floor(height / divisor / side));
  }
  if (area >= fewest) return of_whole_tokens(geometry, columns, rows);
  const double factor = std::sqrt(fewest / (width * height));
  return of_whole_tokens(geometry, std::ceil(width * factor / side), std::ceil(height * factor / side));
}

PictureSize budget_size(const ImageGeometry& geometry, double width, double height) {
  const double side = geometry.token_side();
  const double factor = std::sqrt(geometry.most_tokens * side * side / (width * height));
  return of_whole_tokens(geometry, std::floor(factor * width / side), std::floor(factor * height / side));
}

// Gives the longer side a new length, and rounds the other up to a multiple of `step`.
PictureSize with_longer_side(PictureSize size, uint32_t length, uint32_t step) {
  const double ratio = static_cast<double>(size.width) / size.height;
  const auto rounded = [&](double side) { return std::max(round_up(static_cast<uint32_t>(side), step), 1U); };
  if (size.width >= size.height) return {length, rounded(length / ratio)};
  return {rounded(length * ratio), length};
}

std::vector<PictureSize> tiled_sizes(const ImageGeometry& geometry, PictureSize size) {
  const uint32_t tile = geometry.tile_side;
  const PictureSize scaled = with_longer_side(size, geometry.longest_side, 2);
  if (!geometry.cuts) return {scaled, {tile, tile}};
  const PictureSize whole = with_longer_side(scaled, round_up(std::max(scaled.width, scaled.height), tile), tile);
  return {scaled, {round_up(whole.width, tile), round_up(whole.height, tile)}};
}

Picture part_of(const Picture& picture, uint32_t left, uint32_t top, PictureSize size) {
  Picture part(size);
  for (uint32_t y = 0; y < size.height; ++y)
    std::copy_n(picture.pixel(left, top + y), size.width * Picture::kChannels, part.pixel(0, y));
  return part;
}

}  // namespace

ImageLayout ImageGeometry::layout_of(PictureSize size) const {
  ImageLayout layout{.tile = {tile_side, tile_side}};
  if (sizing == ImageSizing::Native) layout.tile = native_size(*this, size.width, size.height);
  if (sizing == ImageSizing::Budget) layout.tile = budget_size(*this, size.width, size.height);
  layout.resizes = sizing == ImageSizing::Tiled ? tiled_sizes(*this, size) : std::vector{layout.tile};
  layout.token_columns = layout.tile.width / token_side();
  layout.token_rows = layout.tile.height / token_side();
  return layout;
}

std::vector<std::string> ImageGeometry::texts_around(const ImageLayout& layout) const {
  std::vector<std::string> texts;
  for (uint32_t tile = 0; tile + 1 < layout.tiles(); ++tile) {
    const uint32_t row = tile / layout.tiles_across();
    const uint32_t column = tile % layout.tiles_across();
    texts.push_back(
        format_text("{}{}<row_{}_col_{}>", column == 0 && row > 0 ? "\n" : "", markers.before, row + 1, column + 1));
  }
  texts.push_back(format_text("{}{}{}", layout.is_cut() ? "\n\n" : "", markers.before,
                              sizing == ImageSizing::Tiled ? "<global-img>" : ""));
  texts.emplace_back(markers.after);
  return texts;
}

std::vector<Picture> ImageGeometry::tiles_of(Picture picture) const {
  const ImageLayout layout = layout_of(picture.size);
  for (const PictureSize size : layout.resizes) {
    if (size != picture.size) picture = resized(picture, size, resampling);
  }
  std::vector<Picture> tiles;
  for (uint32_t tile = 0; tile + 1 < layout.tiles(); ++tile) {
    tiles.push_back(part_of(picture, tile % layout.tiles_across() * layout.tile.width,
                            tile / layout.tiles_across() * layout.tile.height, layout.tile));
  }
  tiles.push_back(layout.is_cut() ? resized(picture, layout.tile, resampling) : std::move(picture));
  return tiles;
}

}  // namespace ridge
