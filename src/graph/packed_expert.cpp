#include "graph/packed_expert.h"

#include <array>
#include <span>

#include "format/tile_layout.h"

namespace ridge {
namespace {

PackedExpert::Tiles tiles_of(const Matrix& matrix, uint32_t rows_a_tile, uint64_t first_byte) {
  return {first_byte, tile_bytes(matrix.type, matrix.columns), ceil_div(matrix.rows, rows_a_tile)};
}

}  // namespace

bool interleaves_gate_and_up(const Mixture& op) {
  const auto has_one_type = [](const Expert& expert) { return expert.gate.type == expert.up.type; };
  return has_one_type(op.experts.front()) && has_one_type(op.experts.back());
}

PackedExpert::PackedExpert(const Mixture& op, uint32_t expert) : expert_(&op.experts[expert]) {
  const bool interleaved = interleaves_gate_and_up(op);
  gate_ = tiles_of(expert_->gate, interleaved ? kTileRows / 2 : kTileRows, 0);
  up_ = tiles_of(expert_->up, kTileRows, gate_.offset(gate_.count));
  if (interleaved) up_.count = 0;
  down_ = tiles_of(expert_->down, kTileRows, up_.offset(up_.count));
}

void PackedExpert::pack(std::byte* target, uint32_t part, uint32_t parts) const {
  const auto pack_part = [&](std::span<const Matrix> matrices, const Tiles& tiles) {
    for (uint32_t tile = tiles.count * part / parts; tile < tiles.count * (part + 1) / parts; ++tile)
      pack_tile(matrices, tile, target + tiles.offset(tile));
  };
  const std::array both{expert_->gate, expert_->up};
  pack_part(std::span(both).first(interleaved() ? 2 : 1), gate_);
  pack_part({&expert_->up, 1}, up_);
  pack_part({&expert_->down, 1}, down_);
}

}  // namespace ridge
