#pragma once

// Turns a checkpoint into a vision tower, which makes rows for the language model from the tiles of an image.

#include <array>
#include <cstdint>
#include <string_view>

#include "format/checkpoint.h"
#include "graph/backend.h"
#include "model/towers/image_geometry.h"

namespace ridge {

// What the host writes for each patch. The patches of one token follow one another, row by row.
struct PatchInputs {
  enum class Positions {
    Grid,        // a square table, resampled bilinearly to the tile with its corners aligned
    Axes,        // a table for the column, and then one for the row, whose rows are added
    PairedAxes,  // the same, with the two tables' rows in turn
  };

  Slice pixels;  // (byte / 255 - mean) / deviation
  std::array<float, 3> mean{0.5F, 0.5F, 0.5F};
  std::array<float, 3> deviation{0.5F, 0.5F, 0.5F};
  bool channels_last = false;  // otherwise a patch is three planes

  Slice positions;
  Positions lookup = Positions::Grid;
  Matrix table;

  Slice turns;                     // for TurnHeads; empty without RoPE
  std::vector<float> frequencies;  // of the pairs that turn by one axis, and again of those that turn by the other
  bool column_first = false;
};

struct Tower {
  std::string_view family;  // as an mmproj file names it: "qwen3vl_merger", "gemma3", "idefics3"...
  ImageGeometry geometry;
  uint64_t parameters = 0;
  PatchInputs inputs;
  Plan plan;  // its `vector` is a token's row

  uint32_t row_width() const { return plan.vector.width; }
  // What a program needs for the largest tile.
  Capacity capacity() const;
};

// Whether the checkpoint holds the tensors of a tower, which load_tower may still refuse: it is a multimodal folder, an
// mmproj file or one of Ollama's combined files.
bool has_tower(const Checkpoint& checkpoint);

// Quick, since it copies only a few small matrices. The result may outlive the checkpoint, whose tensors may be blank.
// Throws InputError if there is no tower, or one that Ridge would compute wrongly.
Tower load_tower(const Checkpoint& checkpoint);

// Whether the tower was made for language models of this Model::architecture.
bool suits(const Tower& tower, std::string_view architecture);

}  // namespace ridge
