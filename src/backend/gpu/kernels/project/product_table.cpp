#include "backend/gpu/kernels/project/product_table.h"

#include "base/arithmetic.h"

namespace ridge::gpu {

ProjectVariant variant_of(const ProductRow& row) {
  const Form& form = row.form;
  ProjectVariant variant{.shader = form.shader,
                         .method = form.method,
                         .arithmetic = form.arithmetic,
                         .slices = row.slices,
                         .tile = row.tile,
                         .fetches_ahead = row.fetches_ahead,
                         .workgroups = row.workgroups};
  const Precision rounded = variant.in_nibbles() ? Precision::Int4 : Precision::Fast;
  variant.info = {.name = std::string(row.name),
                  .precision = form.arithmetic == Arithmetic::Float ? Precision::Exact : rounded,
                  .rounds_weights = variant.rotates()};
  return variant;
}

uint32_t too_few_for_large_tiles(uint32_t rows) {
  return std::max((ceil_div(kEnoughWorkgroups, ceil_div(rows, 128)) - 1) * 128, 64U);
}

}  // namespace ridge::gpu
