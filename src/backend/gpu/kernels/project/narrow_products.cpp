#include "backend/gpu/kernels/project/narrow_products.h"

#include <bit>
#include <optional>

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kMostMatvecTokens = 4;
constexpr uint32_t kRoundingSubgroups = 4;
constexpr uint32_t kEnoughTiles = 256;

}  // namespace

NarrowProducts::NarrowProducts(const Projection& projection, std::span<const ProjectVariant> variants)
    : projection_(projection) {
  if (std::ranges::count(variants, Method::Direct, &ProjectVariant::method) == 0) return;
  Context& context = projection.context;
  const uint64_t units =
      uint64_t{round_up(context.most_rows(projection.op.input), 8)} * ceil_div(projection.columns(), kUnitColumns);
  rounded_ = context.resources.scratch(Projection::Operand, units * kUnitColumns * sizeof(uint16_t));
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
  Launch launch{.shader = variant.shader,
                .threads = round_up(projection_.slices(variant) * kSliceThreads, variant.subgroup),
                .subgroup = variant.subgroup,
                .operations = projection_.operations(tokens, bank.tiles)};
  params::Matvec::Constants constants{.bank = bank.constants(),
                                      .epilogue = projection_.epilogue(product),
                                      .inputs = projection_.inputs(product),
                                      .tokens = std::min(std::bit_ceil(tokens), kMostMatvecTokens)};
  while (constants.tokens > 1 &&
         !context.library().fits_shared_memory(context.features, pipeline_of<params::Matvec>(launch, constants)))
    constants.tokens /= 2;
  launch.groups = {ceil_div(tokens, constants.tokens), bank.tiles, 1};
  const params::Matvec kernel{.constants = constants,
                              .buffers = {.product = projection_.buffers(product),
                                          .sources = context.buffer(op.input),
                                          .norm_weights = product.input_weights,
                                          .all_tables = context.code_tables},
                              .arguments = {.bank = bank.arguments(),
                                            .result = context.view(op.output),
                                            .source = context.view(op.input),
                                            .tokens = tokens,
                                            .epsilon = projection_.epsilon()}};
  return dispatch_of(launch, kernel);
}

Dispatch NarrowProducts::direct(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Project& op = projection_.op;
  const Context& context = projection_.context;
  const Bank& bank = product.bank;
  const MatrixLayout& layout = *context.features.layouts.f16;
  const uint32_t width = std::clamp(std::bit_ceil(tokens), 8U, variant.tile.tokens);
  // Half tiles give more workgroups. But a gate must be in one tile with its partner, and a lane must have two rows.
  const bool whole_tile =
      bank.tiles > kEnoughTiles || product.finish == Finish::GateInterleaved || layout.partners == 2;
  const uint32_t rows = whole_tile ? kTileRows : variant.tile.rows;
  const params::Direct kernel{.constants = {.bank = bank.constants(),
                                            .epilogue = projection_.epilogue(product),
                                            .norm = op.norm.has_value(),
                                            .tokens = width,
                                            .rows = rows,
                                            .layout = layout.constants()},
                              .buffers = {.product = projection_.buffers(product),
                                          .rounded_words = rounded_,
                                          .terms = terms_,
                                          .all_tables = context.code_tables},
                              .arguments = {.bank = bank.arguments(),
                                            .result = context.view(op.output),
                                            .tokens = tokens,
                                            .epsilon = projection_.epsilon()}};
  const Launch launch{.shader = variant.shader,
                      .threads = projection_.slices(variant) * kSliceThreads,
                      .groups = {ceil_div(tokens, width), bank.tiles * kTileRows / rows, 1},
                      .operations = projection_.operations(tokens, bank.tiles)};
  return dispatch_of(launch, kernel);
}

Dispatch NarrowProducts::round_units(const Product& product, uint32_t tokens) const {
  const Context& context = projection_.context;
  const Slice input = projection_.op.input;
  const MatrixLayout& layout = *context.features.layouts.f16;
  const params::RoundUnits kernel{
      .constants = {.columns = projection_.columns(),
                    .inputs = projection_.inputs(product),
                    .blocks_together = layout.partners_adjacent && !layout.partners_repeat ? layout.partners : 1},
      .buffers = {.sources = context.buffer(input),
                  .norm_weights = product.input_weights,
                  .rounded_words = rounded_,
                  .terms = terms_},
      .arguments = {.source = context.view(input)}};
  const Launch launch{.shader = "round_units",
                      .threads = kRoundingSubgroups * MatrixLayout::kLanes,
                      .groups = {ceil_div(projection_.columns(), kUnitColumns * kRoundingSubgroups), tokens, 1}};
  return dispatch_of(launch, kernel);
}

}  // namespace ridge::gpu
