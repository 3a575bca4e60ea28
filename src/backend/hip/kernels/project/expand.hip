// Writes a bank's weights as an int8 operand: rotated, or without their second signs if their type is a rotated one.
// A workgroup takes some units of a tile; eight lanes take a row, a block each.

#include "backend/gpu/params/project.h"
#include "backend/hip/kernels/common/rotation.h"
#include "backend/hip/kernels/project/operand.h"
#include "backend/hip/kernels/project/row_decoding.h"

namespace ridge::hip {

// Finds each row's scale. It stops short of 127, since expanding rotates in f16.
KERNEL(256) void measure_rows(Call<params::MeasureRows> call) {
  constexpr float kPeak = 126;
  const auto& [bank, prerotated] = call.constants;
  const TileReader reader = open_tile(call.buffers.bank, call.buffers.all_tables, bank, call.arguments.bank, group_y());
  const uint row = thread_index() / 8;
  const uint lane = thread_index() % 8;
  float peak = 0;
  for (uint first = 0; first < reader.blocks(); first += kUnitRuns) {
    Float4 values[8];
    reader.afresh().read_block(row, min(first + lane, reader.blocks() - 1), values);
    if (!prerotated) {
      apply_signs(values, kFirstSigns, fresh_lane() % 8, false);
      hadamard(values, lane, opaque(rotation_run(bank.columns)), false);
    }
    if (first + lane < reader.blocks())
      UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
  }
  peak = wave_max(peak, 8);
  if (lane == 0) {
    array_of<float>(call.buffers.scales)[group_y() * 32 + row] =
        peak / (kPeak * rotation_growth(bank.columns, bool(prerotated)));
  }
}

// A block in pairs of f16, whose errors vanish beside int8's.
using Pairs = Half2[16];

DEVICE void hadamard(Pairs& pairs, uint lane, uint run) {
  UNROLL(i, 16) pairs[i] = fma(pairs[i].yy, Half2{1, -1}, pairs[i].xx);
  UNROLL(bit, 4) {
    const uint mask = 1 << bit;
    if (mask * 2 >= run) return;
    UNROLL(i, 16) {
      if ((i & mask) != 0) continue;
      const Half2 low = pairs[i];
      pairs[i] = low + pairs[i | mask];
      pairs[i | mask] = low - pairs[i | mask];
    }
  }
  UNROLL(bit, 3) {
    const uint mask = 1 << bit;
    if (mask * 32 >= run) return;
    const Half2 own_sign = Half((lane & mask) == 0 ? 1 : -1);
    UNROLL(i, 16) pairs[i] = fma(pairs[i], own_sign, shuffle_xor(pairs[i], mask));
  }
}

// Adding 1.5 * 2^10 leaves the rounded integer in the low bits.
DEVICE uint pack_pairs(Half2 first, Half2 second) {
  return choose_bytes(bit_cast<uint>(first + Half(1536)), bit_cast<uint>(second + Half(1536)), 0x06040200);
}

// `fresh()` gives the tile's reader.
template <class Fresh>
DEVICE void expand_units(const Call<params::Expand>& call, Fresh fresh) {
  const auto& [bank, prerotated] = call.constants;
  const uint row = thread_index() / 8;
  const uint lane = thread_index() % 8;
  const uint blocks = fresh().blocks();
  const uint row_words = padded_words(bank.columns);
  const float scale = constants_of<float>(call.buffers.scales)[(call.arguments.first_tile + group_y()) * 32 + row];
  const float factor = scale < 1e-30F ? 0 : 1 / (scale * rotation_growth(bank.columns, bool(prerotated)));
  const uint signs = signs_of_block(prerotated ? kSecondSigns : kFirstSigns, lane);
  uint flips[16];
  UNROLL(i, 16) flips[i] = (signs >> 2 * i & 3) * 0x40008000 & 0x80008000;
  const auto operand = array_of<Uint4>(call.buffers.operand).from(group_y() * 32 * row_words);
  for (uint first = group_x() * kUnitRuns; first < blocks; first += call.groups_x * kUnitRuns) {
    const uint block = first + lane;
    const uint index = min(block, blocks - 1);
    const TileReader reader = fresh();
    Half8 words[4];
    FetchedBlock fetched;
    fetched.fetch(reader, row, index);
    decode_halves(reader, fetched, index, row, block < blocks ? factor : 0, words);
    Pairs pairs;
    UNROLL(i, 16) pairs[i] = bit_cast<Half2>(bit_cast<Uint4>(words[i / 4])[i % 4] ^ flips[i]);
    if (!prerotated) hadamard(pairs, lane, opaque(rotation_run(bank.columns)));
    Uint4 bytes[2];
    UNROLL(i, 8) bytes[i / 4][i % 4] = pack_pairs(pairs[2 * i], pairs[2 * i + 1]);
    if (block * 2 < row_words)
      UNROLL(i, 2) operand[operand_word(row, block * 2, row_words) + i] = bytes[i];
  }
}

KERNEL(256) void expand(Call<params::Expand> call) {
  const TileReader reader = open_tile(call.buffers.bank, call.buffers.all_tables, call.constants.bank,
                                      call.arguments.bank, call.arguments.first_tile + group_y());
  with_type<WeightType::Q4_K>(
      reader, [&](const TileReader& known) INLINED { expand_units(call, [&]() INLINED { return known; }); },
      [&](const TileReader& any) INLINED { expand_units(call, [&]() INLINED { return any.afresh(); }); });
}

}  // namespace ridge::hip
