#version 460
// Lists one token's best blocks. Scores are not negative, so their bits sort as they do: three histograms, each of the
// next ten or eleven bits, find the least score that is taken. Then each thread lists its own stretch of the blocks, so
// the list is in the same order on every run.

#include "params/SparseSelect.glsl"
#include "common/prelude.glsl"
#include "sparse/layout.glsl"

BUFFER(uvec4, scores);
BUFFER(uint, selection);
BUFFER(uint, claims);

const uint BINS = 2048;
const uint OWN_BINS = BINS / THREADS;

shared uint counts[BINS];
shared uint subgroup_totals[SUBGROUPS];
shared uvec2 found;

uint blocks, span_index;
uint least = 0;      // the least score that is taken
uint ties = BUDGET;  // how many blocks with that score are

uvec4 scores_at(uint block) { return scores[(gl_WorkGroupID.x * score_pitch + block) / 4] & 0x7FFFFFFF; }

uint sum_before(uint value) {
  uint sum = subgroupInclusiveAdd(value);
  barrier();
  if (gl_SubgroupInvocationID == SUBGROUP - 1) subgroup_totals[gl_SubgroupID] = sum;
  barrier();
  for (uint i = 0; i < gl_SubgroupID; ++i) sum += subgroup_totals[i];
  return sum - value;
}

void settle_bits(uint low, uint high) {
  uint top = BINS - 1 - thread_index() * OWN_BINS;
  UNROLL(i, OWN_BINS) counts[top - i] = 0;
  barrier();
  for (uint block = thread_index() * 4; block < blocks; block += THREADS * 4) {
    uvec4 own = scores_at(block);
    UNROLL(i, 4)
      if (block + i < blocks && own[i] >> high == least >> high) COUNT(counts[(own[i] ^ least) >> low], 1);
  }
  barrier();
  uint own = 0;
  UNROLL(i, OWN_BINS) own += counts[top - i];
  uint above = sum_before(own);
  UNROLL(i, OWN_BINS) {
    if (above < ties && above + counts[top - i] >= ties) found = uvec2(top - i, ties - above);
    above += counts[top - i];
  }
  barrier();
  least |= found.x << low;
  ties = found.y;
}

void list(uint place, uint block) {
  uint address = address_of(span_index, block);
  selection[gl_WorkGroupID.x * (BUDGET + 1) + place] = address;
  if (LINES > 0) EXCHANGE(claims[line_of(address)], address);
}

void list_best() {
  uint stretch = (blocks + THREADS * 4 - 1) / (THREADS * 4) * 4;
  uint first = thread_index() * stretch;
  uint end = min(first + stretch, blocks);
  uint better = 0, tied = 0;
  for (uint block = first; block < end; block += 4) {
    uvec4 own = scores_at(block);
    UNROLL(i, 4) {
      better += uint(block + i < end && own[i] > least);
      tied += uint(block + i < end && own[i] == least);
    }
  }
  tied = sum_before(tied);
  uint place = sum_before(better) + min(tied, ties);
  for (uint block = first; block < end; block += 4) {
    uvec4 own = scores_at(block);
    UNROLL(i, 4)
      if (block + i < end && (own[i] > least || (own[i] == least && tied++ < ties))) list(place++, block + i);
  }
}

void main() {
  uint row = first_row + gl_WorkGroupID.x;
  uint seen = position_of(row) + 1;
  span_index = rows[row].span;
  blocks = seen / BLOCK;
  if (thread_index() == 0 && seen % BLOCK != 0) list(min(blocks, BUDGET), blocks);
  if (blocks <= BUDGET) {
    for (uint block = thread_index(); block < blocks; block += THREADS) list(block, block);
    return;
  }
  [[dont_unroll]] for (uint low = 20, high = 31; high > 0; high = low, low -= 10)
    settle_bits(low, high);
  list_best();
}
