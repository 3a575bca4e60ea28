#pragma once

// A wave's share of the product of a tile and a few tokens. A lane takes a row, and the wave a unit at a time. It
// stages that unit's inputs itself, so waves never wait for one another, and the weights are on their way meanwhile.

#include "backend/hip/kernels/common/bank.h"
#include "backend/hip/kernels/project/unit_inputs.h"

namespace ridge::hip {

// The inputs of a product, and what happens to them first.
template <uint kTokens>
struct Sources {
  params::InputConstants constants;
  uint columns;
  Array<const Float4> all;
  Array<const Float4> norm_weights;
  uint starts[kTokens];  // of each token's row, in floats
};

// Four signed bytes. Set under 2^23's exponent they need no conversion, which is slow on some cards.
DEVICE Float4 code_values(uint quad) {
  Uint4 bits;
  UNROLL(i, 4) bits[i] = choose_bytes(quad ^ 0x80808080, 0x4B000000, 0x07060500 + i);
  return bit_cast<Float4>(bits) - (0x1p23F + 128);
}

inline constexpr uint kNoOthers = 0;

// The listed types have code of their own, which has a whole unit in flight. The others have kTogether blocks. With
// kNoOthers, every tile's type is a constant and its units are whole.
template <bool kInt8, uint kTokens, uint kTogether, WeightType... kListed>
class SliceProduct {
 public:
  using Staged = StagedUnit<kInt8>[kTokens];

  DEVICE explicit SliceProduct(Staged& staged) : staged_(staged) {}

  float sums[kTokens]{};

  DEVICE void add_unit(const TileReader& tile, const Sources<kTokens>& sources, uint unit) {
    // AMD's chips finish loads in order, so the inputs go first.
    Loaded loaded{.weights = {{1, 1}}};
    UNROLL(token, kTokens) {
      loaded.tokens[token] = load_inputs(sources.all.from(sources.starts[token] / 4), sources.columns, unit);
    }
    if (sources.constants.weighted) loaded.weights = load_inputs(sources.norm_weights, sources.columns, unit);
    const bool rotates{sources.constants.prerotated};
    if constexpr (kTogether == kNoOthers) {
      add_known(tile, unit, loaded, rotates);
    } else {
      with_type_of_unit<kListed...>(
          tile.afresh(), unit, [&](const TileReader& known) INLINED { add_known(known, unit, loaded, rotates); },
          [&](const TileReader& any) INLINED {
            UNROLL(token, kTokens) clear_past_the_end(loaded.tokens[token], sources.columns, unit);
            add_any(any, unit, loaded, rotates);
          });
    }
    wave_barrier();
  }

  // For row_product(), after a barrier.
  DEVICE void publish(bool normed) {
    UNROLL(token, kTokens) {
      staged_[token].sums[lane_index()] = sums[token];
      if (!normed) continue;
      const float squares = wave_sum(squares_[token]);
      if (lane_index() == 0) staged_[token].squares = squares;
    }
  }

 private:
  struct Loaded {
    LaneInputs tokens[kTokens];
    LaneInputs weights;
  };

  // The norm's root is a common factor, so it waits for the end.
  DEVICE void stage_tokens(const Loaded& loaded, bool rotates) {
    UNROLL(token, kTokens) {
      LaneInputs x = loaded.tokens[token];
      UNROLL(i, 2) {
        squares_[token] = dot(x.quads[i], x.quads[i], squares_[token]);
        x.quads[i] *= loaded.weights.quads[i];
      }
      if (rotates) rotate(x);
      stage(x, staged_[token]);
    }
    wave_barrier();
  }

  DEVICE void add_known(const TileReader& reader, uint unit, const Loaded& loaded, bool rotates) {
    const uint row = fresh_lane();
    const Uint4 header = reader.fetch_header(row, unit);
    // A whole unit of bytes would cost the other types registers, and so waves.
    const uint ahead = reader.type().packed_uints() == 8 && sizeof...(kListed) > 1 ? 5 : kUnitRuns;
    Block blocks[kUnitRuns];
    UNROLL(place, kUnitRuns) {
      if (place < ahead) blocks[place] = reader.fetch_block(row, unit, place);
    }
    keep_order();
    stage_tokens(loaded, rotates && reader.type().may_be_rotated());
    UNROLL(place, kUnitRuns) {
      keep_order();  // or blocks are unpacked ahead, into twice the registers
      if (const uint later = place + ahead; later < kUnitRuns) blocks[later] = reader.fetch_block(row, unit, later);
      add_block<true>(reader.type(), reader.unpack(header, blocks[place], place), place);
    }
  }

  // Blocks past the row's end repeat the last, and meet zeros.
  DEVICE void add_any(const TileReader& any, uint unit, const Loaded& loaded, bool rotates) {
    const Uint4 header = any.fetch_header(fresh_lane(), unit);
    stage_tokens(loaded, rotates);
    const uint places = min(any.blocks() - unit * kUnitRuns, kUnitRuns);
    if (any.type().is_float())
      return any.with_float_type([&](const TileReader& known) INLINED { add_floats(known, unit, places); });
#pragma nounroll
    for (uint first = 0; first < places; first += kTogether) {
      const TileReader reader = any.afresh();
      Block blocks[kTogether];
      UNROLL(i, kTogether) blocks[i] = reader.fetch_block(fresh_lane(), unit, min(first + i, places - 1));
      UNROLL(i, kTogether) {
        add_block<false>(reader.type(), reader.afresh().unpack(header, blocks[i], first + i), first + i);
      }
    }
  }

  // With as many bytes in flight as a unit of four bits has.
  DEVICE void add_floats(const TileReader& known, uint unit, uint places) {
    const uint together = 8 / known.float_words();
#pragma nounroll
    for (uint first = 0; first < places; first += together) {
      FloatBlock blocks[2];
      UNROLL(i, 2) {
        if (i < together) blocks[i] = known.fetch_floats(fresh_lane(), unit * kUnitRuns + min(first + i, places - 1));
      }
      UNROLL(i, 2) {
        if (i < together) add_float_block(known, blocks[i], first + i);
      }
    }
  }

  DEVICE void add_float_block(const TileReader& known, const FloatBlock& block, uint place) {
    UNROLL(token, kTokens) {
      keep_order();
      const Uint4* words = staged_[token].words + place * (kInt8 ? 2 : 8);
      float product = 0;
      UNROLL(i, 8) {
        const Float4 x = kInt8 ? code_values(words[i / 4][i % 4]) : bit_cast<Float4>(words[i]);
        product = dot(known.float_quad(block, i), x, product);
      }
      sums[token] = settled(sums[token] + staged_[token].terms[place].x * product);
    }
  }

  // Of a block's codes and inputs, for each half. If `joined`, the second has both.
  DEVICE static Float2 half_products(const Codes& codes, const Uint4* words, uint place, bool joined) {
    if constexpr (kInt8) {
      const int first = dot_words(codes.low, words[place * 2], 0);
      return {float(first), float(dot_words(codes.high, words[place * 2 + 1], joined ? first : 0))};
    } else {
      Float2 halves = 0;
      UNROLL(i, 8)
        halves[i / 4] = dot(code_values(codes.quad(i)), bit_cast<Float4>(words[place * 8 + i]), halves[i / 4]);
      return {halves.x, joined ? halves.x + halves.y : halves.y};
    }
  }

  template <bool kKnown>
  DEVICE void add_block(Type type, const Unpacked& block, uint place) {
    const auto [scale, offset] = block.map;
    const bool joined = kKnown && !type.halves_differ();
    UNROLL(token, kTokens) {
      const Float2 products = half_products(block.codes, staged_[token].words, place, joined);
      const Float4 terms = staged_[token].terms[place];
      const float input_scale = kInt8 ? terms.x : 1;
      if (joined) {
        sums[token] += scale.x * input_scale * products.y;
        if (type.has_offset()) sums[token] -= offset.x * terms.w;
      } else if (kKnown && !type.has_minimum()) {
        sums[token] += dot(scale, input_scale * products - float(type.centre()) * terms.yz);
      } else {
        sums[token] += input_scale * dot(scale, products) - dot(offset, terms.yz);
      }
      sums[token] = settled(sums[token]);
    }
  }

  Staged& staged_;
  float squares_[kTokens]{};
};

// The product of the lane's row and a token, from what all the slices have published. The whole wave calls this.
template <class Staged, uint kMostSlices>
DEVICE float row_product(const Staged (&staged)[kMostSlices], uint slices, uint token, bool normed, uint columns,
                         float epsilon) {
  float sum = 0;
  UNROLL(slice, kMostSlices) {
    const float part = staged[slice][token].sums[lane_index()];
    sum += slice < slices ? part : 0;
  }
  if (!normed) return sum;
  const float squares = wave_sum(lane_index() < slices ? staged[lane_index()][token].squares : 0);
  return sum * inverse_sqrt(squares / float(columns) + epsilon);
}

}  // namespace ridge::hip
