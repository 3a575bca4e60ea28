#version 460
// Rounds tokens for direct.comp, unless the kernel that made them has done so. A workgroup takes a token and gives all
// its groups one scale. A subgroup takes a unit in each turn.

#include "params/RoundUnits.glsl"
#include "common/prelude.glsl"
#include "common/reduce.glsl"
#include "common/rounded_rows.glsl"

const uint UNITS = (COLUMNS + 255) / 256;
const uint TURNS = (UNITS + SUBGROUPS - 1) / SUBGROUPS;

BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
BUFFER(uvec4, operand);
BUFFER_AS(operand, uint, operand_terms);

uint source_start(uint token) { return row_start(source, token); }

#include "project/unit_inputs.glsl"

void main() {
  uint token = gl_WorkGroupID.x;
  uint lane = gl_SubgroupInvocationID;
  vec4 values[TURNS * 2];
  float squares[TURNS];
  float peak = 0;
  UNROLL(turn, TURNS) {
    uint unit = min(turn * SUBGROUPS + gl_SubgroupID, UNITS - 1);
    vec4 x[2];
    squares[turn] = cluster_sum(load_inputs(token, unit, lane, x), 2);
    if (PREROTATED) finish_rotation(token, unit, lane, x);
    peak = max(peak, largest(max(abs(x[0]), abs(x[1]))));
    UNROLL(i, 2) values[turn * 2 + i] = x[i].xzyw;
  }

  uint rank = rank_of(workgroup_max(peak));
  float factor = inverse_scale_of(rank);
  UNROLL(turn, TURNS) {
    uint unit = turn * SUBGROUPS + gl_SubgroupID;
    if (unit >= UNITS) continue;
    uint record = record_start(UNITS, token, unit);
    operand[record + value_word(TOGETHER_BITS, token, lane / 4, lane % 4)] =
        uvec4(pack_halves(values[turn * 2] * factor), pack_halves(values[turn * 2 + 1] * factor));
    if (lane % 2 == 0) operand_terms[record * 4 + term_index(token, lane / 2)] = term_of(rank, squares[turn]);
  }
}
