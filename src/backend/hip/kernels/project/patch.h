#pragma once

// A patch is the products of 16 tokens and 16 rows of weights, which one wave computes with matrix instructions or, on
// RDNA2, with packed dot products. Either way a lane holds two quads, each of one token and four consecutive rows.

#include "backend/hip/kernels/common/matrix.h"

namespace ridge::hip {

inline constexpr uint kPatch = 16;

#if HAS_MATRICES

inline constexpr uint kSheetWords = 2;  // of each row, that one multiplication takes

using TokenSheet = Operand;
using RowSheet = Operand;

DEVICE uint quad_token(uint quad) { return sum_line(quad_sum(quad, 0)); }

// word_at(line, word) gives a reference to shared memory.
template <class WordAt>
DEVICE TokenSheet load_tokens(WordAt word_at) {
  return load_operand(word_at);
}

template <class WordAt>
DEVICE RowSheet load_rows(WordAt word_at) {
  return load_operand([&](uint line, uint word) INLINED -> const Uint4& { return word_at(quad_row_at(line), word); });
}

#else

inline constexpr uint kSheetWords = 1;

using FloatSums = Vector<float, 8>;
using IntSums = Vector<int, 8>;

struct TokenSheet {
  Uint4 words[2];
};

struct RowSheet {
  Uint4 words[4];
};

DEVICE uint quad_token(uint quad) { return quad * 8 + lane_index() / 4; }
DEVICE uint quad_row(uint /*quad*/) { return lane_index() % 4 * 4; }
DEVICE constexpr uint quad_sum(uint quad, uint i) { return quad * 4 + i; }

template <class WordAt>
DEVICE TokenSheet load_tokens(WordAt word_at) {
  return {word_at(quad_token(0), 0), word_at(quad_token(1), 0)};
}

template <class WordAt>
DEVICE RowSheet load_rows(WordAt word_at) {
  RowSheet sheet;
  UNROLL(i, 4) sheet.words[i] = word_at(quad_row(0) + i, 0);
  return sheet;
}

DEVICE FloatSums multiply_halves(const TokenSheet& tokens, const RowSheet& rows, FloatSums sums) {
  UNROLL(i, 8) sums[i] = dot_halves(tokens.words[i / 4], rows.words[i % 4], sums[i]);
  return sums;
}

DEVICE IntSums multiply_bytes(const TokenSheet& tokens, const RowSheet& rows, IntSums sums) {
  UNROLL(k, 4)
    UNROLL(i, 8) sums[i] = dot_bytes(tokens.words[i / 4][k], rows.words[i % 4][k], sums[i]);
  return sums;
}

#endif

template <class Sums>
DEVICE Float4 quad_of(Sums sums, uint quad) {
  Float4 values;
  UNROLL(i, 4) values[i] = sums[quad_sum(quad, i)];
  return values;
}

}  // namespace ridge::hip
