// A run of a quantised cache (graph/kv_modes.h). It is cut into SLAB pieces of 32 numbers, each for one thread to
// expand, and arranged so that one shift and one mask turn a word into two adjacent f16.
//
//   A piece of keys is 32 numbers of one token; tokens count fastest. It has KEY_BITS words, with the even numbers'
//   codes in their low halves and the odd numbers' in their high halves. At 3 bits, the three top bits of the halves
//   hold the last pair. Scales follow: an f16 for each piece at 8 bits, and otherwise an f32 for each token.
//
//   Values are [pair of a quad][quad of numbers][token], two bytes each, and then [32 numbers][token] f16 scales. A
//   piece is one quad of eight tokens.
//
// Bytes are stored with 128 added.

const uint PAIRS_IN_WORD = 16 / KEY_BITS;
const uint KEY_SCALES = SLAB * KEY_BITS;  // offsets and sizes are in words
const uint KEY_RUN = KEY_SCALES + (KEY_BITS == 8 ? SLAB / 2 : KEYS);
const uint VALUE_SCALES = SLAB * 8;
const uint VALUE_RUN = VALUE_SCALES + SLAB / 2;

// Neighbouring threads read neighbouring words, four at a time where a piece has that many.
uint key_word(uint piece, uint word) {
  return KEY_BITS % 4 == 0 ? (word / 4 * SLAB + piece) * 4 + word % 4 : word * SLAB + piece;
}
