// Brings a run of a quantised cache to registers, and expands it from there to f16 in the staging area. A code becomes
// a number by being masked into the mantissa of a constant, two at a time.

#include "attention/codes.glsl"

BUFFER_AS(keys, uint, key_words);

const uint TURNS = (SLAB + THREADS - 1) / THREADS;

uvec4 fetched[TURNS * 2];
uvec4 fetched_scales[TURNS];

uint own_piece(uint turn) { return turn * THREADS + thread_index(); }
bool has_piece(uint turn) { return SLAB % THREADS == 0 || own_piece(turn) < SLAB; }

void fetch_keys(uint run) {
  UNROLL(i, TURNS) {
    uint piece = has_piece(i) ? own_piece(i) : 0;
    if (KEY_BITS % 4 == 0) {
      UNROLL(j, KEY_BITS / 4) fetched[i * 2 + j] = keys[run * (KEY_RUN / 4) + j * SLAB + piece];
    } else {
      UNROLL(j, KEY_BITS % 4) fetched[i * 2][j] = key_words[run * KEY_RUN + key_word(piece, j)];
    }
    fetched_scales[i].x = key_words[run * KEY_RUN + KEY_SCALES + (KEY_BITS == 8 ? piece / 2 : piece % KEYS)];
  }
}

void fetch_values(uint run) {
  UNROLL(i, TURNS) {
    uint piece = has_piece(i) ? own_piece(i) : 0;
    UNROLL(j, 2) fetched[i * 2 + j] = values[run * (VALUE_RUN / 4) + j * SLAB + piece];
    fetched_scales[i] = values[run * (VALUE_RUN / 4) + VALUE_SCALES / 4 + piece / 32 * 4 + piece % 4];
  }
}

// The codes belong at the top of the mantissa of 2.
uint expand_levels(uvec4 words, uint pair, f16vec2 scale, f16vec2 bent) {
  const uint PLACE = 10 - KEY_BITS;
  uint bits;
  if (KEY_BITS == 3 && pair == 15) {
    bits = words.x >> 8 & 0x00800080 | words.y >> 7 & 0x01000100 | words.z >> 6 & 0x02000200;
  } else {
    uint word = words[pair / PAIRS_IN_WORD];
    uint place = pair % PAIRS_IN_WORD * KEY_BITS;
    bits = (place < PLACE ? word << PLACE - place : word >> place - PLACE) & ((1 << KEY_BITS) - 1) * 0x10001 << PLACE;
  }
  precise f16vec2 x = unpackFloat2x16(bits | 0x40004000) - float16_t(3 - 1.0 / (1 << KEY_BITS));
  return packFloat2x16(x * fma(x * x, bent, scale));
}

void stage_keys() {
  UNROLL(i, TURNS) {
    if (!has_piece(i)) continue;
    uint piece = own_piece(i);
    uint scale_bits = fetched_scales[i].x;
    f16vec2 scale =
        KEY_BITS == 8 ? unpackFloat2x16(scale_bits >> piece % 2 * 16).xx : f16vec2(uintBitsToFloat(scale_bits));
    f16vec2 bent = scale * float16_t(BEND);
    UNROLL(j, 4) {
      uvec4 halves;
      UNROLL(k, 4) {
        halves[k] = KEY_BITS == 8 ? expand_bytes(fetched[i * 2 + j / 2][j % 2 * 2 + k / 2] >> k % 2 * 8, scale)
                                  : expand_levels(fetched[i * 2], j * 4 + k, scale, bent);
      }
      put_key(piece % KEYS, piece / KEYS * 4 + j, halves);
    }
  }
}

void stage_values(uint written) {
  if (written < KEYS)
    UNROLL(i, TURNS) fetched_scales[i] &= written_halves(written);
  UNROLL(i, TURNS) {
    if (!has_piece(i)) continue;
    uint piece = own_piece(i);
    UNROLL(j, 4) {
      uvec4 halves;
      UNROLL(k, 4)
        halves[k] = expand_bytes(fetched[i * 2 + j / 2][k] >> j % 2 * 8, unpackFloat2x16(fetched_scales[i][k]));
      put_value(piece / 4 * 4 + j, piece % 4, halves);
    }
  }
}
