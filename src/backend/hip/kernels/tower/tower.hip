// The kernels of the ops that only vision towers have. graph/ops.h describes each, and a workgroup makes a row.

#include "backend/gpu/params/tower.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/reduce.h"

namespace ridge::hip {

// Eight lanes take a head, in place, and a lane one pair at a time.
KERNEL(128) void turn_heads(Call<params::TurnHeads> call) {
  constexpr uint kHeadLanes = 8;
  const auto& [heads, head_size, gap, has_norm, has_turns] = call.constants;
  const auto weights = constants_of<float>(call.buffers.weights);
  const auto turns = floats_of(call.buffers.turns, call.arguments.turn, group_y()).as<const Float2>();
  const auto row = floats_of(call.buffers.results, call.arguments.result, group_y());
  for (uint done = 0; done < heads; done += call.threads / kHeadLanes) {
    const uint head = done + thread_index() / kHeadLanes;
    const uint first = head * head_size;
    const auto for_each_pair = [&](auto visit) INLINED {
      for (uint pair = thread_index() % kHeadLanes; pair < head_size / 2 && head < heads; pair += kHeadLanes) {
        const uint place = pair + pair / gap * gap;
        visit(pair, place, Float2{row[first + place], row[first + place + gap]});
      }
    };
    float squares = 0;
    if (has_norm) for_each_pair([&](uint, uint, Float2 x) INLINED { squares += dot(x, x); });
    const float factor = inverse_sqrt(wave_sum(squares, kHeadLanes) / head_size + call.arguments.epsilon);
    for_each_pair([&](uint pair, uint place, Float2 x) INLINED {
      if (has_norm) x *= factor * Float2{weights[place], weights[place + gap]};
      if (has_turns) {
        const Float2 by = turns[pair];
        x = x * by.x + x.yx * Float2{-by.y, by.y};
      }
      row[first + place] = x.x;
      row[first + place + gap] = x.y;
    });
  }
}

KERNEL(128) void clamp_rows(Call<params::Clamp> call) {
  const auto& [source, result, quads, lowest, highest, epsilon] = call.arguments;
  const auto sources = quads_of(call.buffers.sources, source, group_y());
  const auto results = quads_of(call.buffers.results, result, group_y());
  float factor = 1;
  if (call.constants.has_norm) {
    float squares = 0;
    for (uint quad = thread_index(); quad < quads; quad += call.threads) squares += squares_of(sources[quad]);
    factor = inverse_sqrt(workgroup_sum(squares, call.threads) / (quads * 4) + epsilon);
  }
  for (uint quad = thread_index(); quad < quads; quad += call.threads) {
    Float4 x = sources[quad];
    if (call.constants.has_norm) x *= factor * constants_of<Float4>(call.buffers.weights)[quad];
    x = clamp(x, lowest, highest);
    results[quad] = call.constants.gated ? x * gelu(results[quad]) : x;
  }
}

KERNEL(128) void merge_rows(Call<params::MergeRows> call) {
  const auto& [source, result, quads, count] = call.arguments;
  const auto weights = constants_of<Float4>(call.buffers.weights);
  const auto results = quads_of(call.buffers.results, result, group_y());
  for (uint quad = thread_index(); quad < quads; quad += call.threads) {
    Float4 sum = 0;
    for (uint part = 0; part < count; ++part) {
      const Float4 x = quads_of(call.buffers.sources, source, group_y() * count + part)[quad];
      sum += x;
      if (!call.constants.averages) results[part * quads + quad] = x;
    }
    if (call.constants.averages) results[quad] = weights[quad] * sum / float(count) + weights[quads + quad];
  }
}

}  // namespace ridge::hip
