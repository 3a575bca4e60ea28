#pragma once

// A Project op as its kernels see it: the banks that its weights lie in, and what they have in common.

#include <algorithm>

#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/kernels/project/products.h"
#include "base/arithmetic.h"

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
  float epsilon() const { return epsilon_of(op.norm); }
  params::InputConstants inputs(const Product& product) const {
    return input_constants(op.norm.has_value(), product.bank);
  }
  params::EpilogueConstants epilogue(const Product& product) const {
    const auto has_bias = [](const Project::Part& part) { return !part.bias.empty(); };
    return epilogue_constants(product.finish, op.epilogue, std::ranges::any_of(op.parts, has_bias));
  }
  params::ProductBuffers buffers(const Product& product) const {
    return {.bank = product.bank.buffer, .results = context.buffer(op.output), .biases = biases};
  }
  uint32_t slices(const ProjectVariant& variant) const {
    return std::min(variant.slices, ceil_div(columns(), kUnitColumns));
  }
  double operations(uint32_t tokens, uint32_t tiles) const { return 2.0 * tokens * tiles * kTileRows * columns(); }

  const Project& op;
  Context& context;
  std::vector<Product> products;
  BufferId biases;
};

std::vector<Product> lay_out_products(const Project& op, BankStore& store);

}  // namespace ridge::gpu
