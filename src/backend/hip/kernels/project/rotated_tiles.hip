// A projection's tiled products in rotated int8.

#include "backend/hip/kernels/project/dense_tiles.h"

namespace ridge::hip {

DENSE_TILES(tiles_int8, RotatedTiles, 256, 128, 64, 64)
DENSE_TILES(tiles_int8, RotatedTiles, 128, 128, 64, 64)
DENSE_TILES(tiles_int8, RotatedTiles, 64, 128, 64, 32)

}  // namespace ridge::hip
