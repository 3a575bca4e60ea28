// Multiplies a subgroup's ROW_TILES x 16 rows of weights by its tokens, decoding each weight straight into an operand.
// The lanes that share a row take a block each, so that each needs only its own block's scale. `turn` counts a lane's
// blocks of a row within the unit.
//
// The including shader declares ROW_TILES, TOKEN_TILES, has_tokens(tile), take_inputs(turn, run, tile), and the
// STEP_TURNS that are decoded together, which may have four blocks in all. If it FETCHES_AHEAD, the next step's blocks
// are on their way meanwhile.

const uint OWN_ROWS = ROW_TILES * OWN_LINES;
const uint UNIT_TURNS = 8 / SHARES;

Sums products[ROW_TILES * TOKEN_TILES];

// No loop may index these, or some drivers leave them in memory.
#define IN_SLOT(number, statement)      \
  if (number < STEP_TURNS * OWN_ROWS) { \
    const uint slot = number;           \
    statement;                          \
  }
#define EACH_SLOT(statement) IN_SLOT(0, statement) IN_SLOT(1, statement) IN_SLOT(2, statement) IN_SLOT(3, statement)
Header headers[4];
Block blocks[4];

uint own_block(uint turn) { return turn * SHARES + own_share(); }

WeightRow own_row(WeightRow first, uint slot) {
  uint row = slot % OWN_ROWS;
  return WeightRow(first.type, first.tile_word, first.row + row / OWN_LINES * 16 + own_line(row % OWN_LINES));
}

// Floats are too large to keep, so they are fetched as they are needed.
void fetch_step(WeightRow weights, uint unit, uint first_turn) {
  if (is_float(weights.type)) return;
  if (first_turn == 0) {
    EACH_SLOT(fetch_header(own_row(weights, slot), unit, headers[slot]));
  }
  EACH_SLOT(fetch_block(own_row(weights, slot), unit * 8 + own_block(first_turn + slot / OWN_ROWS), blocks[slot]));
}

// The subgroup takes every `stride`th unit.
void multiply_step(WeightRow weights, uint unit, uint first_turn, const uint stride) {
  HalfCodes halves[4];
  EACH_SLOT(halves[slot] =
                half_codes(weights.type, headers[slot], blocks[slot], own_block(first_turn + slot / OWN_ROWS), 1));
  uint next_turn = (first_turn + STEP_TURNS) % UNIT_TURNS;
  if (FETCHES_AHEAD && next_turn != 0) fetch_step(weights, unit, next_turn);
  // A branch would cost more than fetching unit 0 again at the end.
  if (FETCHES_AHEAD && next_turn == 0 && UNITS > stride)
    fetch_step(weights, unit + stride < UNITS ? unit + stride : 0, 0);

  UNROLL(part, STEP_TURNS * SHARES) {
    uint turn = first_turn + part / SHARES;
    uint run = part % SHARES;
    Operand upper, lower;
    UNROLL(i, ROW_TILES * OWN_WORDS) {
      uint slot = part / SHARES * OWN_ROWS + i / SHARE_WORDS;
      uint word = run * SHARE_WORDS + i % SHARE_WORDS;
      HalfCodes own = slot == 0 ? halves[0] : slot == 1 ? halves[1] : slot == 2 ? halves[2] : halves[3];
      uvec4 decoded = is_float(weights.type) ? read_float_word(own_row(weights, slot), unit * 8 + own_block(turn), word)
                                             : half_word(weights.type, own, word);
      if (i < OWN_WORDS) upper.words[i % OWN_WORDS] = decoded;
      if (i >= OWN_WORDS) lower.words[i % OWN_WORDS] = decoded;
    }
    UNROLL(j, TOKEN_TILES) {
      if (!has_tokens(j)) continue;
      Operand inputs = take_inputs(turn, run, j);
      products[j] = multiply_add(upper, inputs, products[j]);
      const uint second = (ROW_TILES - 1) * TOKEN_TILES + j;
      if (ROW_TILES == 2) products[second] = multiply_add(lower, inputs, products[second]);
    }
  }
}
