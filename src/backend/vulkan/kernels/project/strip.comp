#version 460
// Multiplies a few dozen tokens by a bank on matrix units, reading each weight once, as matvec does.
//
// At this width tiles would leave too few reads in flight. So a workgroup takes one tile of weights, and each group of
// 32 lanes (a slice) every SLICES-th unit: a lane fetches its row's whole unit, then hands it to the matrix units a
// block at a time through the slice's own shared memory. The tokens take the same way, because some drivers load
// matrices from buffers slowly.

#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "project/epilogue.glsl"
#include "project/operand.glsl"
#include "project/slices.glsl"

layout(constant_id = 8) const uint TOKENS = 16;
layout(constant_id = 9) const uint SIZE = 16;  // of a matrix instruction

layout(binding = 3) readonly buffer Tokens { uvec4 token_words[]; };
layout(binding = 4) readonly buffer TokenScales { float token_scales[]; };
#define TABLES_BINDING 6
#include "common/code_tables.glsl"

layout(push_constant) uniform Arguments {
  Bank bank;
  View result;
  uint tokens;
};

#define Sums Matrix(float, SIZE, SIZE, Accumulator)

const uint DOWN = (TOKENS + SIZE - 1) / SIZE;
const uint ACROSS = 32 / SIZE;
const uint LAYERS = 32 / SIZE;
const uint PITCH = 5;
const uint SLICE_WORDS = 32 * PITCH;
const uint SUM_PITCH = 9;

// For each slice, a block of its tokens or of its rows; at the end, SIZE tokens of its sums.
shared uvec4 staged[SLICES * SLICE_WORDS];

Sums sums[DOWN * ACROSS];
uvec4 fetched_tokens[TOKENS / 8];

// A slice may be several subgroups.
bool multiplies() { return SUBGROUP >= 32 || own_lane() < SUBGROUP; }

void fetch_tokens(uint index) {
  uint slot = gl_WorkGroupID.x * TOKENS;
  uint first = slot_word(slot / 32, slot % 32, min(index, BLOCKS - 1) * 4, padded_words(COLUMNS * 2));
  UNROLL(i, TOKENS / 8) fetched_tokens[i] = token_words[first + i * 32 + own_lane()];
}

void multiply_block(uint type, Header header, Block block, uint index, bool busy) {
  uint area = own_slice() * SLICE_WORDS;
  UNROLL(i, TOKENS / 8) staged[area + (i * 8 + own_lane() / 4) * PITCH + own_lane() % 4] = fetched_tokens[i];
  if (index % 8 != 7) fetch_tokens(index + 1);
  slice_barrier();
  Matrix(float16_t, SIZE, SIZE, A) inputs[DOWN * LAYERS];
  UNROLL(i, DOWN * LAYERS) {
    coopMatLoad(inputs[i], staged, area + i / LAYERS * SIZE * PITCH + i % LAYERS * SIZE / 8, PITCH, ROW_MAJOR);
  }
  slice_barrier();
  if (busy) {
    uvec4 words[4];
    decode_halves(type, header, block, index % 8, words);
    UNROLL(i, 4) staged[area + own_lane() * PITCH + i] = words[i];
  }
  slice_barrier();
  if (busy && multiplies()) {
    UNROLL(layer, LAYERS)
      UNROLL(j, ACROSS) {
        Matrix(float16_t, SIZE, SIZE, B) weights;
        coopMatLoad(weights, staged, area + j * SIZE * PITCH + layer * SIZE / 8, PITCH, COLUMN_MAJOR);
        UNROLL(i, DOWN) sums[i * ACROSS + j] = coopMatMulAdd(inputs[i * LAYERS + layer], weights, sums[i * ACROSS + j]);
      }
  }
  slice_barrier();
}

void multiply_rows(WeightRow weights) {
  [[dont_unroll]] for (uint first_unit = 0; first_unit < UNITS; first_unit += SLICES) {
    uint unit = first_unit + own_slice();
    Header header;
    Block blocks[8];
    fetch_tokens(unit * 8);
    if (unit < UNITS) fetch_header(weights, unit, header);
    if (holds_unit(weights.type)) {
      if (unit < UNITS)
        UNROLL(place, 8) fetch_block(weights, unit * 8 + place, blocks[place]);
      UNROLL(place, 8) {
        uint index = unit * 8 + place;
        multiply_block(weights.type, header, blocks[place], index, BLOCKS % (8 * SLICES) == 0 || index < BLOCKS);
      }
    } else {
      [[dont_unroll]] for (uint index = unit * 8; index < unit * 8 + 8; ++index) {
        if (index < BLOCKS) fetch_block(weights, index, blocks[0]);
        multiply_block(weights.type, header, blocks[0], index, index < BLOCKS);
      }
    }
  }
}

float row_product(uint slot, uint row) {
  float sum = 0;
  UNROLL(i, SLICES) sum += uintBitsToFloat(staged[i * SLICE_WORDS + slot * SUM_PITCH + row / 4][row % 4]);
  return sum;
}

void main() {
  load_code_tables();
  uint tile = own_tile(bank);
  UNROLL(i, DOWN * ACROSS) sums[i] = Sums(0);
  WITH_WEIGHTS(bank, tile, own_lane(), multiply_rows(weights));

  uint row = (bank.tiles_before + tile) * 32 + own_lane();
  UNROLL(i, DOWN) {
    if (i > 0) barrier();
    if (multiplies()) {
      UNROLL(j, ACROSS) {
        coopMatStore(sums[i * ACROSS + j], staged, own_slice() * SLICE_WORDS + j * SIZE / 4, SUM_PITCH, ROW_MAJOR);
      }
    }
    barrier();
    for (uint slot = own_slice(); slot < min(SIZE, TOKENS); slot += SLICES) {
      uint token = gl_WorkGroupID.x * TOKENS + i * SIZE + row_of_slot(slot);
      if (token < tokens && has_result(row)) {
        float scale = token_scales[token];
        float partner = FINISH == GATE_INTERLEAVED ? row_product(slot, own_lane() + 16) : 0;
        finish_one(row_start(result, token), row, scale * row_product(slot, own_lane()), scale * partner);
      }
    }
  }
}
