// Multiplies one token by a tile of each of its experts, as matvec does by a tile of a bank.
//
// For the gate and up products a workgroup takes one route, and writes to that route's own row. For the down product
// its slices share out the units of all the routes, so that their weighted sum needs no further pass. If the first
// product chooses, every wave finds its expert by itself, which is quicker than waiting for one that does.

#include "backend/hip/kernels/experts/choice.h"
#include "backend/hip/kernels/experts/places.h"
#include "backend/hip/kernels/project/epilogue.h"
#include "backend/hip/kernels/project/slice_product.h"

namespace ridge::hip {

using ExpertCall = Call<params::ExpertMatvec>;

inline constexpr uint kNoExpert = 0xFFFFFFFF;

DEVICE uint routes_of(const ExpertCall& call) { return call.constants.routing.chosen + call.constants.routing.shared; }

// One more workgroup than there are tiles writes the routes down, for the last product. It has no expert.
DEVICE uint choose_expert(const ExpertCall& call) {
  const params::RoutingConstants& routing = call.constants.routing;
  const bool writes = group_x() == call.arguments.both.tiles;
  if (writes && (group_y() != 0 || wave_index() != 0)) return kNoExpert;
  if (group_y() >= routing.chosen && !writes) return routing.routed + group_y() - routing.chosen;
  const auto logits = array_of<float>(call.buffers.logits).from(group_z() * (routing.routed + routing.shared));
  const Ranked ranked = rank_experts(logits, routing.routed, writes ? routing.chosen : group_y() + 1);
  if (!writes) return shuffle(ranked.expert, group_y());
  const auto routes = array_of<params::Route>(call.buffers.routes).from(group_z() * routes_of(call));
  weigh_routes(routing, logits, call.buffers.expert_scales, ranked,
               [&](uint index, params::Route route) INLINED { routes[index] = route; });
  return kNoExpert;
}

// The down product does. It alone adds to the result.
DEVICE bool sums_routes(const ExpertCall& call) { return call.constants.epilogue.finish == Finish::Add; }

DEVICE uint first_route(const ExpertCall& call) { return group_z() * routes_of(call) + group_y(); }
DEVICE uint own_row() { return group_x() * 32 + lane_index(); }

// Adds a piece, which is a unit of a route, to the product. Finds the route's expert unless the kernel has chosen it.
// Returns whether that expert is here.
template <class Product>
DEVICE bool add_piece(const ExpertCall& call, uint piece, uint units, uint& expert, Product& product) {
  const uint route = uniform(first_route(call) + piece / units), unit = uniform(piece % units);
  float weight = 1;
  if (!call.constants.chooses) {
    const params::Route found = array_of<params::Route>(call.buffers.routes)[route];
    expert = uniform(found.expert);
    if (sums_routes(call)) weight = found.weight;
  }
  const uint place = uniform(place_of(call.arguments.slots, call.buffers.places, expert));
  if (place == params::kAbsent) return false;

  const float before = product.sums[0];
  product.sums[0] = 0;
  if (call.constants.epilogue.biased && sums_routes(call) && unit == 0)
    product.sums[0] =
        constants_of<float>(call.buffers.product.biases)[row_start(call.arguments.bias, expert) + own_row()];
  const params::Bank bank = expert_bank(call.arguments.both, place, expert >= call.arguments.slots.routed);
  const Sources<1> sources{call.constants.inputs,
                           call.constants.bank.columns,
                           array_of<Float4>(call.buffers.sources),
                           constants_of<Float4>(call.buffers.norm_weights),
                           {row_start(call.arguments.source, sums_routes(call) ? route : group_z())}};
  product.add_unit(open_tile(call.buffers.product.bank, call.buffers.all_tables, call.constants.bank, bank, group_x()),
                   sources, unit);
  product.sums[0] = before + weight * product.sums[0];
  return true;
}

template <class Staged>
DEVICE void finish_tile(const ExpertCall& call, const Staged& staged, uint expert) {
  const params::ExpertMatvec::Arguments& arguments = call.arguments;
  const float own = row_product(staged, call.threads / kLanes, 0, bool{call.constants.inputs.norm},
                                call.constants.bank.columns, arguments.epsilon);
  const float partner = shuffle_xor(own, 16);
  const Epilogue epilogue =
      epilogue_of(call.constants.epilogue, call.buffers.product, row_start(arguments.bias, expert));
  if (sums_routes(call)) {
    epilogue.results[row_start(arguments.result, group_z()) + own_row()] += own;
  } else if (epilogue.has_result(own_row())) {
    epilogue.finish_one(row_start(arguments.result, first_route(call)), own_row(), own, partner);
  }
}

template <bool kInt8, uint kTogether, WeightType... kListed>
DEVICE void expert_matvec(const ExpertCall& call) {
  using Product = SliceProduct<kInt8, 1, kTogether, kListed...>;
  SHARED typename Product::Staged staged[kMostExpertSlices];
  uint expert = call.constants.chooses ? uniform(choose_expert(call)) : 0;
  if (expert == kNoExpert) return;

  const uint units = ceil_div(call.constants.bank.columns, kUnitWeights);
  const uint pieces = sums_routes(call) ? routes_of(call) * units : units;
  Product product(staged[wave_index()]);
#pragma nounroll
  for (uint piece = wave_index(); piece < pieces; piece += call.threads / kLanes) {
    if (!add_piece(reread(call), piece, units, expert, product) && !sums_routes(call)) return;
  }
  product.publish(bool{call.constants.inputs.norm});
  barrier();
  if (wave_index() == 0) finish_tile(reread(call), staged, expert);
}

using enum WeightType;

KERNEL(kMostExpertSlices* kLanes) void expert_matvec_int8_1(ExpertCall call) {
  expert_matvec<true, 2, Q4_K, Q6_K, Q5_K, Q8_0, Q4_0, IQ4_XS, MXFP4, MQ4>(call);
}

KERNEL(kMostExpertSlices* kLanes) void expert_matvec_f32_1(ExpertCall call) { expert_matvec<false, 2, Q8_0>(call); }

}  // namespace ridge::hip
