#pragma once

// A projection of many tokens: they are rounded once, and multiplied by the weights in tiles.

#include <optional>

#include "backend/gpu/kernels/project/projection.h"

namespace ridge::gpu {

class TiledProducts {
 public:
  // Reserves what the tiled ones among the variants need.
  TiledProducts(const Projection& projection, std::span<const ProjectVariant> variants);

  // Takes memory from `spare` for int8 weights, which then need not be expanded at each use.
  void keep_expanded(uint64_t& spare);

  void prepare(Dispatches& dispatches) const;
  void encode(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const;

 private:
  struct Tiled : Product {
    BufferId row_scales = 0;
    std::optional<BufferId> expanded;  // if the int8 weights are kept
  };

  // Some of a bank's tiles, and the buffer that their weights are read from.
  struct Share {
    uint32_t first_tile;
    uint32_t tiles;
    BufferId weights;
  };

  // How the columns are divided between workgroups, whose results are then added up.
  struct Splits {
    uint32_t count = 0;  // 0 if they are not
    uint32_t words = 0;
    uint32_t tokens = 0;
  };

  uint64_t expanded_bytes(uint32_t tiles) const;
  uint32_t share_tiles(const ProjectVariant& variant, const Tiled& product, uint32_t tokens) const;
  Splits splits_of(const ProjectVariant& variant, uint32_t tokens, uint32_t tiles) const;
  bool takes_outliers(const ProjectVariant& variant, const Product& product) const;
  BufferId free_slice(const Dispatches& earlier) const;
  void reserve_for(const ProjectVariant& variant, const Tiled& product);

  Dispatch quantise(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch measure(const Tiled& product) const;
  Dispatch expand(const Tiled& product, Share share) const;
  Dispatch multiply_wide(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch multiply(const ProjectVariant& variant, const Tiled& product, uint32_t tokens, Share share,
                    Splits splits) const;
  Dispatch complete(const ProjectVariant& variant, const Tiled& product, uint32_t tokens, Splits splits) const;

  const Projection& projection_;
  Context& context_;
  std::vector<Tiled> products_;
  bool rotates_;
  std::array<BufferId, Projection::SecondSlice + 1> scratch_{};
};

}  // namespace ridge::gpu
