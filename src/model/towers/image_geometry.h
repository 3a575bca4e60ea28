#pragma once

// How a family of models scales an image and cuts it into tiles, and what stands for those in a prompt.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "image/picture.h"
#include "image/resize.h"

namespace ridge {

// What becomes of an image of one size. A tower reads each tile by itself, and all are of one size.
struct ImageLayout {
  std::vector<PictureSize> resizes;  // in turn; the last is cut into tiles, row by row
  PictureSize tile;
  uint32_t token_columns = 0;  // of a tile
  uint32_t token_rows = 0;

  uint32_t tiles_across() const { return resizes.back().width / tile.width; }
  uint32_t tiles_down() const { return resizes.back().height / tile.height; }
  // An image that is cut has a last tile, which is the whole of it shrunk.
  bool is_cut() const { return resizes.back() != tile; }
  uint32_t tiles() const { return is_cut() ? tiles_across() * tiles_down() + 1 : 1; }
  uint32_t tile_tokens() const { return token_columns * token_rows; }
  uint32_t tokens() const { return tiles() * tile_tokens(); }
};

// Text that may hold control tokens.
struct ImageMarkers {
  std::string_view in_template;  // what the chat template writes for an image, and the rest replaces
  std::string_view row;          // the token that stands for each of a tile's rows
  std::string_view before;       // each tile
  std::string_view after;        // the last tile
  std::string_view opening;      // what the chat template itself writes before `in_template`
  std::string_view closing;      // and after it
};

enum class ImageSizing {
  Native,  // as near to its own size as the limits allow
  Budget,  // as large as the limit on tokens allows
  Square,  // stretched to one tile
  Tiled,   // scaled to `longest_side`, and stretched to whole tiles, each of which is labelled
};

struct ImageGeometry {
  ImageSizing sizing = ImageSizing::Native;
  Resampling resampling = Resampling::Bicubic;
  uint32_t patch = 0;          // pixels a side
  uint32_t merge = 1;          // patches a side of a token
  uint32_t fewest_pixels = 1;  // for Native
  uint32_t most_tokens = 0;    // of a tile. With Native sizing, it may be lowered to save memory
  uint32_t tile_side = 0;      // for Square and Tiled
  uint32_t longest_side = 0;   // for Tiled
  bool cuts = true;            // otherwise Tiled stretches to one tile
  ImageMarkers markers;

  uint32_t token_side() const { return patch * merge; }

  // Takes any size that is not empty.
  ImageLayout layout_of(PictureSize size) const;

  // The text before each tile's rows, and then that after the last.
  std::vector<std::string> texts_around(const ImageLayout& layout) const;

  std::vector<Picture> tiles_of(Picture picture) const;
};

}  // namespace ridge
