// The shared memory of flash_direct.comp: a run of keys, then one of values, from which lanes read their operands.

#include "attention/common.glsl"

const uint KEY_PITCH = SLAB_WORDS * WORD_CELLS + GAP;
const uint VALUE_PITCH = 4 * WORD_CELLS + GAP % 4;
const uint KEY_CELLS = KEYS * KEY_PITCH;
const uint FIRST_VALUE = COMPACT ? 0 : KEY_CELLS;
const uint END_OF_VALUES = FIRST_VALUE + SLAB * VALUE_PITCH;
const uint CELLS = END_OF_VALUES > KEY_CELLS ? END_OF_VALUES : KEY_CELLS;

#include "common/operand_staging.glsl"

// The keys are shuffled so that each lane gets the scores of this many consecutive ones, as the values need them.
const uint OWN_KEYS = KEYS / PARTNERS;

uint line_of_key(uint token) {
  const uint RANKS = OWN_KEYS / 2;
  return token % OWN_KEYS / RANKS * 16 + sum_place(token / OWN_KEYS, token % RANKS);
}

void put_key(uint token, uint word, uvec4 halves) { put(line_of_key(token) * KEY_PITCH + word * WORD_CELLS, halves); }

void put_value(uint number, uint word, uvec4 halves) {
  put(FIRST_VALUE + number * VALUE_PITCH + word * WORD_CELLS, halves);
}

Operand staged_keys(uint key_tile, uint run) { return staged_operand(key_tile * 16 * KEY_PITCH, KEY_PITCH, run); }
Operand staged_values(uint i) { return staged_operand(FIRST_VALUE + i * 16 * VALUE_PITCH, VALUE_PITCH, 0); }
