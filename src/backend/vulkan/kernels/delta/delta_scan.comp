#version 460
// Carries COLUMNS columns of one head's S through a span's chunks (see chunks.glsl), in f32 registers.
//
// Each of four subgroups keeps a quarter of S's rows, and takes a band of 16 tokens: the first two make U, the other
// two O. The chain from one chunk to the next is short, so its operands are all requested before it starts.

#include "params/DeltaScan.glsl"
#include "common/prelude.glsl"
#include "delta/chunks.glsl"

#define Sums Matrix(float, SIZE, SIZE, Accumulator)
#define Halves Matrix(float16_t, SIZE, SIZE, Accumulator)
#define Left Matrix(float16_t, SIZE, SIZE, A)
#define Right Matrix(float16_t, SIZE, SIZE, B)

const uint BAND_TILES = 16 / SIZE;
const uint STATE_TILES = KEY_PADDED / 4 / SIZE;
const uint KEY_TILES = KEY_PADDED / SIZE;
const uint TOKEN_TILES = CHUNK / SIZE;
const uint ACROSS = COLUMNS / SIZE;

// Right-hand operands, a column at a time: S, then V - e^g K S, then U.
const uint STATE_AT = 0;
const uint ERRORS_AT = KEY_PADDED / 8;
const uint UPDATES_AT = ERRORS_AT + CHUNK / 8;
const uint PITCH = UPDATES_AT + CHUNK / 8 + 1;
shared uvec4 columns[COLUMNS * PITCH];

void share(Sums tile, uint at, uint row, uint j) {
  coopMatStore(Halves(tile), columns, j * SIZE * PITCH + at + row / 8, PITCH, COLUMN_MAJOR);
}

Right shared_tile(uint at, uint k, uint j) {
  Right tile;
  coopMatLoad(tile, columns, j * SIZE * PITCH + at + k * SIZE / 8, PITCH, COLUMN_MAJOR);
  return tile;
}

Left operand(uint record, uint matrix, uint width, uint row, uint k) {
  Left tile;
  coopMatLoad(tile, operands, record * (OPERAND_HALVES / 8) + (matrix + row * width + k * SIZE) / 8, width / 8,
              ROW_MAJOR);
  return tile;
}

void main() {
  DECLARE_READ(operands);
  DECLARE_WRITE(chunk_values, vec4(0));
  uint first_column = gl_WorkGroupID.x * COLUMNS;
  uint head = gl_WorkGroupID.y;
  Span span = spans[gl_WorkGroupID.z];
  uint band_row = gl_SubgroupID * 16;
  uint state_row = gl_SubgroupID * (KEY_PADDED / 4);
  bool updates = band_row < CHUNK;
  if (first_column == 0) {
    for (uint quad = thread_index(); quad < HEAD_QUADS; quad += THREADS) advance_history(span, head, quad);
  }

  Sums state[STATE_TILES][ACROSS];
  uint own_state = state_start(span, head) + (first_column * KEY_PADDED + state_row) / 4;
  UNROLL(i, STATE_TILES)
    UNROLL(j, ACROSS) {
      state[i][j] = Sums(0);
      if (span.position == 0) continue;
      coopMatLoad(state[i][j], states, own_state + (j * KEY_PADDED + i) * SIZE / 4, KEY_PADDED / 4, COLUMN_MAJOR);
    }

  [[dont_unroll]] for (uint chunk = 0; chunk * CHUNK < span.rows; ++chunk) {
    uint record = chunk_record(gl_WorkGroupID.z, span, chunk, head);
    uint own_values = ((record * CHUNK + band_row % CHUNK) * VALUE_PADDED + first_column) / 4;
    Left readers[BAND_TILES][KEY_TILES], mixers[BAND_TILES][TOKEN_TILES], writers[STATE_TILES][TOKEN_TILES];
    Sums band[BAND_TILES][ACROSS];
    UNROLL(i, BAND_TILES) {
      UNROLL(j, ACROSS) {
        band[i][j] = Sums(0);
        if (!updates) continue;
        coopMatLoad(band[i][j], chunk_values, own_values + (i * VALUE_PADDED + j) * SIZE / 4, VALUE_PADDED / 4,
                    ROW_MAJOR);
      }
      UNROLL(k, KEY_TILES) readers[i][k] = operand(record, READERS, KEY_PADDED, band_row + i * SIZE, k);
      UNROLL(k, TOKEN_TILES) mixers[i][k] = operand(record, MIXERS, CHUNK, band_row + i * SIZE, k);
    }
    UNROLL(i, STATE_TILES)
      UNROLL(k, TOKEN_TILES) writers[i][k] = operand(record, WRITERS, CHUNK, state_row + i * SIZE, k);
    float decay = chunk_decays[record];

    UNROLL(i, STATE_TILES)
      UNROLL(j, ACROSS) share(state[i][j], STATE_AT, state_row + i * SIZE, j);
    barrier();
    UNROLL(k, KEY_TILES)
      UNROLL(j, ACROSS) {
        Right right = shared_tile(STATE_AT, k, j);
        UNROLL(i, BAND_TILES) band[i][j] = coopMatMulAdd(readers[i][k], right, band[i][j]);
      }
    if (updates)
      UNROLL(i, BAND_TILES)
        UNROLL(j, ACROSS) share(band[i][j], ERRORS_AT, band_row + i * SIZE, j);
    barrier();
    if (updates)
      UNROLL(i, BAND_TILES)
        UNROLL(j, ACROSS) {
          Sums update = Sums(0);
          UNROLL(k, TOKEN_TILES) update = coopMatMulAdd(mixers[i][k], shared_tile(ERRORS_AT, k, j), update);
          share(update, UPDATES_AT, band_row + i * SIZE, j);
        }
    barrier();
    UNROLL(i, STATE_TILES)
      UNROLL(j, ACROSS) state[i][j] = state[i][j] * decay;
    UNROLL(k, TOKEN_TILES)
      UNROLL(j, ACROSS) {
        Right right = shared_tile(UPDATES_AT, k, j);
        UNROLL(i, STATE_TILES) state[i][j] = coopMatMulAdd(writers[i][k], right, state[i][j]);
        UNROLL(i, BAND_TILES) band[i][j] = coopMatMulAdd(mixers[i][k], right, band[i][j]);
      }
    if (!updates)
      UNROLL(i, BAND_TILES)
        UNROLL(j, ACROSS) {
          coopMatStore(band[i][j], chunk_values, own_values + (i * VALUE_PADDED + j) * SIZE / 4, VALUE_PADDED / 4,
                       ROW_MAJOR);
        }
  }

  UNROLL(i, STATE_TILES)
    UNROLL(j, ACROSS) {
      coopMatStore(state[i][j], states, own_state + (j * KEY_PADDED + i) * SIZE / 4, KEY_PADDED / 4, COLUMN_MAJOR);
    }
}
