// What every form of flash attention needs for staging and for its softmax.

const uint HEAD_WORDS = PADDED / 8;
const uint SLAB_WORDS = SLAB / 8;
const float UNSEEN = -1e30;

// What turns a score into a power of two.
float score_factor() { return 1.4426950408889634 * inversesqrt(float(HEAD_SIZE)); }

// Places that no token has reached hold anything, and even a weight of zero would not cancel a NaN. This masks them out
// of the eight tokens whose values a thread stages.
uvec4 written_halves(uint written) {
  uvec4 token = thread_index() % 4 * 8 + uvec4(0, 2, 4, 6);
  return uvec4(lessThan(token, uvec4(written))) * 0xFFFF + uvec4(lessThan(token + 1, uvec4(written))) * 0xFFFF0000;
}

// The low byte of each half.
uint expand_bytes(uint word, f16vec2 scale) {
  precise f16vec2 code = unpackFloat2x16(word & 0x00FF00FF | 0x64006400) - float16_t(1024 + 128);
  return packFloat2x16(code * scale);
}
