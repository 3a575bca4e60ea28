#pragma once

// Runs a tower over the tiles of one image, a slice of the work at a time.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "model/towers/tower.h"

namespace ridge {

// Between its first slice and its last, the program must run nothing else. A run may be dropped at any time.
class TowerRun {
 public:
  // The program is the tower's plan, loaded with its capacity. The tiles are ImageGeometry::tiles_of the image.
  TowerRun(const Tower& tower, Program& program, std::vector<Picture> tiles);

  // Works for about so long, but at least until one product is done. Returns whether all rows are there.
  bool advance(double seconds);

  // Tower::row_width values for each token, tile after tile.
  std::vector<float> take_rows() && { return std::move(rows_); }

 private:
  size_t tile_values() const { return batch_.outputs.size() * tower_.row_width(); }
  void begin_tile();
  void run_slice(double seconds);
  void end_tile();

  const Tower& tower_;
  Program& program_;
  std::vector<Picture> tiles_;
  size_t tile_ = 0;
  Batch batch_;  // with the ops that ran last
  double operations_per_second_ = 0;
  std::vector<float> rows_;
};

}  // namespace ridge
