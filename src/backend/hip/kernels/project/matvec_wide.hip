// Multiplies eight tokens, already rounded to int8, by a bank with packed dot products.
//
// matvec would round the tokens again in every workgroup, and wait for shared memory. Here a lane takes two rows and
// half of its slice's unit, so each word of a token that it reads serves twice.

#include "backend/hip/kernels/common/bank.h"
#include "backend/hip/kernels/project/decode_limits.h"
#include "backend/hip/kernels/project/epilogue.h"
#include "backend/hip/kernels/project/operand.h"

namespace ridge::hip {

// What a slice keeps in shared memory.
struct WideUnit {
  union {
    Uint4 words[4][kWideTokens][4];   // [run of two blocks][token][word]
    float sums[kWideTokens][kLanes];  // at the end
  };
  Float4 terms[kUnitRuns][kWideTokens / 2];  // the scale and the sum of two tokens
};

// A lane's share of a unit's inputs, on their way there.
struct WideInputs {
  Uint4 words[4];
  Float4 terms;
};

// weight = scale * code - offset, with a scale for each half.
struct WideBlock {
  Codes codes;
  Float2 scale;
  float offset;
};

DEVICE WideInputs load_wide_inputs(const Call<params::MatvecWide>& call, uint unit) {
  const uint columns = call.constants.bank.columns, blocks = ceil_div(columns, kRunWeights);
  const uint row_words = padded_words(columns), runs = row_words / kRunWords;
  const uint first_token = group_x() * kWideTokens, lane = lane_index();
  const auto words = array_of<Uint4>(call.buffers.token_words).from(operand_word(first_token, 0, row_words));
  const auto terms = array_of<Float4>(call.buffers.token_terms).from(operand_terms(first_token, 0, row_words / 2) / 2);
  WideInputs inputs;
  UNROLL(run, 4) inputs.words[run] = words[min(unit * 4 + run, runs - 1) * 128 + lane];
  inputs.terms = terms[min(unit * kUnitRuns + lane / 4, blocks - 1) * 16 + lane % 4];
  return inputs;
}

DEVICE WideBlock rounded_to_bytes(const Float4 (&values)[8]) {
  float peak = 1e-30F;
  UNROLL(i, 8) peak = max(peak, largest(abs(values[i])));
  WideBlock block{.scale = peak * (1.0F / 127)};
  UNROLL(i, 4) {
    block.codes.low[i] = pack_bytes(values[i] * (127 / peak));
    block.codes.high[i] = pack_bytes(values[i + 4] * (127 / peak));
  }
  return block;
}

// Not for a type whose halves have two minima, because the inputs have only one sum for a block.
DEVICE WideBlock exact_bytes(Type type, const Unpacked& block) {
  if (!type.halves_differ()) return {block.codes, block.map.scale, block.map.offset.x};
  const uint lift = (128 - type.centre()) * kEachByte;
  return {{(block.codes.low + lift) ^ 0x80808080, (block.codes.high + lift) ^ 0x80808080}, block.map.scale, 0};
}

class WideProduct {
 public:
  DEVICE explicit WideProduct(WideUnit& staged) : staged_(staged) {}

  DEVICE void add_known(const TileReader& reader, const WideInputs& inputs, uint unit) {
    lane_ = fresh_lane();
    Uint4 headers[2];
    Block blocks[4][2];
    UNROLL(j, 2) headers[j] = reader.fetch_header(row(j), unit);
    UNROLL(i, 4)
      UNROLL(j, 2) blocks[i][j] = reader.fetch_block(row(j), unit, place(i));
    keep_order();
    stage(inputs, kUnitRuns);
    const Type type = reader.type();
    UNROLL(i, 4) {
      keep_order();
      WideBlock bytes[2];
      UNROLL(j, 2) bytes[j] = exact_bytes(type, reader.unpack(headers[j], blocks[i][j], place(i)));
      add_blocks(bytes, i, type.halves_differ(), type.has_offset() && !type.halves_differ());
    }
  }

  DEVICE void add_any(const TileReader& any, const WideInputs& inputs, uint unit) {
    lane_ = fresh_lane();
    stage(inputs, any.blocks() - unit * kUnitRuns);
#pragma nounroll
    for (uint i = 0; i < 4; ++i) {
      WideBlock bytes[2];
      UNROLL(j, 2) bytes[j] = read_bytes(any.afresh(), row(j), min(unit * kUnitRuns + place(i), any.blocks() - 1));
      add_blocks(bytes, i, true, true);
    }
  }

  // The two halves of the wave add up their sums, and each keeps those of one row.
  DEVICE void publish() {
    const bool upper = lane_index() < 16;
    UNROLL(token, kWideTokens) {
      const float first = sums_[0][token], second = sums_[1][token];
      staged_.sums[token][lane_index()] = (upper ? first : second) + shuffle_xor(upper ? second : first, 16);
    }
  }

 private:
  DEVICE uint row(uint j) const { return lane_ % 16 + j * 16; }
  DEVICE uint place(uint i) const { return lane_ / 16 * 4 + i; }

  DEVICE static WideBlock read_bytes(const TileReader& reader, uint row, uint index) {
    const Type type = reader.type();
    Float4 values[8];
    if (type.is_float()) {
      reader.read_float_block(row, index, values);
    } else {
      const Unpacked block = reader.read_codes(row, index);
      if (!type.halves_differ() || !type.has_minimum()) return exact_bytes(type, block);
      UNROLL(i, 8) values[i] = block.weights(i);
    }
    return rounded_to_bytes(values);
  }

  DEVICE void stage(const WideInputs& inputs, uint blocks_left) {
    const uint lane = lane_index();
    UNROLL(run, 4) staged_.words[run][lane / 4][lane % 4] = inputs.words[run];
    staged_.terms[lane / 4][lane % 4] = lane / 4 < blocks_left ? inputs.terms : 0;
    wave_barrier();
  }

  DEVICE void add_blocks(const WideBlock (&blocks)[2], uint i, bool by_halves, bool has_offset) {
    UNROLL(token, kWideTokens) {
      const Uint4* words = staged_.words[lane_ / 16 * 2 + i / 2][token] + i % 2 * 2;
      const Uint4 low = words[0], high = words[1];
      const Float4 pair = staged_.terms[place(i)][token / 2];
      const Float2 terms = token % 2 == 0 ? pair.xy : pair.zw;
      UNROLL(j, 2) {
        const auto& [codes, scale, offset] = blocks[j];
        const int first = dot_words(codes.low, low, 0), last = dot_words(codes.high, high, by_halves ? 0 : first);
        sums_[j][token] +=
            terms.x * (by_halves ? dot(scale, Float2{float(first), float(last)}) : scale.x * float(last));
        if (has_offset) sums_[j][token] -= offset * terms.y;
        sums_[j][token] = settled(sums_[j][token]);
      }
      if (token % 2 == 1) keep_order();
    }
  }

  WideUnit& staged_;
  uint lane_ = 0;  // opaque, or the addresses of all types would be worked out before the loop, and fill the registers
  float sums_[2][kWideTokens]{};
};

KERNEL(kMostWideSlices* kLanes) void matvec_wide_8(Call<params::MatvecWide> call) {
  using enum WeightType;
  SHARED WideUnit staged[kMostWideSlices];
  const auto& [bank, result, tokens] = call.arguments;
  const uint slices = call.threads / kLanes;
  const uint tile = bank.tiles - 1 - group_y();  // as in matvec
  const TileReader reader =
      open_tile(call.buffers.product.bank, call.buffers.all_tables, call.constants.bank, bank, tile);
  WideProduct product(staged[wave_index()]);
#pragma nounroll
  for (uint unit = wave_index(); unit * kUnitRuns < reader.blocks(); unit += slices) {
    const WideInputs inputs = load_wide_inputs(call, unit);
    with_type_of_unit<Q4_K, Q6_K, Q5_K, Q8_0>(
        reader.afresh(), unit, [&](const TileReader& known) INLINED { product.add_known(known, inputs, unit); },
        [&](const TileReader& any) INLINED { product.add_any(any, inputs, unit); });
    wave_barrier();
  }
  product.publish();
  barrier();

  const Epilogue epilogue = epilogue_of(call.constants.epilogue, call.buffers.product);
  const uint row = (bank.tiles_before + tile) * 32 + lane_index(), first_token = group_x() * kWideTokens;
#pragma nounroll
  for (uint token = wave_index(); token < kWideTokens && first_token + token < tokens; token += slices) {
    float own = 0;
    UNROLL(slice, kMostWideSlices) {
      const float part = staged[slice].sums[token][lane_index()];
      own += slice < slices ? part : 0;
    }
    own *= array_of<float>(call.buffers.token_scales)[first_token + token];
    const float partner = shuffle_xor(own, 16);
    if (epilogue.has_result(row)) epilogue.finish_one(row_start(result, first_token + token), row, own, partner);
  }
}

}  // namespace ridge::hip
