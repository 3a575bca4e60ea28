// A projection's tiled products that decode the weights, to f16 or to blockwise int8.

#include "backend/hip/kernels/project/dense_tiles.h"

namespace ridge::hip {

DENSE_TILES(tiles_f16, HalfTiles, 128, 128, 64, 64)
DENSE_TILES(tiles_f16, HalfTiles, 32, 128, 32, 32)
DENSE_TILES(tiles_f16, HalfTiles, 16, 128, 16, 32)
DENSE_TILES(tiles_q8, BlockwiseTiles, 128, 128, 64, 32)
DENSE_TILES(tiles_q8, BlockwiseTiles, 32, 128, 16, 32)

}  // namespace ridge::hip
