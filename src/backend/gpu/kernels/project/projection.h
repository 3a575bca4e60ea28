#pragma once

// A Project op as its kernels see it: the banks that its weights lie in, and what they have in common.

#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/kernels/project/products.h"

namespace ridge::gpu {

struct Product {
  Bank bank;
  Finish finish;
  BufferId input_weights = 0;  // the same as the last product's if the operand can be
};

struct Projection {
  // The scratch buffers. No other op uses the slices, so one can be filled while the op before still runs.
  enum Scratch : uint8_t { Operand, Scales, Terms, Partials, Outliers, FirstSlice = 14, SecondSlice };

  Projection(const Project& project, Context& shared);

  uint32_t columns() const { return op.input.width; }
  uint32_t epsilon() const { return float_word(op.norm ? op.norm->epsilon : 0); }
  uint32_t steps(const Product& product) const { return input_steps(op.norm.has_value(), product.bank); }
  uint32_t finish(const Product& product) const { return finish_word(product.finish, op.epilogue); }
  double operations(uint32_t tokens, uint32_t tiles) const { return 2.0 * tokens * tiles * kTileRows * columns(); }

  const Project& op;
  Context& context;
  Features features;
  std::vector<Product> products;
  BufferId biases;
};

// The device, less the shared memory that the tables of the op's types take.
Features beside_tables(const Project& op, Features features);

}  // namespace ridge::gpu
