#include "backend/gpu/kernels/project/narrow_products.h"

#include <bit>
#include <optional>

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kUnit = 256;
constexpr uint32_t kMostMatvecTokens = 4;
constexpr uint32_t kRoundingSubgroups = 4;
constexpr uint32_t kEnoughTiles = 256;

}  // namespace

NarrowProducts::NarrowProducts(const Projection& projection, std::span<const ProjectVariant> variants)
    : projection_(projection) {
  if (std::ranges::count(variants, Method::Direct, &ProjectVariant::method) == 0) return;
  Context& context = projection.context;
  const uint64_t units =
      uint64_t{round_up(context.most_rows(projection.op.input), 8)} * ceil_div(projection.columns(), kUnit);
  rounded_ = context.resources.scratch(Projection::Operand, units * kUnit * sizeof(uint16_t));
  terms_ = context.resources.scratch(Projection::Terms, units * 2 * sizeof(float));
}

void NarrowProducts::encode(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const {
  std::optional<BufferId> rounded;
  for (const Product& product : projection_.products) {
    if (variant.method == Method::Direct && rounded != product.input_weights)
      dispatches.push_back(round_units(product, tokens));
    rounded = product.input_weights;
    dispatches.push_back(variant.method == Method::Matvec ? matvec(variant, product, tokens)
                                                          : direct(variant, product, tokens));
  }
}

Dispatch NarrowProducts::matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Project& op = projection_.op;
  const Context& context = projection_.context;
  const Bank& bank = product.bank;
  const uint32_t slices = std::min(variant.slices, ceil_div(projection_.columns(), kUnit));
  const uint32_t threads = round_up(slices * 32, variant.subgroup);
  const uint32_t room = projection_.features.shared_bytes / (threads / 32 * variant.slice_bytes());
  const uint32_t width = std::min({std::bit_ceil(tokens), std::bit_floor(room), kMostMatvecTokens});
  return {.pipeline = {variant.arithmetic == Arithmetic::Blockwise ? "matvec_int8" : "matvec_f32", threads,
                       bank.constants() + Words{projection_.finish(product), projection_.steps(product), width},
                       variant.subgroup},
          .bindings = {reads(bank.buffer), writes(context.buffer(op.output)), reads(projection_.biases),
                       reads(context.buffer(op.input)), reads(product.input_weights), reads(context.code_tables)},
          .arguments = bank.arguments() + context.view(op.output) + context.view(op.input) +
                       Words{tokens, projection_.epsilon()},
          .groups = {ceil_div(tokens, width), bank.tiles, 1},
          .operations = projection_.operations(tokens, bank.tiles)};
}

Dispatch NarrowProducts::direct(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Project& op = projection_.op;
  const Context& context = projection_.context;
  const Bank& bank = product.bank;
  const uint32_t slices = std::min(variant.slices, ceil_div(projection_.columns(), kUnit));
  const uint32_t width = std::clamp(std::bit_ceil(tokens), 8U, variant.tile.tokens);
  // Half tiles give more workgroups. But a gate must meet its partner in one, and a lane must have two rows.
  const bool whole_tile =
      bank.tiles > kEnoughTiles || product.finish == Finish::GateInterleaved || variant.layout.partners == 2;
  const uint32_t rows = whole_tile ? kTileRows : variant.tile.rows;
  return {.pipeline = {"direct", slices * MatrixLayout::kLanes,
                       bank.constants() + Words{projection_.finish(product), op.norm.has_value(), width, rows} +
                           variant.layout.constants()},
          .bindings = {reads(bank.buffer), writes(context.buffer(op.output)), reads(projection_.biases),
                       reads(rounded_), reads(terms_), reads(context.code_tables)},
          .arguments = bank.arguments() + context.view(op.output) + Words{tokens, projection_.epsilon()},
          .groups = {ceil_div(tokens, width), bank.tiles * kTileRows / rows, 1},
          .operations = projection_.operations(tokens, bank.tiles)};
}

Dispatch NarrowProducts::round_units(const Product& product, uint32_t tokens) const {
  const Context& context = projection_.context;
  const MatrixLayout layout = context.features.layouts.f16.value_or(MatrixLayout());
  const uint32_t blocks_together = layout.partners_adjacent && !layout.partners_repeat ? layout.partners : 1;
  return {.pipeline = {"round_units",
                       kRoundingSubgroups * MatrixLayout::kLanes,
                       {projection_.columns(), projection_.steps(product), blocks_together}},
          .bindings = {reads(context.buffer(projection_.op.input)), reads(product.input_weights), writes(rounded_),
                       writes(terms_)},
          .arguments = context.view(projection_.op.input),
          .groups = {ceil_div(projection_.columns(), kUnit * kRoundingSubgroups), tokens, 1}};
}

}  // namespace ridge::gpu
