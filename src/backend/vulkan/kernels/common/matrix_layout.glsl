// Multiplies 16x16 matrices whose elements a lane keeps in its own registers, by the layout that the probe found.
// matrix_layout.h explains the constants.

const uint OWN_LINES = PARTNERS / 2;
const uint SHARES = PARTNERS_REPEAT ? 1 : PARTNERS;  // into which a line of an operand is cut
const uint SHARE_WORDS = 4 / SHARES;
const uint OWN_WORDS = OWN_LINES * SHARE_WORDS;

// In shared memory, partners that are neighbours read neighbouring words. Otherwise neighbours read different lines,
// half a word at a time. With a GAP of cells after each line, no two of them meet in a bank.
const uint WORD_CELLS = PARTNERS_ADJACENT ? 1 : 2;
const uint GAP = PARTNERS_ADJACENT ? SHARES : 1;

#define Sums Matrix(float, 16, 16, Accumulator)

// 16 lines of 32 halves. A lane has SHARE_WORDS words of each of its lines. A sum does not care in which order its
// terms come, so any words will do, if both operands agree on them.
struct Operand {
  uvec4 words[4];
};

uint own_line(uint i) {
  uint lane = gl_SubgroupInvocationID;
  return (PARTNERS_ADJACENT ? lane / PARTNERS : lane % (32 / PARTNERS)) + i * 8;
}

uint own_partner() {
  return PARTNERS_ADJACENT ? gl_SubgroupInvocationID % PARTNERS : gl_SubgroupInvocationID / (32 / PARTNERS);
}

uint own_share() { return PARTNERS_REPEAT ? 0 : own_partner(); }

// To be given to subgroupShuffleXor, for each bit below OWN_LINES.
uint partner_mask(uint bit) { return (PARTNERS_ADJACENT ? 1 : 32 / PARTNERS) << bit; }

// Which of a lane's lines holds its sum `e`, and that sum's rank among those that the lane has of the line.
uint sum_line(uint e) { return (SUM_DIGITS >> (e * 4 + 3)) & 1; }
uint sum_rank(uint e) { return (SUM_DIGITS >> (e * 4)) & 7; }

// Where in its line a partner's sum of that rank lies.
uint sum_place(uint partner, uint rank) { return (rank / SUM_RUN * PARTNERS + partner) * SUM_RUN + rank % SUM_RUN; }

f16vec2 pair_of(Operand operand, uint digits, uint instruction, uint pair) {
  uint digit = digits >> (pair * 4);
  uint rank = instruction * SHARE_WORDS * 2 + (digit & 7);
  return unpackFloat2x16(operand.words[((digit >> 3) & 1) * SHARE_WORDS + rank / 4][rank % 4]);
}

Sums multiply_add(Operand left, Operand right, Sums sums) {
  UNROLL(instruction, 2) {
    Matrix(float16_t, 16, 16, A) a;
    Matrix(float16_t, 16, 16, B) b;
    UNROLL(pair, OWN_WORDS * 2) {
      f16vec2 of_left = pair_of(left, LEFT_PAIRS, instruction, pair);
      f16vec2 of_right = pair_of(right, RIGHT_PAIRS, instruction, pair);
      a[2 * pair] = of_left.x;
      a[2 * pair + 1] = of_left.y;
      b[2 * pair] = of_right.x;
      b[2 * pair + 1] = of_right.y;
    }
    sums = coopMatMulAdd(a, b, sums);
  }
  return sums;
}
