#pragma once

// Reads weights in the layout that format/tile_layout.h describes. With packing.h, this is the only HIP code that knows
// a weight type.

#include "backend/hip/kernels/common/packing.h"

namespace ridge::hip {

// A block's codes, and what makes weights of them.
struct Unpacked {
  Codes codes;
  Affine map;

  // Weights 4i to 4i + 3.
  DEVICE Float4 weights(uint i) const { return unpack_bytes(codes.quad(i)) * map.scale[i / 4] - map.offset[i / 4]; }
};

// A block of a float type, as it lies in memory.
struct FloatBlock {
  Uint4 words[8];
};

// Reads the rows of one tile. All lanes must have the same type, and it is cheapest if they have the same tile too.
class TileReader {
 public:
  DEVICE TileReader(Array<const Uint4> tile, CodeTables tables, Type type, uint columns)
      : tile_(tile), tables_(tables), type_(type), blocks_(ceil_div(columns, kRunWeights)) {}

  DEVICE Type type() const { return type_; }
  DEVICE uint blocks() const { return blocks_; }

  // The same with a type that the compiler knows.
  DEVICE TileReader as(KnownType type) const {
    TileReader known = *this;
    known.type_ = {type.word};
    return known;
  }

  // For each turn of a loop whose type is no constant. The compiler would otherwise work out all of the decoder's
  // conditions before the loop, and run out of scalar registers.
  DEVICE TileReader afresh() const {
    TileReader copy = *this;
    copy.type_ = {opaque(type_.word)};
    copy.blocks_ = opaque(blocks_);
    return copy;
  }

  DEVICE TileReader tiles_on(uint tiles) const {
    TileReader later = *this;
    later.tile_ = tile_.from(tiles * tile_words());
    return later;
  }

  DEVICE Uint4 fetch_header(uint row, uint unit) const {
    return type_.has_header() ? tile_.from(extra_plane())[unit * 32 + row] : Uint4(0);
  }

  // Not for float types.
  DEVICE Block fetch_block(uint row, uint index) const { return fetch_after(row, 0, index); }

  // The same, but it leaves alone the fields that the type lacks.
  DEVICE void refetch_block(uint row, uint index, Block& block) const { block = fetch_after(row, 0, index, block); }

  // The same by its place in a unit, where a constant place costs no instruction.
  DEVICE Block fetch_block(uint row, uint unit, uint place) const { return fetch_after(row, unit * kUnitRuns, place); }

  // `place` counts the block within its unit.
  DEVICE Unpacked unpack(Uint4 header, const Block& block, uint place) const {
    return {codes_of(type_, tables_, block), affine_of(type_, header, block, place)};
  }

  DEVICE Unpacked read_codes(uint row, uint index) const {
    return unpack(fetch_header(row, index / kUnitRuns), fetch_block(row, index), index % kUnitRuns);
  }

  // Weights 8i to 8i + 7 of a block of 16-bit floats, as they are stored.
  DEVICE Uint4 fetch_float_word(uint row, uint index, uint i) const { return tile_[(index * 4 + i) * 32 + row]; }

  // Weights 8i to 8i + 7 of a float type's block.
  DEVICE void read_floats(uint row, uint index, uint i, Float4& first, Float4& last) const {
    if (type_.is(WeightType::F32)) {
      first = bit_cast<Float4>(tile_[(index * 8 + 2 * i) * 32 + row]);
      last = bit_cast<Float4>(tile_[(index * 8 + 2 * i + 1) * 32 + row]);
      return;
    }
    const Uint4 word = fetch_float_word(row, index, i);
    first = widened(word.xy);
    last = widened(word.zw);
  }

  // Calls known(reader) with a float type as a constant. All its loads are then behind one branch, and wait together.
  template <class Known>
  DEVICE void with_float_type(Known known) const {
    if (type_.is(WeightType::F32)) return known(as(WeightType::F32));
    if (type_.is(WeightType::F16)) return known(as(WeightType::F16));
    known(as(WeightType::BF16));
  }

  DEVICE void read_float_block(uint row, uint index, Float4 (&values)[8]) const {
    with_float_type([&](const TileReader& known) INLINED {
      UNROLL(i, 4) known.read_floats(row, index, i, values[2 * i], values[2 * i + 1]);
    });
  }

  // The same in two steps, for a constant type. Quad i has weights 4i to 4i + 3.
  DEVICE uint float_words() const { return type_.is(WeightType::F32) ? 8 : 4; }
  DEVICE FloatBlock fetch_floats(uint row, uint index) const {
    FloatBlock block{};
    UNROLL(i, 8) {
      if (i < float_words()) block.words[i] = tile_.from(index * float_words() * 32)[i * 32 + row];
    }
    return block;
  }
  DEVICE Float4 float_quad(const FloatBlock& block, uint i) const {
    if (type_.is(WeightType::F32)) return bit_cast<Float4>(block.words[i]);
    return widened(i % 2 == 0 ? block.words[i / 2].xy : block.words[i / 2].zw);
  }

  // Any type's weights.
  DEVICE void read_block(uint row, uint index, Float4 (&values)[8]) const {
    if (type_.is_float()) return read_float_block(row, index, values);
    const Unpacked unpacked = read_codes(row, index);
    UNROLL(i, 8) values[i] = unpacked.weights(i);
  }

 private:
  // `first` starts a unit, and `index` counts from there.
  DEVICE Block fetch_after(uint row, uint first, uint index, Block block = {}) const {
    const auto words = tile_.from(first * code_words() * 32);
    UNROLL(i, 2) {
      if (i < code_words()) block.words[i] = words[(index * code_words() + i) * 32 + row];
    }
    const auto high = uints(high_plane() + first * high_uints() * 8);
    UNROLL(i, 3) {
      if (i < high_uints()) block.high[i] = high[(index * high_uints() + i) * 32 + row];
    }
    if (const uint bits = type_.extra_bits(); bits > 0) {
      const uint bit = (first + index) * bits;
      block.extra[0] = uints(extra_plane())[(bit & ~31) + row];
      block.extra[1] = uints(extra_plane())[((bit + bits - 1) & ~31) + row];
      block.extra_shift = bit % 32;
    }
    const auto factors = uints(factor_plane() + (first >> type_.factor_shift()) * stored_halves() * 4);
    const uint set = index >> type_.factor_shift();
    if (stored_halves() == 1) block.factors.x = factors.as<const uint16_t>()[set * 32 + row];
    if (stored_halves() >= 2) block.factors.x = factors[set * stored_halves() * 16 + row];
    if (stored_halves() == 4) block.factors.y = factors[set * 64 + 32 + row];
    return block;
  }

  DEVICE Float4 widened(Uint2 pairs) const {
    if (type_.is(WeightType::F16)) return unpack_halves(pairs);
    return bit_cast<Float4>(Uint4{pairs.x << 16, pairs.x & 0xFFFF0000, pairs.y << 16, pairs.y & 0xFFFF0000});
  }

  DEVICE Array<const uint> uints(uint plane) const { return tile_.from(plane).as<const uint>(); }

  DEVICE uint code_words() const { return type_.packed_uints() / 4; }
  DEVICE uint high_uints() const { return type_.packed_uints() % 4; }
  DEVICE uint stored_halves() const { return type_.has_header() && type_.has_minimum() ? 0 : type_.factor_halves(); }

  // In words from the start of a tile.
  DEVICE uint high_plane() const { return blocks_ * code_words() * 32; }
  DEVICE uint extra_plane() const { return blocks_ * type_.packed_uints() * 8; }
  DEVICE uint factor_plane() const {
    if (type_.has_header()) return extra_plane() + ceil_div(blocks_, kUnitRuns) * 32;
    return extra_plane() + ceil_div(blocks_ * type_.extra_bits(), 32) * 8;
  }
  DEVICE uint tile_words() const {
    if (type_.is_float()) return blocks_ * float_words() * 32;
    return factor_plane() + (blocks_ >> type_.factor_shift()) * stored_halves() * 4;
  }

  Array<const Uint4> tile_;
  CodeTables tables_;
  Type type_;
  uint blocks_;
};

// `tile` counts within the bank, and must be the same in all lanes.
DEVICE TileReader open_tile(params::In words, params::In tables, const params::BankConstants& constants,
                            const params::Bank& bank, uint tile) {
  const uint types[]{constants.type_0, constants.type_1, constants.type_2, constants.type_3};
  uint type = types[0], first_tile = bank.first_tile[0], first_word = bank.first_word[0];
  UNROLL(i, 4) {
    const uint segment_tile = bank.first_tile[i], segment_word = bank.first_word[i];
    const bool reached = types[i] != params::kNoType && tile >= segment_tile;
    type = reached ? types[i] : type;
    first_tile = reached ? segment_tile : first_tile;
    first_word = reached ? segment_word : first_word;
  }
  const TileReader segment(constants_of<Uint4>(words).from(first_word), constants_of<uint>(tables), {type},
                           constants.columns);
  return segment.tiles_on(tile - first_tile);
}

// Calls known(reader) with the type as a constant if it is one of those listed, and otherwise any(reader). Each listed
// type costs a copy of the code, so only kernels whose time goes into decoding list the common ones.
template <WeightType... kListed, class Known, class Any>
DEVICE void with_type(const TileReader& reader, Known known, Any any) {
  if (!((reader.type().is(kListed) && (known(reader.as(kListed)), true)) || ...)) any(reader);
}

// The same for one unit, but one that the row's end cuts short always goes to any(reader).
template <WeightType... kListed, class Known, class Any>
DEVICE void with_type_of_unit(const TileReader& reader, uint unit, Known known, Any any) {
  const bool whole = (unit + 1) * kUnitRuns <= reader.blocks();
  if (!whole || !((reader.type().is(kListed) && (known(reader.as(kListed)), true)) || ...)) any(reader);
}

}  // namespace ridge::hip
