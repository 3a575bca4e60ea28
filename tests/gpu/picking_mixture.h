#pragma once

// A plan that can be offloaded and can also defer its pick.

#include "graph/backend.h"
#include "support/small_model.h"

namespace ridge::test {

inline Plan picking_mixture() {
  Mixture op = std::get<Mixture>(SmallModel::mixture(4).ops[0]);
  PlanBuilder builder;
  op.input = builder.input(kSmallWidth);
  op.output = builder.input(kSmallWidth);
  builder.add_mixture(op);
  builder.pick(builder.gather(op.output));
  return std::move(builder).finish();
}

inline LoadOptions with_experts_on_cpu(LoadOptions options) {
  options.offload.cpu_layers = 1;
  return options;
}

}  // namespace ridge::test
