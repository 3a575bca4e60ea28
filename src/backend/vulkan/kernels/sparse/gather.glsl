// Brings eight selected blocks to registers, and from there to the staging area as f16. For keys a thread takes words
// of one block. For values it takes the same words of two, which makes rows of eight tokens.

const uint KEY_LANES = THREADS / 8;
const uint VALUE_LANES = THREADS / 4;
const uint KEY_TURNS = (NUMBER_WORDS + KEY_LANES - 1) / KEY_LANES;
const uint VALUE_TURNS = (NUMBER_WORDS + VALUE_LANES - 1) / VALUE_LANES;
const uint TOKEN_WORDS = NUMBER_WORDS / BLOCK;

uvec4 fetched[2 * VALUE_TURNS];
uvec2 fetched_scales[2 * VALUE_TURNS];

uint key_word(uint turn) { return min(turn * KEY_LANES + thread_index() % KEY_LANES, NUMBER_WORDS - 1); }
uint value_word(uint turn) { return min(turn * VALUE_LANES + thread_index() / 4, NUMBER_WORDS - 1); }

// Of the key's block, and of the two for values.
uvec3 entries_at(uint first_key, uint keys) {
  uvec3 own = first_key / BLOCK + uvec3(thread_index() / KEY_LANES, thread_index() % 4 * 2 + uvec2(0, 1));
  own = gl_WorkGroupID.y * (BUDGET + 1) + min(own, (keys - 1) / BLOCK);
  return uvec3(selection[own.x], selection[own.y], selection[own.z]);
}

void fetch(uint into, uint entry, uint side, uint word, uint scale_pair) {
  uint start = (entry & ~RESIDENT) * BLOCK_WORDS + (gl_WorkGroupID.x % KV_HEADS * 2 + side) * SIDE_WORDS;
  scale_pair += (start + NUMBER_WORDS) * 2;
  if (LINES > 0 && entry >= RESIDENT) {
    fetched[into] = lines[start + word];
    if (CODED) fetched_scales[into] = line_scales[scale_pair];
  } else {
    fetched[into] = cells[start + word];
    if (CODED) fetched_scales[into] = cell_scales[scale_pair];
  }
}

void fetch_keys(uvec3 entries) {
  UNROLL(i, KEY_TURNS) fetch(i, entries.x, 0, key_word(i), key_word(i) / 8);
}

void fetch_values(uvec3 entries) {
  UNROLL(i, VALUE_TURNS)
    UNROLL(j, 2) fetch(2 * i + j, entries[1 + j], 1, value_word(i), value_word(i) / 8);
}

void stage_keys() {
  UNROLL(i, KEY_TURNS) {
    uint word = key_word(i);
    uint start = (thread_index() / KEY_LANES * BLOCK + word / TOKEN_WORDS) * KEY_PITCH;
    if (!CODED) {
      staged[start + word % TOKEN_WORDS] = fetched[i];
      continue;
    }
    uint scales = word % 8 < 4 ? fetched_scales[i].x : fetched_scales[i].y;
    f16vec2 scale = unpackFloat2x16(scales >> word / 2 % 2 * 16).xx;
    UNROLL(j, 2) {
      uvec4 halves;
      UNROLL(k, 4) halves[k] = expand_bytes(fetched[i][j * 2 + k / 2] >> k % 2 * 8, scale);
      staged[start + word % TOKEN_WORDS * 2 + j] = halves;
    }
  }
}

void stage_values(uint written) {
  uvec4 mask = written_halves(written);
  UNROLL(i, VALUE_TURNS) {
    uvec4 scales = uvec4(fetched_scales[2 * i], fetched_scales[2 * i + 1]) & mask;
    UNROLL(j, 2) {
      uvec4 both =
          j == 0 ? uvec4(fetched[2 * i].xy, fetched[2 * i + 1].xy) : uvec4(fetched[2 * i].zw, fetched[2 * i + 1].zw);
      uint piece = value_word(i) * 2 + j;
      if (!CODED) {
        staged[piece * VALUE_PITCH + thread_index() % 4] = both & mask;
        continue;
      }
      UNROLL(number, 2) {
        uvec4 halves;
        UNROLL(k, 4) halves[k] = expand_bytes(both[k] >> number * 8, unpackFloat2x16(scales[k]));
        staged[(piece * 2 + number) * VALUE_PITCH + thread_index() % 4] = halves;
      }
    }
  }
}
