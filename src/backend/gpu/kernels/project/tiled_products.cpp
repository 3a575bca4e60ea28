#include "backend/gpu/kernels/project/tiled_products.h"

#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

using enum Projection::Scratch;

constexpr uint32_t kTallestTile = 256;
constexpr uint32_t kWidestTile = 4;  // in a bank's tiles

// A slice of expanded weights should yield enough workgroups to fill a large GPU a few times over. It should be no
// larger, so that it can still be in a Radeon's Infinity Cache when the product reads it.
constexpr uint32_t kSliceWorkgroups = 768;
constexpr uint64_t kMostSliceBytes = uint64_t{96} << 20;
// A plan settles for narrower batches when memory is short, and then a second slice is not worth its room.
constexpr uint32_t kFewestRowsForTwoSlices = 1024;

constexpr uint32_t kExpandedColumns = 1024;  // by one workgroup
constexpr uint32_t kMostSplits = 8;
constexpr uint32_t kFewestSplitWords = 32;
constexpr uint32_t kLongRowWords = 512;

uint32_t workgroups_of(const ProjectVariant& variant, uint32_t tokens, uint32_t tiles) {
  return ceil_div(tokens, variant.tile.tokens) * ceil_div(tiles * kTileRows, variant.tile.rows);
}

}  // namespace

TiledProducts::TiledProducts(const Projection& projection, std::span<const ProjectVariant> variants)
    : projection_(projection),
      context_(projection.context),
      rotates_(std::ranges::any_of(variants, &ProjectVariant::rotates)) {
  if (std::ranges::all_of(variants, &ProjectVariant::is_narrow)) return;
  Resources& resources = context_.resources;
  for (const Product& product : projection.products) {
    Tiled& tiled = products_.emplace_back(Tiled{product});
    if (rotates_)
      tiled.row_scales = resources.add({Content::Weights, uint64_t{product.bank.tiles} * kTileRows * sizeof(float)});
    for (const ProjectVariant& variant : variants) {
      if (!variant.is_narrow()) reserve_for(variant, tiled);
    }
  }
}

void TiledProducts::reserve_for(const ProjectVariant& variant, const Tiled& product) {
  const auto reserve = [&](Projection::Scratch use, uint64_t bytes) {
    scratch_.at(use) = context_.resources.scratch(use, bytes);
  };
  const uint32_t most_tokens = context_.most_rows(projection_.op.input);
  const uint64_t padded_tokens = round_up(most_tokens, kTallestTile);
  reserve(Operand, operand_bytes(padded_tokens, projection_.columns() * 2));
  reserve(Scales, padded_tokens * sizeof(float));
  reserve(Terms, operand_bytes(padded_tokens, projection_.columns()) / 32 * 2 * sizeof(float));
  reserve(Outliers, padded_tokens * params::kMostOutliers * sizeof(params::Outlier));
  reserve(Partials, 0);
  const uint64_t row_bytes = context_.view(projection_.op.output).stride * sizeof(float);
  for (uint32_t done = 0; variant.workgroups > 0 && done < most_tokens; done += variant.tile.tokens) {
    const uint32_t tokens = std::min(done + variant.tile.tokens, most_tokens);
    for (const uint32_t tiles : {share_tiles(variant, product, tokens), product.bank.tiles}) {
      const Splits splits = splits_of(variant, tokens, tiles);
      reserve(Partials, row_bytes * splits.count * splits.tokens);
    }
  }
  if (!variant.rotates()) return;
  const uint64_t slice_bytes = expanded_bytes(share_tiles(variant, product, 1));
  reserve(FirstSlice, slice_bytes);
  scratch_[SecondSlice] = scratch_[FirstSlice];
  if (context_.options.capacity.rows >= kFewestRowsForTwoSlices) reserve(SecondSlice, slice_bytes);
}

void TiledProducts::keep_expanded(uint64_t& spare) {
  for (Tiled& product : products_) {
    const uint64_t bytes = expanded_bytes(product.bank.tiles);
    if (!rotates_ || bytes > std::min(spare, context_.features.buffer_bytes)) continue;
    product.expanded = context_.resources.add({Content::Weights, bytes});
    spare -= bytes;
  }
}

void TiledProducts::prepare(Dispatches& dispatches) const {
  for (const Tiled& product : products_) {
    if (rotates_) dispatches.push_back(measure(product));
    if (product.expanded) dispatches.push_back(expand(product, {0, product.bank.tiles, *product.expanded}));
  }
}

// An expansion waits for nothing but its slice, so it runs beside the dispatch before it.
void TiledProducts::encode(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const {
  std::optional<BufferId> quantised;
  for (const Tiled& product : products_) {
    const Bank& bank = product.bank;
    const bool sliced = variant.rotates() && !product.expanded;
    const uint32_t step = sliced ? share_tiles(variant, product, tokens) : bank.tiles;
    const Splits splits = splits_of(variant, tokens, step);
    for (uint32_t first = 0; first < bank.tiles; first += step) {
      const BufferId weights = !variant.rotates() ? bank.buffer : product.expanded.value_or(0);
      const Share share{first, std::min(step, bank.tiles - first), sliced ? free_slice(dispatches) : weights};
      if (sliced) dispatches.push_back(expand(product, share));
      if (quantised != product.input_weights) dispatches.push_back(quantise(variant, product, tokens));
      quantised = product.input_weights;
      dispatches.push_back(variant.method == Method::Wide ? multiply_wide(variant, product, tokens)
                                                          : multiply(variant, product, tokens, share, splits));
    }
    if (splits.count > 0 || takes_outliers(variant, product))
      dispatches.push_back(complete(variant, product, tokens, splits));
  }
}

uint64_t TiledProducts::expanded_bytes(uint32_t tiles) const {
  return operand_bytes(uint64_t{tiles} * kTileRows, projection_.columns());
}

// Of one slice. Slices are equal, and whole workgroups tall.
uint32_t TiledProducts::share_tiles(const ProjectVariant& variant, const Tiled& product, uint32_t tokens) const {
  const uint32_t tiles = product.bank.tiles;
  const uint32_t workgroups = workgroups_of(variant, tokens, tiles);
  const uint64_t room = std::min(kMostSliceBytes, context_.features.buffer_bytes / 2);
  const uint32_t slices = std::max<uint32_t>(ceil_div(expanded_bytes(tiles), room), workgroups / kSliceWorkgroups);
  return std::min(round_up(ceil_div(tiles, slices), kWidestTile), tiles);
}

TiledProducts::Splits TiledProducts::splits_of(const ProjectVariant& variant, uint32_t tokens, uint32_t tiles) const {
  if (variant.workgroups == 0 || is_gated(projection_.op.epilogue)) return {};
  const uint32_t unsplit = workgroups_of(variant, tokens, tiles);
  const uint32_t bits = variant.arithmetic == Arithmetic::Float ? 16 : variant.in_nibbles() ? 4 : 8;
  const uint32_t words = operand_bytes(1, projection_.columns() * bits / 8) / 16;
  uint32_t wanted = std::min({variant.workgroups / unsplit, kMostSplits, words / kFewestSplitWords});
  // Filling a little over half of the GPU wastes the most. On long rows, three splits are then worth their extra sums.
  if (wanted == 1 && 2 * variant.workgroups / unsplit > 2 && words >= kLongRowWords) wanted = 3;
  if (wanted < 2) return {};
  const uint32_t split_words = round_up(ceil_div(words, wanted), variant.tiling.step);
  return {ceil_div(words, split_words), split_words, round_up(tokens, 16)};
}

// Outliers arise in a feed-forward block's hidden layer, which has no norm and is much wider than its projection.
bool TiledProducts::takes_outliers(const ProjectVariant& variant, const Product& product) const {
  const Project& op = projection_.op;
  const params::InputConstants inputs = projection_.inputs(product);
  const bool coarse = variant.in_nibbles() || variant.rotates();
  return coarse && !inputs.weighted && !is_gated(op.epilogue) && op.input.width >= 2 * op.output.width;
}

// The one that the last expansion did not fill, if there are two.
BufferId TiledProducts::free_slice(const Dispatches& earlier) const {
  const auto last = std::find_if(earlier.rbegin(), earlier.rend(),
                                 [](const Dispatch& dispatch) { return dispatch.pipeline.shader == "expand"; });
  const bool first_is_taken =
      last != earlier.rend() && std::ranges::find_if(last->bindings, &Binding::written)->buffer == scratch_[FirstSlice];
  return scratch_[first_is_taken ? SecondSlice : FirstSlice];
}

Dispatch TiledProducts::quantise(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Slice input = projection_.op.input;
  const bool lists_outliers = variant.rotates() || variant.in_nibbles();
  return quantise_rows(variant.arithmetic, context_.features, {tokens, 1, 1},
                       {.constants = {.columns = projection_.columns(),
                                      .inputs = projection_.inputs(product),
                                      .takes_outliers = takes_outliers(variant, product)},
                        .buffers = {.sources = context_.buffer(input),
                                    .norm_weights = product.input_weights,
                                    .operand = scratch_[Operand],
                                    .scales = scratch_[Scales],
                                    .terms = variant.rotates() ? params::kUnbound : scratch_[Terms],
                                    .outliers = lists_outliers ? scratch_[Outliers] : params::kUnbound},
                        .arguments = {.source = context_.view(input), .epsilon = projection_.epsilon()}});
}

Dispatch TiledProducts::measure(const Tiled& product) const {
  const Bank& bank = product.bank;
  const params::MeasureRows kernel{
      .constants = {.bank = bank.constants(), .prerotated = info(bank.first_matrix.type).rotated},
      .buffers = {.bank = bank.buffer, .scales = product.row_scales, .all_tables = context_.code_tables},
      .arguments = {.bank = bank.arguments()}};
  const Launch launch{.shader = "measure_rows",
                      .threads = 256,
                      .groups = {1, bank.tiles, 1},
                      .operations = projection_.operations(16, bank.tiles)};
  return dispatch_of(launch, kernel);
}

Dispatch TiledProducts::expand(const Tiled& product, Share share) const {
  const Bank& bank = product.bank;
  const params::Expand kernel{
      .constants = {.bank = bank.constants(), .prerotated = info(bank.first_matrix.type).rotated},
      .buffers = {.bank = bank.buffer,
                  .scales = product.row_scales,
                  .operand = share.weights,
                  .all_tables = context_.code_tables},
      .arguments = {.bank = bank.arguments(), .first_tile = share.first_tile}};
  const Launch launch{.shader = "expand",
                      .threads = 256,
                      .groups = {ceil_div(projection_.columns(), kExpandedColumns), share.tiles, 1},
                      .operations = projection_.operations(16, share.tiles)};
  return dispatch_of(launch, kernel);
}

Dispatch TiledProducts::multiply_wide(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Bank& bank = product.bank;
  const params::MatvecWide kernel{
      .constants = {.bank = bank.constants(), .epilogue = projection_.epilogue(product), .tokens = variant.tile.tokens},
      .buffers = {.product = projection_.buffers(product),
                  .token_words = scratch_[Operand],
                  .token_scales = scratch_[Scales],
                  .token_terms = scratch_[Terms],
                  .all_tables = context_.code_tables},
      .arguments = {.bank = bank.arguments(), .result = context_.view(projection_.op.output), .tokens = tokens}};
  const Launch launch{.shader = variant.shader,
                      .threads = round_up(projection_.slices(variant) * kSliceThreads, variant.subgroup),
                      .subgroup = variant.subgroup,
                      .groups = {ceil_div(tokens, variant.tile.tokens), bank.tiles, 1},
                      .operations = projection_.operations(tokens, bank.tiles)};
  return dispatch_of(launch, kernel);
}

Dispatch TiledProducts::multiply(const ProjectVariant& variant, const Tiled& product, uint32_t tokens, Share share,
                                 Splits splits) const {
  const Bank& bank = product.bank;
  const Slice output = projection_.op.output;
  const bool split = splits.count > 0;
  // Expanded weights have no types, so layers that differ only in theirs share a pipeline.
  const params::BankConstants weights =
      variant.rotates() ? Bank{.columns = bank.columns}.constants() : bank.constants();
  const params::EpilogueConstants store{.finish = Finish::Store};
  const params::Tiles kernel{
      .constants = {.bank = weights,
                    .epilogue = split ? store : projection_.epilogue(product),
                    .tile = variant.tiling,
                    .split = split},
      .buffers = {.product = {.bank = share.weights,
                              .results = split ? scratch_[Partials] : context_.buffer(output),
                              .biases = projection_.biases},
                  .token_words = scratch_[Operand],
                  .token_scales = scratch_[Scales],
                  .factors = variant.rotates() ? product.row_scales : scratch_[Terms],
                  .all_tables = context_.code_tables},
      .arguments = {.bank = bank.arguments(),
                    .result = {.offset = split ? 0 : output.offset, .stride = context_.view(output).stride},
                    .tokens = tokens,
                    .first_tile = share.first_tile,
                    .tiles = share.tiles,
                    .split_words = splits.words,
                    .split_tokens = splits.tokens,
                    .passes = {.index = 0, .count = 1}}};
  const Launch launch{.shader = variant.shader,
                      .threads = variant.threads,
                      .subgroup = variant.subgroup,
                      .groups = {ceil_div(tokens, variant.tile.tokens),
                                 ceil_div(share.tiles * kTileRows, variant.tile.rows), std::max(splits.count, 1U)},
                      .operations = projection_.operations(tokens, share.tiles)};
  Dispatch dispatch = dispatch_of(launch, kernel);
  dispatch.most_passes = std::min(dispatch.most_passes, launch.groups[1]);
  return dispatch;
}

Dispatch TiledProducts::complete(const ProjectVariant& variant, const Tiled& product, uint32_t tokens,
                                 Splits splits) const {
  constexpr uint32_t kThreads = 256;
  constexpr uint32_t kMostWorkgroups = 4096;
  const Bank& bank = product.bank;
  const bool outliers = takes_outliers(variant, product);
  const params::BankConstants weights = outliers ? bank.constants() : Bank{.columns = kTileRows}.constants();
  const uint32_t across = std::min(ceil_div(kMostWorkgroups, tokens), ceil_div(bank.tiles * kTileRows / 4, kThreads));
  const params::Complete kernel{
      .constants = {.bank = weights, .epilogue = projection_.epilogue(product), .outliers = outliers},
      .buffers = {.product = projection_.buffers(product),
                  .partials = scratch_[Partials],
                  .outliers = scratch_[Outliers],
                  .all_tables = context_.code_tables},
      .arguments = {.bank = bank.arguments(),
                    .result = context_.view(projection_.op.output),
                    .splits = splits.count,
                    .split_tokens = splits.tokens}};
  const std::string_view shader = outliers && projection_.inputs(product).prerotated ? "complete_rotated" : "complete";
  return dispatch_of({.shader = shader, .threads = kThreads, .groups = {across, tokens, 1}}, kernel);
}

}  // namespace ridge::gpu
