#pragma once

// The kinds of arithmetic of a tiled product. Each fetches and stages its operands, and multiplies a staged step.

#include "backend/hip/kernels/project/patch.h"
#include "backend/hip/kernels/project/staging.h"

namespace ridge::hip {

// A workgroup computes kTokens x kRows results, and each of its waves a part of them.
template <uint kTileTokens, uint kTileRows, uint kPartTokens, uint kPartRows>
struct TileShape {
  static constexpr uint kTokens = kTileTokens;
  static constexpr uint kRows = kTileRows;
  static constexpr uint kDown = kPartTokens / kPatch;  // patches of a part
  static constexpr uint kAcross = kPartRows / kPatch;
  static constexpr uint kThreads = kTokens / kPartTokens * (kRows / kPartRows) * kLanes;

  DEVICE static uint part_token() { return wave_index() % (kTokens / kPartTokens) * kPartTokens; }
  DEVICE static uint part_row() { return wave_index() / (kTokens / kPartTokens) * kPartRows; }
};

template <class Shape>
struct StagedOperands {
  Stage<Shape::kTokens> tokens;
  Stage<Shape::kRows> rows;

  // Of one of the wave's patches.
  DEVICE TokenSheet token_sheet(uint patch, uint first_word) {
    return load_tokens([&](uint line, uint word) INLINED -> const Uint4& {
      return tokens.at(Shape::part_token() + patch * kPatch, line, first_word + word);
    });
  }

  DEVICE RowSheet row_sheet(uint patch, uint first_word) {
    return load_rows([&](uint line, uint word) INLINED -> const Uint4& {
      return rows.at(Shape::part_row() + patch * kPatch, line, first_word + word);
    });
  }
};

// For sums that run on through the whole row. Left to itself, the compiler would load more operands than fit.
template <class Shape, class Sums, class Multiply>
DEVICE void multiply_step(StagedOperands<Shape>& staged, Sums (&sums)[Shape::kDown][Shape::kAcross],
                          Multiply multiply) {
#pragma unroll kSheetWords
  for (uint word = 0; word < kRunWords; word += kSheetWords) {
    TokenSheet tokens[Shape::kDown];
    UNROLL(i, Shape::kDown) tokens[i] = staged.token_sheet(i, word);
    RowSheet next = staged.row_sheet(0, word);
    UNROLL(j, Shape::kAcross) {
      const RowSheet rows = next;
      if (j + 1 < Shape::kAcross) next = staged.row_sheet(j + 1, word);
      keep_order();
      UNROLL(i, Shape::kDown) sums[i][j] = multiply(tokens[i], rows, sums[i][j]);
      if (j + 1 < Shape::kAcross) keep_order();
    }
  }
}

// Rotated int8, with one scale a row. The weights have been expanded.
template <class Shape>
struct RotatedTiles {
  using Sums = IntSums;
  using Staged = StagedOperands<Shape>;
  static constexpr bool kScalesRows = true;

  RowCopier<Shape::kTokens, Shape::kThreads> tokens;
  RowCopier<Shape::kRows, Shape::kThreads> rows;

  DEVICE static uint row_words(uint columns) { return padded_words(columns); }

  template <class Task>
  DEVICE RotatedTiles(const Task& task, uint words)
      : tokens(task.token_words(), words, [&](uint i) INLINED { return task.token_row(i); }),
        rows(task.expanded(), words, [&](uint i) INLINED { return task.expanded_row(i); }) {}

  DEVICE void fetch(uint step) {
    rows.fetch(step);
    tokens.fetch(step);
  }

  DEVICE void stage(uint /*step*/, Staged& staged) const {
    rows.stage(staged.rows);
    tokens.stage(staged.tokens);
  }

  DEVICE static void multiply(Staged& staged, Sums (&sums)[Shape::kDown][Shape::kAcross]) {
    multiply_step(staged, sums, [](const auto&... operands) INLINED { return multiply_bytes(operands...); });
  }
};

// Weights decoded to f16.
template <class Shape>
struct HalfTiles {
  using Sums = FloatSums;
  using Staged = StagedOperands<Shape>;
  static constexpr bool kScalesRows = false;

  RowCopier<Shape::kTokens, Shape::kThreads> tokens;
  BlockFetcher<Shape::kRows, Shape::kThreads, 1> rows;

  DEVICE static uint row_words(uint columns) { return padded_words(columns * 2); }

  template <class Task>
  DEVICE HalfTiles(const Task& task, uint words)
      : tokens(task.token_words(), words, [&](uint i) INLINED { return task.token_row(i); }),
        rows([&](uint i) INLINED { return task.open(i); }) {}

  DEVICE void fetch(uint step) {
    rows.fetch(step);
    tokens.fetch(step);
  }

  DEVICE void stage(uint step, Staged& staged) const {
    tokens.stage(staged.tokens);
    rows.for_each(step, [&](const TileReader& reader, const FetchedBlock& fetched, uint index, uint) INLINED {
      Half8 words[kRunWords];
      decode_halves(reader, fetched, index, fresh_lane(), 1, words);
      UNROLL(i, kRunWords) staged.rows.at(0, rows.row(), i) = bit_cast<Uint4>(words[i]);
    });
  }

  DEVICE static void multiply(Staged& staged, Sums (&sums)[Shape::kDown][Shape::kAcross]) {
    multiply_step(staged, sums, [](const auto&... operands) INLINED { return multiply_halves(operands...); });
  }
};

// For operands with kBlocks scales in each step.
template <class Shape, uint kBlocks>
struct StagedBlocks : StagedOperands<Shape> {
  StagedTerms<Shape::kTokens, Shape::kRows, kBlocks> terms;

  // Sums each block in integers, and adds it under its scales.
  template <class Multiply>
  DEVICE void multiply_blocks(FloatSums (&sums)[Shape::kDown][Shape::kAcross], Multiply multiply) {
    constexpr uint kSheets = kRunWords / kBlocks / kSheetWords;
#pragma unroll 1
    for (uint block = 0; block < kBlocks; ++block) {
      const auto word_of = [&](uint sheet) INLINED { return (block * kSheets + sheet) * kSheetWords; };
      RowSheet weights[Shape::kAcross][kSheets];
      UNROLL(j, Shape::kAcross)
        UNROLL(k, kSheets) weights[j][k] = this->row_sheet(j, word_of(k));
      RowTerms factors[Shape::kAcross];
      UNROLL(j, Shape::kAcross) factors[j] = row_terms(block, j);
      UNROLL(i, Shape::kDown) {
        IntSums products[Shape::kAcross]{};
        UNROLL(k, kSheets) {
          const TokenSheet inputs = this->token_sheet(i, word_of(k));
          UNROLL(j, Shape::kAcross) products[j] = multiply(inputs, weights[j][k], products[j]);
        }
        UNROLL(j, Shape::kAcross) add_scaled(products[j], factors[j], block, i, sums[i][j]);
        keep_order();
      }
    }
  }

 private:
  // Of a lane's sums in a patch.
  struct RowTerms {
    Float4 scales[2];
    Float4 shifts[2];
  };

  DEVICE RowTerms row_terms(uint block, uint across) const {
    RowTerms own;
    UNROLL(quad, 2) {
      const uint at = (Shape::part_row() + across * kPatch + quad_row(quad)) / 4;
      own.scales[quad] = ((const Float4*)terms.row_scales[block])[at];
      own.shifts[quad] = ((const Float4*)terms.row_shifts[block])[at];
    }
    return own;
  }

  DEVICE void add_scaled(IntSums products, const RowTerms& rows, uint block, uint down, FloatSums& sums) const {
    UNROLL(quad, 2) {
      const Float4 scaled = quad_of(products, quad) * rows.scales[quad];
      const Float2 token = terms.tokens[block][Shape::part_token() + down * kPatch + quad_token(quad)];
      UNROLL(i, 4) {
        const uint sum = quad_sum(quad, i);
        sums[sum] = fma(scaled[i], token.x, fma(rows.shifts[quad][i], token.y, sums[sum]));
      }
    }
  }
};

// The weights' own codes, times int8 tokens with a scale and a sum for each 32.
template <class Shape>
struct BlockwiseTiles {
  using Sums = FloatSums;
  using Staged = StagedBlocks<Shape, 2>;
  static constexpr bool kScalesRows = false;

  BlockwiseTokens<Shape::kTokens, Shape::kThreads, 2> tokens;
  BlockFetcher<Shape::kRows, Shape::kThreads, 2> rows;

  DEVICE static uint row_words(uint columns) { return padded_words(columns); }

  template <class Task>
  DEVICE BlockwiseTiles(const Task& task, uint words)
      : tokens(task.token_words(), task.token_terms(), words, [&](uint i) INLINED { return task.token_row(i); }),
        rows([&](uint i) INLINED { return task.open(i); }) {}

  DEVICE void fetch(uint step) {
    rows.fetch(step);
    tokens.fetch(step);
  }

  DEVICE void stage(uint step, Staged& staged) const {
    tokens.stage(staged.tokens, staged.terms.tokens);
    rows.for_each(step, [&](const TileReader& reader, const FetchedBlock& fetched, uint index, uint block) INLINED {
      const ByteBlock bytes = decode_bytes(reader, fetched, index, fresh_lane());
      staged.rows.at(0, rows.row(), 2 * block) = bytes.codes.low;
      staged.rows.at(0, rows.row(), 2 * block + 1) = bytes.codes.high;
      staged.terms.row_scales[block][rows.row()] = bytes.scale;
      staged.terms.row_shifts[block][rows.row()] = bytes.shift;
    });
  }

  DEVICE static void multiply(Staged& staged, Sums (&sums)[Shape::kDown][Shape::kAcross]) {
    staged.multiply_blocks(sums, [](const auto&... operands) INLINED { return multiply_bytes(operands...); });
  }
};

}  // namespace ridge::hip
