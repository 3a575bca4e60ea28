#include "backend/gpu/kernels/project/narrow_products.h"

#include <bit>
#include <optional>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kMostMatvecTokens = 4;
constexpr uint32_t kMostRoundingSubgroups = 16;
constexpr uint32_t kWordBytes = 16;

// Below this the op before is seldom a direct product, and so leaves the rounding undone.
constexpr uint32_t kFewestDirectTokens = 3;

uint32_t together_bits(const MatrixLayout& layout) {
  return layout.partners_adjacent && !layout.partners_repeat ? std::countr_zero(layout.partners) : 0;
}

}  // namespace

NarrowProducts::NarrowProducts(const Projection& projection, uint32_t direct_tokens) : projection_(projection) {
  if (direct_tokens == 0) return;
  Context& context = projection.context;
  const uint64_t records = uint64_t{ceil_div(direct_tokens, 8)} * units();
  // No kernel that rounds for the next op reads either of these buffers. Ops alternate between them, because a product
  // reads its own inputs while it writes the next one's.
  rounded_ =
      context.resources.scratch(context.index_of(projection.op) % 2 == 0 ? Projection::Terms : Projection::FirstSlice,
                                records * params::kRoundedRecordWords * kWordBytes);
}

const MatrixLayout& NarrowProducts::layout() const {
  const std::optional<MatrixLayout>& found = projection_.context.features.layouts.f16;
  if (!found) throw Error("a direct variant was chosen for a device whose matrix layout is unknown");
  return *found;
}

std::optional<RoundedInput> NarrowProducts::rounded_input() const {
  const Product& first = projection_.products.front();
  const params::InputConstants inputs = projection_.inputs(first);
  if (inputs.prerotated || projection_.columns() % kUnitColumns != 0) return {};
  return RoundedInput{.slice = projection_.op.input,
                      .rows = {.buffer = rounded_,
                               .weights = inputs.weighted ? std::optional(first.input_weights) : std::nullopt,
                               .units = units(),
                               .together_bits = together_bits(layout())}};
}

void NarrowProducts::encode(const ProjectVariant& variant, const BatchShape& shape, Dispatches& dispatches) const {
  std::optional<BufferId> rounded_with;
  if (shape.input_is_rounded) rounded_with = projection_.products.front().input_weights;
  for (const Product& product : projection_.products) {
    if (variant.method == Method::Matvec) {
      dispatches.push_back(matvec(variant, product, shape.rows));
      continue;
    }
    if (rounded_with != product.input_weights) {
      dispatches.emplace_back(round_units(product, shape.rows)).usually_fused =
          !rounded_with && shape.rows >= kFewestDirectTokens && rounded_input();
    }
    rounded_with = product.input_weights;
    dispatches.push_back(direct(variant, product, shape));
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

Dispatch NarrowProducts::direct(const ProjectVariant& variant, const Product& product, const BatchShape& shape) const {
  const Project& op = projection_.op;
  const Context& context = projection_.context;
  const Bank& bank = product.bank;
  const uint32_t tokens = shape.rows;
  const uint32_t width = std::clamp(std::bit_ceil(tokens), 8U, variant.tile.tokens);
  // Half tiles take fewer registers. But a gate must be in one tile with its partner, and a lane must have two rows.
  const bool whole_tile = product.finish == Finish::GateInterleaved || layout().partners == 2;
  const uint32_t rows = whole_tile ? kTileRows : kTileRows / 2;
  const params::Direct kernel{.constants = {.bank = bank.constants(),
                                            .epilogue = projection_.epilogue(product),
                                            .norm = op.norm.has_value(),
                                            .tokens = width,
                                            .rows = rows,
                                            .fetches_ahead = variant.fetches_ahead,
                                            .together_bits = together_bits(layout()),
                                            .layout = layout().constants()},
                              .buffers = {.product = projection_.buffers(product),
                                          .operand = rounded_,
                                          .all_tables = context.code_tables,
                                          .rounding = context.rounding_buffers(shape, context.buffer(op.output))},
                              .arguments = {.bank = bank.arguments(),
                                            .result = context.view(op.output),
                                            .tokens = tokens,
                                            .epsilon = projection_.epsilon(),
                                            .rounding = rounding_of(shape)}};
  const Launch launch{.shader = variant.shader,
                      .threads = projection_.slices(variant) * kSliceThreads,
                      .groups = {ceil_div(tokens, width), bank.tiles * kTileRows / rows, 1},
                      .operations = projection_.operations(tokens, bank.tiles)};
  return dispatch_of(launch, kernel);
}

Dispatch NarrowProducts::round_units(const Product& product, uint32_t tokens) const {
  const Context& context = projection_.context;
  const Slice input = projection_.op.input;
  const params::RoundUnits kernel{
      .constants = {.columns = projection_.columns(),
                    .inputs = projection_.inputs(product),
                    .together_bits = together_bits(layout())},
      .buffers = {.sources = context.buffer(input), .norm_weights = product.input_weights, .operand = rounded_},
      .arguments = {.source = context.view(input)}};
  const Launch launch{.shader = "round_units",
                      .threads = std::min(units(), kMostRoundingSubgroups) * MatrixLayout::kLanes,
                      .groups = {tokens, 1, 1}};
  return dispatch_of(launch, kernel);
}

}  // namespace ridge::gpu
