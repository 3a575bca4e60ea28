// Brings one step of both operands to registers (fetch), and from there to shared memory (stage).

void put(uint first, uint row, uint word, uvec4 bits) {
  if (IN_HALVES) {
    staged_halves[half_index(first, row, word, 0)] = bits.xy;
    staged_halves[half_index(first, row, word, 1)] = bits.zw;
  } else {
    staged[(first + row) * PITCH + word] = bits;
  }
}

// The slot and the word, within a step of `rows` rows, that this thread copies in its i-th turn.
uvec2 share(uint i, const uint rows) {
  uint turn_slots = THREADS / 4;
  return uvec2(i * turn_slots % rows + thread_index() / 4, i * turn_slots / rows * 4 + thread_index() % 4);
}

void put_share(uint base, uint i, const uint rows, uvec4 bits) {
  uvec2 place = share(i, rows);
  uint own_slot = thread_index() / 4;
  put(base + place.x - own_slot, row_of_slot(own_slot), place.y, bits);
}

const uint TOKEN_TURNS = TILE_TOKENS * STEP / THREADS;
uvec4 fetched_tokens[TOKEN_TURNS];

// Rows past the end repeat the last tile; their results are dropped.
uint weight_tile(uint row) { return min((first_row() + row) / 32, tiles - 1); }

#if BLOCKWISE
void put_terms(uint row, uint block, vec2 terms) {
  UNROLL(i, 2) staged_terms[term_index(row, block, i)] = terms[i];
}

const uint TERMS = TILE_TOKENS * STEP_BLOCKS;
const uint TERM_TURNS = (TERMS + THREADS - 1) / THREADS;
vec2 fetched_terms[TERM_TURNS];
#endif

#if ROTATED

const uint WEIGHT_TURNS = TILE_ROWS * STEP / THREADS;
uvec4 fetched_weights[WEIGHT_TURNS];

void fetch_weights(uint word) {
  UNROLL(i, WEIGHT_TURNS) {
    uvec2 place = share(i, TILE_ROWS);
    fetched_weights[i] = bank_words[slot_word(weight_tile(place.x), place.x % 32, place.y, ROW_WORDS) + word * 32];
  }
}

void stage_weights(uint word, uint base) {
  UNROLL(i, WEIGHT_TURNS) put_share(base, i, TILE_ROWS, fetched_weights[i]);
}

#else

// A thread takes whole blocks.
const uint ITEMS = TILE_ROWS * STEP_BLOCKS;
const uint WEIGHT_TURNS = (ITEMS + THREADS - 1) / THREADS;
Header fetched_headers[WEIGHT_TURNS];
Block fetched_blocks[WEIGHT_TURNS];

void fetch_one(WeightRow weights, uint block, uint turn) {
  if (weights.type == F32) return;  // too large to keep in registers
  fetch_header(weights, block / 8, fetched_headers[turn]);
  fetch_block(weights, block, fetched_blocks[turn]);
}

void stage_one(WeightRow weights, uint first_block, uint block, uint turn, uint row) {
  Block fetched = fetched_blocks[turn];
  if (weights.type == F32) fetch_block(weights, first_block + block, fetched);
  uvec4 words[BLOCK_WORDS];
#if BLOCKWISE
  put_terms(row, block, decode_bytes(weights.type, fetched_headers[turn], fetched, (first_block + block) % 8, words));
#else
  decode_halves(weights.type, fetched_headers[turn], fetched, (first_block + block) % 8, 1, words);
#endif
  UNROLL(i, BLOCK_WORDS) put(0, row, block * BLOCK_WORDS + i, words[i]);
}

void fetch_weights(uint word) {
  UNROLL(turn, WEIGHT_TURNS) {
    uint item = turn * THREADS + thread_index();
    uint tile = weight_tile(item % TILE_ROWS);
    if (ITEMS % THREADS == 0 || item < ITEMS) {
      WITH_WEIGHTS(bank, tile, item % 32, fetch_one(weights, word / BLOCK_WORDS + item / TILE_ROWS, turn));
    }
  }
}

void stage_weights(uint word, uint base) {
  UNROLL(turn, WEIGHT_TURNS) {
    uint item = turn * THREADS + thread_index();
    uint row = item % TILE_ROWS;
    uint tile = weight_tile(row);
    if (ITEMS % THREADS == 0 || item < ITEMS) {
      WITH_WEIGHTS(bank, tile, item % 32, stage_one(weights, word / BLOCK_WORDS, item / TILE_ROWS, turn, base + row));
    }
  }
}

#endif

void fetch(uint word) {
  fetch_weights(word);
  UNROLL(i, TOKEN_TURNS) {
    uvec2 place = share(i, TILE_TOKENS);
    uint slot = source_slot(place.x);
    fetched_tokens[i] = token_words[slot_word(slot / 32, slot % 32, place.y, ROW_WORDS) + word * 32];
  }
#if BLOCKWISE
  UNROLL(i, TERM_TURNS) {
    uint item = (i * THREADS + thread_index()) % TERMS;
    uint block = word / BLOCK_WORDS + item / TILE_TOKENS;
    fetched_terms[i] = factors_of_blocks[operand_terms(source_row(item % TILE_TOKENS), block, ROW_WORDS)];
  }
#endif
}

void stage(uint word) {
  stage_weights(word, TILE_TOKENS);
  UNROLL(i, TOKEN_TURNS) put_share(0, i, TILE_TOKENS, fetched_tokens[i]);
#if BLOCKWISE
  UNROLL(i, TERM_TURNS) {
    uint item = i * THREADS + thread_index();
    if (item < TERMS) put_terms(item % TILE_TOKENS, item / TILE_TOKENS, fetched_terms[i]);
  }
#endif
}
