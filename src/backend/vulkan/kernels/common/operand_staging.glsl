// Shared memory from which lanes read their own parts of operands. The including shader declares CELLS.

shared uvec4 staged_words[PARTNERS_ADJACENT ? CELLS : 1];
shared uvec2 staged_halves[PARTNERS_ADJACENT ? 1 : CELLS];

void put(uint cell, uvec4 word) {
  if (PARTNERS_ADJACENT) {
    staged_words[cell] = word;
  } else {
    staged_halves[cell] = word.xy;
    staged_halves[cell + 1] = word.zw;
  }
}

uvec4 get(uint cell) {
  return PARTNERS_ADJACENT ? staged_words[cell] : uvec4(staged_halves[cell], staged_halves[cell + 1]);
}

// Where an operand's word `i` lies in its line.
uint own_word(uint run, uint i) { return run * 4 + own_share() * SHARE_WORDS + i % SHARE_WORDS; }

Operand staged_operand(uint first, const uint pitch, uint run) {
  Operand operand;
  UNROLL(i, OWN_WORDS) {
    operand.words[i] = get(first + own_line(i / SHARE_WORDS) * pitch + own_word(run, i) * WORD_CELLS);
  }
  return operand;
}
