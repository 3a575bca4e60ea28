#pragma once

// Turns a block of any weight type into the f16 or int8 operand of a product.

#include "backend/hip/kernels/common/bank.h"

namespace ridge::hip {

using Half8 = Vector<Half, 8>;

// A block on its way from memory. It is for one type only. That of a type with 16-bit floats borrows the other fields.
struct FetchedBlock {
  Block block{};
  Uint4 header{};

  // A block of F32 is too large to wait in registers, and is read when it is decoded.
  DEVICE void fetch(const TileReader& reader, uint row, uint index) {
    if (!reader.type().is_float()) {
      reader.refetch_block(row, index, block);
      if (reader.type().has_header()) header = reader.fetch_header(row, index / kUnitRuns);
      return;
    }
    UNROLL(i, 2) block.words[i] = reader.fetch_float_word(row, index, i);
    header = reader.fetch_float_word(row, index, 2);
    const Uint4 last = reader.fetch_float_word(row, index, 3);
    UNROLL(i, 3) block.high[i] = last[i];
    block.extra[0] = last.w;
  }

  DEVICE Uint4 float_word(uint i) const {
    return i < 2    ? block.words[i % 2]
           : i == 2 ? header
                    : Uint4{block.high[0], block.high[1], block.high[2], block.extra[0]};
  }
};

DEVICE void decode_floats(const TileReader& reader, const FetchedBlock& fetched, uint index, uint row,
                          Float4 (&values)[8]) {
  if (reader.type().is(WeightType::F32)) {
    reader.as(WeightType::F32).read_float_block(row, index, values);
  } else if (reader.type().is(WeightType::F16)) {
    UNROLL(i, 8) values[i] = unpack_halves(i % 2 == 0 ? fetched.float_word(i / 2).xy : fetched.float_word(i / 2).zw);
  } else {
    UNROLL(i, 8) {
      const Uint2 pairs = i % 2 == 0 ? fetched.float_word(i / 2).xy : fetched.float_word(i / 2).zw;
      values[i] = bit_cast<Float4>(Uint4{pairs.x << 16, pairs.x & 0xFFFF0000, pairs.y << 16, pairs.y & 0xFFFF0000});
    }
  }
}

// The weights times `factor`. A code under the exponent of 1024 is that much more as an f16. Codes are counted from
// their middle, which keeps f16's rounding errors small.
DEVICE void decode_code_halves(Type type, Unpacked unpacked, float factor, Half8 (&words)[4]) {
  constexpr uint kExponents = 0x64646464;
  const uint middle = type.has_minimum() ? 1U << type.packed_uints() >> 1 : type.centre();
  if (!type.has_offset()) unpacked.codes = {unpacked.codes.low ^ 0x80808080, unpacked.codes.high ^ 0x80808080};
  const auto origin = bit_cast<Half2>((kExponents & 0xFF00FF00) | (type.has_offset() ? middle : 128) * 0x00010001);
  const auto scale = convert<Half2>(unpacked.map.scale * factor);
  const auto shift = convert<Half2>((float(middle) * unpacked.map.scale - unpacked.map.offset) * factor);
  UNROLL(i, 4) {
    Uint4 bits;
    UNROLL(k, 4)
      bits[k] = choose_bytes(unpacked.codes.quad(2 * i + k / 2), kExponents, 0x04010400 + k % 2 * 0x00020002);
    words[i] = fma(bit_cast<Half8>(bits) - origin.xyxyxyxy, Half8(scale[i / 2]), Half8(shift[i / 2]));
  }
}

DEVICE void decode_halves(const TileReader& reader, const FetchedBlock& fetched, uint index, uint row, float factor,
                          Half8 (&words)[4]) {
  if (!reader.type().is_float()) {
    decode_code_halves(reader.type(), reader.unpack(fetched.header, fetched.block, index % kUnitRuns), factor, words);
  } else if (__builtin_constant_p(factor) && factor == 1 && reader.type().is(WeightType::F16)) {
    UNROLL(i, 4) words[i] = bit_cast<Half8>(fetched.float_word(i));
  } else {
    Float4 values[8];
    decode_floats(reader, fetched, index, row, values);
    UNROLL(i, 4) {
      words[i].lo = convert<Half4>(values[2 * i] * factor);
      words[i].hi = convert<Half4>(values[2 * i + 1] * factor);
    }
  }
}

// weight = scale * code + shift.
struct ByteBlock {
  Codes codes;
  float scale;
  float shift;
};

// Types with no one scale for a block are rounded.
DEVICE ByteBlock decode_bytes(const TileReader& reader, const FetchedBlock& fetched, uint index, uint row) {
  Float4 values[8];
  if (reader.type().is_float()) {
    decode_floats(reader, fetched, index, row, values);
  } else {
    const Unpacked unpacked = reader.unpack(fetched.header, fetched.block, index % kUnitRuns);
    if (!reader.type().halves_differ()) return {unpacked.codes, unpacked.map.scale.x, -unpacked.map.offset.x};
    UNROLL(i, 8) values[i] = unpacked.weights(i);
  }
  float peak = 1e-30F;
  UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
  const float factor = 127 / peak;
  Codes codes;
  UNROLL(i, 4) {
    codes.low[i] = pack_bytes(values[i] * factor);
    codes.high[i] = pack_bytes(values[i + 4] * factor);
  }
  return {codes, peak / 127, 0};
}

}  // namespace ridge::hip
