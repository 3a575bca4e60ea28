#pragma once

// The matrix instructions of RDNA3, RDNA4 and NVIDIA's cards behind one interface. RDNA2 has none.
//
// An operand is 16 lines of 32 bytes: 16 halves, 32 bytes or 64 nibbles. A product sums along the lines, for each line
// of the `own` operand and each of the `other`. A lane holds eight sums: at some places, which are the other's lines,
// of one or two of the own lines.

#include "backend/hip/kernels/common/prelude.h"

#if !defined(__GFX10__)
#define HAS_MATRICES 1

namespace ridge::hip {

using FloatSums = Vector<float, 8>;
using IntSums = Vector<int, 8>;

#if defined(__GFX11__)

// Both halves of the wave hold all of each line.
using Operand = Vector<uint, 8>;
inline constexpr uint kOwnLines = 1;

DEVICE uint sum_line(uint /*sum*/) { return lane_index() % 16; }
DEVICE uint sum_place(uint sum) { return 2 * sum + lane_index() / 16; }

// word_at(line, half) gives a reference to the first or the last 16 bytes of a line, in shared memory.
template <class WordAt>
DEVICE Operand load_operand(WordAt word_at) {
  const Uint4 first = word_at(lane_index() % 16, 0);
  const Uint4 last = word_at(lane_index() % 16, 1);
  return __builtin_shufflevector(first, last, 0, 1, 2, 3, 4, 5, 6, 7);
}

DEVICE FloatSums multiply_halves(Operand own, Operand other, FloatSums sums) {
  using Halves = Vector<Half, 16>;
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(bit_cast<Halves>(other), bit_cast<Halves>(own), sums);
}

DEVICE IntSums multiply_bytes(Operand own, Operand other, IntSums sums) {
  const auto a = bit_cast<IntSums>(other), b = bit_cast<IntSums>(own);
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, a.lo, true, b.lo, sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, a.hi, true, b.hi, sums, false);
}

// The own nibbles are signed, and the other's are not.
DEVICE IntSums multiply_nibbles(Operand own, Operand other, IntSums sums) {
  const auto a = bit_cast<IntSums>(other), b = bit_cast<IntSums>(own);
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(false, a.s01, true, b.s01, sums, false);
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(false, a.s23, true, b.s23, sums, false);
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(false, a.s45, true, b.s45, sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x16_iu4_w32(false, a.s67, true, b.s67, sums, false);
}

// A lane's sums also form two quads, each of one own line. If the other's line i holds row quad_row_at(i), then a quad
// has four consecutive rows, from quad_row(quad). quad_sum says which sums those are.
DEVICE uint quad_row_at(uint line) { return (line & 8) + line % 2 * 4 + line % 8 / 2; }
DEVICE uint quad_row(uint quad) { return quad * 8 + lane_index() / 16 * 4; }
DEVICE constexpr uint quad_sum(uint quad, uint i) { return quad * 4 + i; }

// The sums in f16, as the own operand of a product along their places.
DEVICE Operand operand_of(FloatSums sums) {
  const auto mine = bit_cast<Uint4>(convert<Vector<Half, 8>>(sums));
  const Uint4 theirs = shuffle_xor(mine, 16);
  const uint first = lane_index() < 16 ? 0x05040100 : 0x01000504;
  Operand operand;
  UNROLL(i, 8) operand[i] = choose_bytes(mine[i / 2], theirs[i / 2], first + i % 2 * 0x02020202);
  return operand;
}

#elif defined(__GFX12__)

// Each half of the wave holds half of each line.
using Operand = Uint4;
inline constexpr uint kOwnLines = 1;

DEVICE uint sum_line(uint /*sum*/) { return lane_index() % 16; }
DEVICE uint sum_place(uint sum) { return lane_index() / 16 * 8 + sum; }

template <class WordAt>
DEVICE Operand load_operand(WordAt word_at) {
  return word_at(lane_index() % 16, lane_index() / 16);
}

DEVICE FloatSums multiply_halves(Operand own, Operand other, FloatSums sums) {
  using Halves = Vector<Half, 8>;
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(bit_cast<Halves>(other), bit_cast<Halves>(own), sums);
}

DEVICE IntSums multiply_bytes(Operand own, Operand other, IntSums sums) {
  const auto a = bit_cast<Vector<int, 4>>(other), b = bit_cast<Vector<int, 4>>(own);
  sums = __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, a.lo, true, b.lo, sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, a.hi, true, b.hi, sums, false);
}

DEVICE IntSums multiply_nibbles(Operand own, Operand other, IntSums sums) {
  const auto a = bit_cast<Vector<int, 4>>(other), b = bit_cast<Vector<int, 4>>(own);
  sums = __builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(false, a.lo, true, b.lo, sums, false);
  return __builtin_amdgcn_wmma_i32_16x16x32_iu4_w32_gfx12(false, a.hi, true, b.hi, sums, false);
}

DEVICE uint quad_row_at(uint line) { return line; }
DEVICE uint quad_row(uint quad) { return lane_index() / 16 * 8 + quad * 4; }
DEVICE constexpr uint quad_sum(uint quad, uint i) { return quad * 4 + i; }

DEVICE Operand operand_of(FloatSums sums) { return bit_cast<Operand>(convert<Vector<Half, 8>>(sums)); }

#else

// Four neighbouring lanes share two lines. A lane has a word of each in the lines' first halves, and then in the last.
using Operand = Uint4;
inline constexpr uint kOwnLines = 2;

DEVICE uint sum_line(uint sum) { return lane_index() / 4 + (sum & 2) * 4; }
DEVICE uint sum_place(uint sum) { return lane_index() % 4 * 2 + (sum & 1) + (sum & 4) * 2; }

template <class WordAt>
DEVICE Operand load_operand(WordAt word_at) {
  const Uint4& word = word_at(lane_index() % 16, lane_index() / 16);
  const auto address = uint(uint64_t((__attribute__((address_space(3))) const Uint4*)&word));
  uint a, b, c, d;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
               : "r"(address)
               : "memory");
  return {a, b, c, d};
}

// An instruction takes eight of the other's lines.
#define MULTIPLY_IN_TWO(shape_and_types, constraint)                                                  \
  UNROLL(i, 2) {                                                                                      \
    auto a = sums[4 * i], b = sums[4 * i + 1], c = sums[4 * i + 2], d = sums[4 * i + 3];              \
    asm volatile("mma.sync.aligned." shape_and_types                                                  \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
                 : constraint(a), constraint(b), constraint(c), constraint(d)                         \
                 : "r"(own.x), "r"(own.y), "r"(own.z), "r"(own.w), "r"(other[i]), "r"(other[i + 2])); \
    sums[4 * i] = a, sums[4 * i + 1] = b, sums[4 * i + 2] = c, sums[4 * i + 3] = d;                   \
  }

DEVICE FloatSums multiply_halves(Operand own, Operand other, FloatSums sums) {
  MULTIPLY_IN_TWO("m16n8k16.row.col.f32.f16.f16.f32", "+f")
  return sums;
}

DEVICE IntSums multiply_bytes(Operand own, Operand other, IntSums sums) {
  MULTIPLY_IN_TWO("m16n8k32.row.col.s32.s8.s8.s32", "+r")
  return sums;
}

DEVICE IntSums multiply_nibbles(Operand own, Operand other, IntSums sums) {
  MULTIPLY_IN_TWO("m16n8k64.row.col.s32.s4.u4.s32", "+r")
  return sums;
}

DEVICE uint quad_row_at(uint line) { return line % 8 / 2 * 4 + line / 8 * 2 + line % 2; }
DEVICE uint quad_row(uint /*quad*/) { return lane_index() % 4 * 4; }
DEVICE constexpr uint quad_sum(uint quad, uint i) { return quad * 2 + i % 2 + i / 2 * 4; }

DEVICE Operand operand_of(FloatSums sums) { return bit_cast<Operand>(convert<Vector<Half, 8>>(sums)); }

#endif

// As load_operand, from global memory.
template <class WordAt>
DEVICE Operand fetch_operand(WordAt word_at) {
#if defined(__AMDGCN__)
  return load_operand(word_at);
#else
  Operand operand;
  UNROLL(i, 4) operand[i] = ((const uint*)&word_at(lane_index() / 4 + i % 2 * 8, i / 2))[lane_index() % 4];
  return operand;
#endif
}

// Which of its kOwnLines lines a lane's sum lies in.
DEVICE constexpr uint own_line_of(uint sum) { return kOwnLines == 1 ? 0 : sum / 2 % 2; }

// Combines a value over the lanes that share their lines.
template <class Combine>
DEVICE float across_line(float value, Combine combine) {
  if (kOwnLines == 1) return combine(value, shuffle_xor(value, 16));
  value = combine(value, shuffle_xor(value, 1));
  return combine(value, shuffle_xor(value, 2));
}

}  // namespace ridge::hip

#endif
