// The blocks' layouts are described in format/packing.cpp.

#include "convert/encoders.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/error.h"
#include "base/half.h"
#include "convert/grid_search.h"
#include "format/rotation.h"

namespace ridge {
namespace {

using grid::kLanes;
using grid::Lanes;
using Weights = std::span<const float>;

// float_to_half calls a slow routine unless the compiler may assume F16C. This one needs a finite half.
uint16_t finite_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(std::fabs(value));
  const uint32_t normal = (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::fabs(value) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
  return (std::signbit(value) ? 0x8000 : 0) | (bits < 113U << 23 ? subnormal : normal);
}

template <class T>
void store(T value, uint8_t* bytes) {
  std::memcpy(bytes, &value, sizeof value);
}

// Returns what a decoder will read.
float store_half(float value, uint8_t* bytes) {
  const uint16_t bits = finite_half(std::clamp(value, -kLargestHalf, kLargestHalf));
  store(bits, bytes);
  return half_to_float(bits);
}

float inverse(float value) { return grid::ratio(grid::all(1), grid::all(value))[0]; }
int nearest(float value, float lowest, float highest) { return grid::nearest(grid::all(value), lowest, highest)[0]; }

void encode_q8_0(Weights weights, uint8_t* block) {
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::fabs(weight));
  const float factor = inverse(store_half(largest / 127, block));
  for (size_t i = 0; i < 32; ++i) block[2 + i] = nearest(weights[i] * factor, -127, 127);
}

// Q4_0 and Q5_0, up to four blocks.
template <int kBits>
void encode_centred(Weights weights, uint8_t* blocks) {
  constexpr int kHalfRange = 1 << (kBits - 1);
  constexpr size_t kBlockBytes = 2 + 4 * kBits;
  const size_t count = weights.size() / 32;
  const grid::Runs<32, -kHalfRange, kHalfRange - 1> runs(weights);
  Lanes scales = runs.fit_scale();
  for (size_t lane = 0; lane < count; ++lane) scales[lane] = store_half(scales[lane], blocks + lane * kBlockBytes);
  std::array<uint8_t, kLanes * 32> all_codes{};
  runs.write_codes({scales}, all_codes.data());

  for (size_t lane = 0; lane < count; ++lane) {
    const uint8_t* codes = &all_codes[lane * 32];
    uint8_t* block = blocks + lane * kBlockBytes;
    uint8_t* nibbles = block + kBlockBytes - 16;
    for (int i = 0; i < 16; ++i) nibbles[i] = (codes[i] & 15) | codes[i + 16] << 4;
    if constexpr (kBits == 5) {
      uint32_t fifth = 0;
      for (int i = 0; i < 32; ++i) fifth |= static_cast<uint32_t>(codes[i] >> 4) << i;
      store(fifth, block + 2);
    }
  }
}

// The runs' best scales and offsets set the block's two f16 factors. Rounding them to 6-bit multiples of those factors
// moves every level, so the neighbouring multiples are tried too, each with its own codes.
void encode_q4_k(Weights weights, uint8_t* block) {
  using Runs = grid::Runs<32, 0, 15>;
  const std::array<Runs, 2> halves{Runs(weights), Runs(weights.subspan(Runs::kWeights))};
  const std::array fits{halves[0].fit_scale_and_offset(), halves[1].fit_scale_and_offset()};
  const auto largest = [](Lanes a, Lanes b) { return std::max({a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]}); };
  const float scale_unit = store_half(largest(fits[0].scale, fits[1].scale) / 63, block);
  const float offset_unit = store_half(largest(fits[0].offset, fits[1].offset) / 63, block + 2);

  std::array<uint8_t, 256> codes{};
  std::array<grid::Grid, 2> multiples;
  for (size_t half = 0; half < 2; ++half) {
    grid::Best best;
    for (const float more_scale : {0.F, -1.F, 1.F}) {
      const Lanes scale = grid::nearest(fits[half].scale * inverse(scale_unit) + more_scale, 0, 63);
      // The middle level stays where the fit had it.
      const Lanes centred = fits[half].offset + 7.5F * (scale * scale_unit - fits[half].scale);
      for (const float more_offset : {0.F, -1.F, 1.F}) {
        const Lanes offset = grid::nearest(centred * inverse(offset_unit) + more_offset, 0, 63);
        best.offer({scale, offset}, halves[half].error({scale * scale_unit, offset * offset_unit}));
      }
    }
    multiples[half] = best.grid;
    halves[half].write_codes({best.grid.scale * scale_unit, best.grid.offset * offset_unit}, &codes[half * 128]);
  }

  for (size_t run = 0; run < 4; ++run) {
    const auto late_scale = static_cast<int>(multiples[1].scale[run]);
    const auto late_offset = static_cast<int>(multiples[1].offset[run]);
    block[4 + run] = static_cast<int>(multiples[0].scale[run]) | late_scale >> 4 << 6;
    block[8 + run] = static_cast<int>(multiples[0].offset[run]) | late_offset >> 4 << 6;
    block[12 + run] = (late_scale & 15) | (late_offset & 15) << 4;
    for (size_t i = 0; i < 32; ++i) block[16 + run * 32 + i] = codes[run * 64 + i] | codes[run * 64 + 32 + i] << 4;
  }
}

// With 64 levels for 16 weights, the error varies erratically between neighbouring multiples of the block's scale, so
// the multiples themselves are searched. The scale leaves the largest run room to search on both sides.
void encode_q6_k(Weights weights, uint8_t* block) {
  using Runs = grid::Runs<16, -32, 31>;
  float largest = 0;
  for (const float weight : weights) largest = std::max(largest, std::fabs(weight));
  const float unit = store_half(largest / 32 / 122, block + 208);

  std::array<uint8_t, 256> codes{};
  for (size_t first = 0; first < 16; first += kLanes) {
    const Runs runs(weights.subspan(first * 16));
    const Lanes tightest = runs.peak() * inverse(-32 * unit);
    const Lanes outwards = tightest < 0 ? grid::all(-1) : grid::all(1);
    grid::Best best;
    for (int step = -2; step <= 9; ++step) {
      const Lanes multiple = grid::nearest(tightest + outwards * static_cast<float>(step), -128, 127);
      best.offer({multiple}, runs.error({multiple * unit}));
    }
    runs.write_codes({best.grid.scale * unit}, &codes[first * 16]);
    for (size_t lane = 0; lane < kLanes; ++lane) block[192 + first + lane] = static_cast<int>(best.grid.scale[lane]);
  }

  for (size_t half = 0; half < 2; ++half) {
    const uint8_t* code = &codes[half * 128];
    for (size_t i = 0; i < 64; ++i) block[half * 64 + i] = (code[i] & 15) | code[i + 64] << 4;
    for (size_t i = 0; i < 32; ++i) {
      block[128 + half * 32 + i] =
          code[i] >> 4 | code[i + 32] >> 4 << 2 | code[i + 64] >> 4 << 4 | code[i + 96] >> 4 << 6;
    }
  }
}

// As the format prescribes: sixteen levels from the least weight to the greatest.
void encode_hfq4(Weights weights, uint8_t* block) {
  float low = weights[0];
  float high = low;
  for (const float weight : weights) {
    low = std::min(low, weight);
    high = std::max(high, weight);
  }
  const float scale = (high - low) / 15;
  store(scale, block);
  store(low, block + 4);
  const float factor = inverse(scale);
  const auto code = [&](size_t i) { return nearest((weights[i] - low) * factor, 0, 15); };
  for (size_t i = 0; i < weights.size(); i += 2) block[8 + i / 2] = code(i) | code(i + 1) << 4;
}

void encode_mq4(Weights weights, uint8_t* block) {
  std::array<float, 256> rotated{};
  std::ranges::copy(weights, rotated.begin());
  rotate(rotated);
  encode_hfq4(rotated, block);
}

}  // namespace

void encode_weights(WeightType type, std::span<const float> weights, std::byte* blocks) {
  const WeightTypeInfo& layout = info(type);
  const auto in_steps = [&](auto encode, size_t blocks_a_step = 1) {
    const size_t step = blocks_a_step * layout.block_weights;
    auto* bytes = reinterpret_cast<uint8_t*>(blocks);
    for (size_t i = 0; i < weights.size(); i += step, bytes += blocks_a_step * layout.block_bytes) {
      encode(weights.subspan(i, std::min(step, weights.size() - i)), bytes);
    }
  };
  switch (type) {
    case WeightType::F32:
      return in_steps([](Weights one, uint8_t* bytes) { store(one[0], bytes); });
    case WeightType::F16:
      return in_steps([](Weights one, uint8_t* bytes) { store(finite_half(one[0]), bytes); });
    case WeightType::Q8_0:
      return in_steps(encode_q8_0);
    case WeightType::Q4_0:
      return in_steps(encode_centred<4>, kLanes);
    case WeightType::Q5_0:
      return in_steps(encode_centred<5>, kLanes);
    case WeightType::Q4_K:
      return in_steps(encode_q4_k);
    case WeightType::Q6_K:
      return in_steps(encode_q6_k);
    case WeightType::HFQ4_G256:
    case WeightType::HFQ4_G128:
      return in_steps(encode_hfq4);
    case WeightType::MQ4:
      return in_steps(encode_mq4);
    default:
      throw Error("Ridge cannot write {}", layout.name);
  }
}

}  // namespace ridge
