#pragma once

// Makes the rows that a tower's plan starts from, as PatchInputs describes them.

#include <vector>

#include "model/towers/tower.h"

namespace ridge {

std::vector<float> patch_pixels(const Tower& tower, const Picture& tile);

// What follows from a tile's size alone.
struct PatchPlaces {
  std::vector<float> positions;
  std::vector<float> turns;
};

PatchPlaces patch_places(const Tower& tower, PictureSize tile);

}  // namespace ridge
