// How a slice of direct.comp reads its rounded tokens.
//
// It multiplies them as if all of a token's groups had one scale, and looks at their terms meanwhile. In the rare case
// that they differ, it makes a copy at the largest scale, and starts again.

BUFFER(uvec4, operand);
BUFFER_AS(operand, uint, operand_terms);

const uint OWN_TOKENS = TOKENS <= 8 ? 1 : TOKEN_TILES * OWN_LINES;
const uint EIGHTS = TOKENS / 8;

shared vec2 slice_terms[SLICES * TOKENS];  // the scale of the slice's sums, and its inputs' sum of squares

uint input_starts[OWN_TOKENS];
uvec4 input_words[OWN_TOKENS * 4];

// Four lanes share a token's terms.
float squares[EIGHTS];
uint any_bits[EIGHTS], all_bits[EIGHTS];

// The batch's tokens that a lane has past its end repeat the last.
uint batch_token(uint token) { return min(gl_WorkGroupID.x * TOKENS + token, tokens - 1); }
uint own_token(uint i) { return (i / OWN_LINES * 16 + own_line(i % OWN_LINES)) % TOKENS; }

void find_inputs() {
  UNROLL(i, OWN_TOKENS) {
    uint token = batch_token(own_token(i));
    input_starts[i] = record_start(UNITS, token, 0) + value_word(TOGETHER_BITS, token, own_share(), 0);
  }
}

uint input_word(uint i, uint unit, uint turn, uint word) {
  return input_starts[i] + unit * ROUNDED_RECORD_WORDS + value_word(TOGETHER_BITS, 0, turn * SHARES, word);
}

void clear_terms() {
  UNROLL(i, EIGHTS) {
    squares[i] = 0;
    any_bits[i] = 0;
    all_bits[i] = 15;
  }
}

void fetch_inputs(uint unit, uint turn) {
  uint lane = gl_SubgroupInvocationID;
  uvec4 terms[EIGHTS];
  UNROLL(i, EIGHTS) {
    uint token = batch_token(i * 8 + lane / 4);
    if (turn == 0) terms[i] = operand[record_start(UNITS, token, unit) + term_index(token, 0) / 4 + lane % 4];
  }
  UNROLL(i, OWN_TOKENS * 4) input_words[i] = operand[input_word(i / 4, unit, turn, i % 4)];
  UNROLL(i, EIGHTS) {
    if (turn != 0) continue;
    if (NORM) squares[i] += total(uintBitsToFloat(terms[i]));
    any_bits[i] |= terms[i].x | terms[i].y | terms[i].z | terms[i].w;
    all_bits[i] &= terms[i].x & terms[i].y & terms[i].z & terms[i].w;
  }
}

bool has_tokens(uint tile) { return true; }

Operand take_inputs(uint turn, uint run, uint tile) {
  Operand inputs;
  UNROLL(i, OWN_WORDS) {
    uint token = (tile * OWN_LINES + i / SHARE_WORDS) % OWN_TOKENS;
    inputs.words[i] = input_words[token * 4 + run * SHARE_WORDS + i % SHARE_WORDS];
  }
  return inputs;
}

// Fills in slice_terms. False if some token's scales differ.
bool store_terms() {
  uint lane = gl_SubgroupInvocationID;
  uint differences = 0;
  UNROLL(i, EIGHTS) {
    uint rank = subgroupShuffle(any_bits[i], lane & ~3) % 16;
    differences |= (any_bits[i] ^ rank) | (all_bits[i] ^ rank);
    slice_terms[gl_SubgroupID * TOKENS + i * 8 + lane / 4] =
        vec2(scale_of(rank), NORM ? cluster_sum(squares[i], 4) : 0);
  }
  return subgroupAll(differences % 16 == 0);
}

float group_scale(uint token, uint unit, uint group) {
  return scale_of(operand_terms[record_start(UNITS, token, unit) * 4 + term_index(token, group)] % 16);
}

// A lane copies just the words that it will read. Other workgroups write the same values there.
// It loads and stores whole vectors: with single components, RADV's compiler crashes.
void rescale_inputs() {
  controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
  UNROLL(i, OWN_TOKENS) {
    uint token = batch_token(own_token(i));
    float scale = 0;
    [[dont_unroll]] for (uint unit = gl_SubgroupID; unit < UNITS; unit += SLICES) {
      [[dont_unroll]] for (uint group = 0; group < 16; ++group)
        scale = max(scale, group_scale(token, unit, group));
    }
    uint place = gl_SubgroupID * TOKENS + own_token(i);
    slice_terms[place] = vec2(scale, slice_terms[place].y);
    [[dont_unroll]] for (uint unit = gl_SubgroupID; unit < UNITS; unit += SLICES) {
      [[dont_unroll]] for (uint word = 0; word < 32 / SHARES; ++word) {
        uint block = word / 4 * SHARES + own_share();
        float factor = group_scale(token, unit, block * 2 + word / 2 % 2) / scale;
        uint at = input_word(i, unit, word / 4, word % 4);
        uvec4 halves = operand[at];
        operand[at + COPY_WORDS] =
            uvec4(pack_halves(unpack_halves(halves.xy) * factor), pack_halves(unpack_halves(halves.zw) * factor));
      }
    }
    input_starts[i] += COPY_WORDS;
  }
}
