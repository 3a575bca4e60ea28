// Points tiles.comp at one group of sorted rows and at its expert's weights.

#include "experts/expert_bank.glsl"
#include "experts/routes.glsl"

layout(binding = 6) readonly buffer Groups { Group groups[]; };
layout(binding = 7) readonly buffer RowTokens { uint row_tokens[]; };

layout(push_constant) uniform Arguments {
  Bank both;
  View result;
  uint gathers;   // whether the operand has a row for each token, or one for each sorted row
  uint streamed;  // STREAMED if the bound weights are the passing experts
};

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
  bank = expert_bank(both, group.place & ~STREAMED, group.is_shared != 0);
  group_start = group.first_row;
  tokens = group.end_row;
  tiles = both.tiles;
  for (uint i = thread_index(); i < TILE_TOKENS; i += THREADS) {
    uint row = min(group_start + i, tokens - 1);
    source_rows[i] = gathers != 0 ? row_tokens[row] : row;
  }
  barrier();
  return true;
}
