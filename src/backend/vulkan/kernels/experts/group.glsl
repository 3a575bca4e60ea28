// Points tiles.comp at one group of sorted rows and at its expert's weights.

#include "experts/expert_bank.glsl"

BUFFER(Group, groups);
BUFFER(uint, row_tokens);

const bool SPLIT = false;
const uint first_tile = 0, split_words = 0, split_tokens = 0;
Bank bank;
uint group_start, tokens, tiles;
shared uint source_rows[TILE_TOKENS];

// Rows vary fastest between workgroups: one expert's weights stay in a cache, and all groups' inputs would not.
uint first_row() { return gl_WorkGroupID.x * TILE_ROWS; }
uint first_token() { return group_start; }
uint source_row(uint row) { return source_rows[row]; }
uint source_slot(uint slot) { return slot_of_row(source_rows[row_of_slot(slot)]); }

bool open_group() {
  Group group = groups[gl_WorkGroupID.y];
  if (group.end_row == 0 || (group.place & STREAMED) != streamed) return false;
  bank = expert_bank(both, group.place & ~STREAMED, group.expert >= routed);
  // A multiple of 32; saying so lets the compiler use wide accesses.
  if (BIASED) first_bias = row_start(bias, group.expert) / 32 * 32;
  group_start = group.first_row;
  tokens = group.end_row;
  tiles = both.tiles;
  for (uint i = thread_index(); i < TILE_TOKENS; i += THREADS) {
    uint row = min(group_start + i, tokens - 1);
    source_rows[i] = gathers ? row_tokens[row] : row;
  }
  barrier();
  return true;
}
