// Multiplies and finishes without matrix instructions. A thread owns every 16th row of the tile, so that neighbours
// read different banks and write adjacent results, and a gate meets its partner in the same thread.

#if ROTATED || BLOCKWISE
int dot_words(uvec4 a, uvec4 b, int sum) {
  UNROLL(i, 4) sum += dotPacked4x8EXT(int(a[i]), int(b[i]));
  return sum;
}
#else
#define dot_words dot_halves
#endif

Sum sums[PART_TOKENS][PART_ROWS];

uint own_token(uint i) { return thread_index() / 16 + i * (THREADS / 16); }
uint own_row(uint j) { return thread_index() % 16 + j * 16; }

void clear_sums() {
  UNROLL(i, PART_TOKENS)
    UNROLL(j, PART_ROWS) sums[i][j] = 0;
}

#if BLOCKWISE

void multiply() {
  [[dont_unroll]] for (uint block = 0; block < STEP_BLOCKS; ++block) {
    uvec4 weights[PART_ROWS][2];
    vec2 terms[PART_ROWS];
    UNROLL(j, PART_ROWS)
      UNROLL(k, 2) {
        weights[j][k] = staged_word(TILE_TOKENS + j * 16, own_row(0), block * 2 + k);
        terms[j][k] = staged_terms[term_index(TILE_TOKENS + own_row(j), block, k)];
      }
    UNROLL(i, PART_TOKENS) {
      uint token = own_token(i);
      uvec4 inputs[2] = {staged_word(0, own_token(i), block * 2), staged_word(0, own_token(i), block * 2 + 1)};
      float scale = staged_terms[term_index(token, block, 0)];
      float sum = staged_terms[term_index(token, block, 1)];
      UNROLL(j, PART_ROWS) {
        int product = dot_words(inputs[1], weights[j][1], dot_words(inputs[0], weights[j][0], 0));
        sums[i][j] = fma(product * scale, terms[j].x, fma(-sum, terms[j].y, sums[i][j]));
      }
    }
  }
}

#else

void multiply() {
  [[dont_unroll]] for (uint word = 0; word < STEP; ++word) {
    uvec4 weights[PART_ROWS];
    UNROLL(j, PART_ROWS) weights[j] = staged_word(TILE_TOKENS + j * 16, own_row(0), word);
    UNROLL(i, PART_TOKENS) {
      uvec4 inputs = staged_word(i * (THREADS / 16), own_token(0), word);
      UNROLL(j, PART_ROWS) sums[i][j] = dot_words(inputs, weights[j], sums[i][j]);
    }
  }
}

#endif

float scaled(uint i, uint j) {
  float product = sums[i][j] * token_scales[first_token() + own_token(i)];
#if ROTATED
  product *= factors_of_rows[first_tile * 32 + first_row() + own_row(j)];
#endif
  return product;
}

void finish() {
  UNROLL(i, PART_TOKENS)
    UNROLL(j, PART_ROWS) {
      uint token = first_token() + own_token(i);
      uint row = first_row() + own_row(j);
      if (!has_result(j * 16) || token >= tokens || row >= tiles * 32) continue;
      float partner = FINISH == GATE_INTERLEAVED ? scaled(i, j | 1) : 0;
      finish_one(row_start(result, result_row(token)), (bank.tiles_before + first_tile) * 32 + row, scaled(i, j),
                 partner);
    }
}
