#pragma once

// What the chunked form keeps for each chunk of each value head. delta_chunks.hip explains the symbols.

#include "backend/hip/kernels/common/matrix.h"
#include "backend/hip/kernels/delta/head.h"

namespace ridge::hip {

using params::kChunk;

inline constexpr uint kTile = 16;  // lines of an operand, and halves in a line; a chunk has two tiles of tokens
inline constexpr uint kWordHalves = 8;

// The tiles whose lines and places are both tokens, in the order of their use. Each is for the early tokens, for the
// late ones, or across from the early to the late.
enum Mixer : uint { kEarlyT, kAcrossMinusA, kLateT, kEarlyP, kAcrossP, kLateP, kMixers };

// In f16. Where neighbouring lanes read neighbouring lines, those lie side by side.
template <uint kKeys>
struct Operands {
  Uint4 readers[2 * kChunk][kKeys / kWordHalves];  // -e^g K, then e^g Q
  Uint4 writers[kChunk / kWordHalves][kKeys];      // W'
  Uint4 mixers[kMixers][2][kTile];
};

// Numbers the chunks of all spans without a table: each span adds at most one partial chunk.
DEVICE uint record_of(const Layer& layer, uint span_index, params::Span span, uint chunk, uint head) {
  return (span.first_row / kChunk + span_index + chunk) * layer.shape.value_heads + head;
}

// V, which the scan replaces by O, lies in bands of columns. So a token's place does not depend on the head's size.
inline constexpr uint kBand = 32;

DEVICE Array<float> values_of(const Layer& layer, const params::ChunkBuffers& buffers, uint record) {
  return array_of<float>(buffers.chunk_values).from(record * kChunk * layer.padded_values());
}

DEVICE uint value_index(uint token, uint column) { return (column / kBand * kChunk + token) * kBand + column % kBand; }

}  // namespace ridge::hip
