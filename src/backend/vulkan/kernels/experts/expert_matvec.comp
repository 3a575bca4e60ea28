#version 460
// Multiplies one token by a tile of each of its experts, as matvec.comp does by a tile of a bank.
//
// For the gate and up products a workgroup takes one route, and writes to that route's own row. For the down product
// (FINISH is ADD) its slices share out the units of all the routes, so that their weighted sum needs no further pass.
// If the first product CHOOSES, every subgroup finds its expert by itself, which is quicker than waiting for one that
// does.

#extension GL_EXT_integer_dot_product : require
#extension GL_KHR_shader_subgroup_ballot : require
#include "params/ExpertMatvec.glsl"
#include "common/prelude.glsl"
#include "common/bank.glsl"
#include "common/store_rounded.glsl"
#include "experts/expert_bank.glsl"
#include "experts/places.glsl"
#include "project/epilogue.glsl"
#include "project/slices.glsl"

const uint ROUTES = CHOSEN + SHARED;
const bool SUMS_ROUTES = FINISH == ADD;
const uint TOKENS = 1;
const uint PIECES = SUMS_ROUTES ? ROUTES * UNITS : UNITS;

BUFFER(float, expert_scales);
BUFFER(vec4, sources);
BUFFER(vec4, norm_weights);
BUFFER(uint, places);
BUFFER(Route, routes);
BUFFER(float, logits);
#include "common/code_tables.glsl"

uint route_index;
uint source_start(uint token) { return row_start(source, SUMS_ROUTES ? route_index : gl_WorkGroupID.z); }

void store_route(uint index, Route route) {
  if (SCALED) route.weight *= expert_scales[route.expert];
  routes[index] = route;
}

#include "experts/choice.glsl"
#include "project/matvec_unit.glsl"

shared float slice_sums[SLICES * 32];
shared float subgroup_squares[SUBGROUPS];

Header header;
Block blocks[8];

void fetch_unit(WeightRow weights, uint unit) {
  fetch_header(weights, unit, header);
  if (holds_unit(weights.type))
    UNROLL(place, 8) fetch_block(weights, unit * 8 + place, blocks[place]);
}

void multiply_unit(WeightRow weights, uint unit) {
  if (holds_unit(weights.type)) {
    UNROLL(place, 8) multiply_block(weights.type, header, blocks[place], place);
    return;
  }
  [[dont_unroll]] for (uint place = 0; place < 8; ++place) {
    fetch_block(weights, unit * 8 + place, blocks[0]);
    multiply_block(weights.type, header, blocks[0], place);
  }
}

float row_product(uint row) {
  float sum = 0;
  UNROLL(i, SLICES) sum += slice_sums[i * 32 + row];
  return sum;
}

void add_to_result(uint token, uint row, float product) {
  uint at = row_start(result, token) + row;
  float weight = next_weight_of(row);
  float x = results[at] + product;
  results[at] = x;
  if (SUBGROUP >= 16 && rounds()) store_rounded(token, row, x, weight, true);
}

void main() {
  load_code_tables();
  slice = own_slice();
  lane = own_lane();
  uint tile = gl_WorkGroupID.x;
  uint first_route = gl_WorkGroupID.z * ROUTES + gl_WorkGroupID.y;
  // One more workgroup than there are tiles writes the routes down, for the last product.
  if (CHOOSES && tile == both.tiles) {
    if (gl_WorkGroupID.y == 0 && gl_SubgroupID == 0) store_routes(gl_WorkGroupID.z);
    return;
  }
  Route route = Route(CHOOSES ? expert_of_route(gl_WorkGroupID.z, gl_WorkGroupID.y) : 0, 0);
  float product = 0;
  squares[0] = 0;

  // Slices may have experts of different types, so the barriers stand outside the branches on them.
  [[dont_unroll]] for (uint first_piece = 0; first_piece < PIECES; first_piece += SLICES) {
    uint piece = min(first_piece + slice, PIECES - 1);
    uint unit = piece % UNITS;
    route_index = first_route + (SUMS_ROUTES ? piece / UNITS : 0);
    if (!CHOOSES) route = routes[route_index];
    uint place = PLACE_OF(route.expert);
    if (!SUMS_ROUTES && place == ABSENT) return;
    bool busy = first_piece + slice < PIECES && place != ABSENT;
    Bank bank = expert_bank(both, place, route.expert >= slots.routed);
    if (BIASED) first_bias = row_start(bias, route.expert);
    sums[0] = 0;
    if (busy) {
      WITH_WEIGHTS(bank, tile, lane, fetch_unit(weights, unit));
      if (BIASED && SUMS_ROUTES && unit == 0) sums[0] = biases[first_bias + tile * 32 + lane];
      stage(unit);
    }
    slice_barrier();
    if (busy) {
      WITH_WEIGHTS(bank, tile, lane, multiply_unit(weights, unit));
      product += SUMS_ROUTES ? route.weight * sums[0] : sums[0];
    }
    slice_barrier();
  }

  slice_sums[slice * 32 + lane] = product;
  float sum = NORM ? subgroupAdd(squares[0]) : 0;
  if (NORM && subgroupElect()) subgroup_squares[gl_SubgroupID] = sum;
  barrier();

  uint row = tile * 32 + lane;
  if (slice != 0 || !has_result(row)) return;
  if (SUMS_ROUTES) {
    add_to_result(gl_WorkGroupID.z, row, row_product(lane));
    return;
  }
  float factor = 1;
  if (NORM) {
    sum = 0;
    UNROLL(i, SUBGROUPS) sum += subgroup_squares[i];
    factor = inversesqrt(sum / COLUMNS + epsilon);
  }
  float partner = FINISH == GATE_INTERLEAVED ? row_product(lane + 16) : 0;
  finish_one(row_start(result, first_route), row, factor * row_product(lane), factor * partner);
}
