// A few tokens take three dispatches: route, gate and up, down. More are sorted by expert, and multiplied in tiles.

#include "backend/gpu/kernels/experts/expert_biases.h"
#include "backend/gpu/kernels/kernel.h"
#include "backend/gpu/params/block.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kRowsOfAPass = 256;  // that quantise takes along x; no tile is taller

enum Scratch : uint8_t {
  Operand,
  Scales,
  Parts,
  Hidden,
  Terms,
  Routes,
  Logits,
  Groups,
  RowTokens,
  RowScales,
  RouteRows
};

BufferId add_router(const Mixture& op, Resources& resources) {
  const uint64_t row_bytes = op.router.row_bytes();
  const auto write_row = [&op](uint32_t row, std::byte* target) {
    auto* weights = reinterpret_cast<float*>(target);
    std::copy_n(op.router.row(row), op.router.row_bytes(), target);
    const std::optional<Norm>& norm = op.routing_norm();
    for (uint32_t i = 0; norm && i < op.router.columns; ++i) weights[i] *= norm->weight[i];
  };
  return resources.add({Content::Weights, op.router.bytes(), {{0, op.router.rows, row_bytes, write_row}}});
}

class MixtureKernel final : public Kernel {
 public:
  MixtureKernel(const Mixture& op, Context& context);

  bool can_round(const BatchShape& shape, const RoundedInput& wanted) const override;
  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  using Product = ExpertLayout::Product;

  const ExpertLayer& layer() const { return context_.experts.layers()[index_]; }
  params::Slots slots() const;
  params::RoutingConstants routing() const;
  uint32_t sorted_rows(uint32_t tokens) const;
  uint32_t most_groups(uint32_t tokens, uint32_t group_rows) const;

  // Experts that arrive late are multiplied after the cached ones have added to the output, which may be the input.
  bool matvec_reads_a_copy() const { return !layer().whole() && op_.input.buffer == op_.output.buffer; }
  params::View copy_view() const { return {.offset = 0, .stride = round_up(op_.input.width, kColumnAlignment)}; }

  Dispatch copy_input(uint32_t tokens) const;
  Dispatch route(uint32_t tokens, bool chooses) const;
  Dispatch matvec(const ProjectVariant& variant, const Product& product, const BatchShape& shape,
                  BufferId places) const;
  void add_tiled(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const;
  params::Quantise quantiser(BufferId sources, params::View source, const Bank& bank, bool normed) const;
  Dispatch quantise_tokens(Arithmetic arithmetic, uint32_t tokens) const;
  Dispatch quantise_hidden(Arithmetic arithmetic, uint32_t tokens) const;
  Dispatch sort(uint32_t tokens, uint32_t group_rows) const;
  Dispatch multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens, bool streamed) const;
  Launch for_each_quad(std::string_view shader, uint32_t tokens) const;
  Dispatch combine(uint32_t tokens) const;
  Dispatch add_host_sums(uint32_t tokens) const;

  const Mixture& op_;
  Context& context_;
  size_t index_;
  params::View hidden_view_;
  params::View parts_view_;
  BufferId router_;
  BufferId norm_weights_;
  BufferId expert_scales_;
  BufferId router_biases_;
  ExpertBiases biases_;
  VariantsByWidth<ProjectVariant> variants_;
  std::array<BufferId, RouteRows + 1> scratch_{};
};

MixtureKernel::MixtureKernel(const Mixture& op, Context& context)
    : op_(op),
      context_(context),
      index_(context.experts.index_of(op)),
      hidden_view_{.offset = 0, .stride = round_up(op.hidden(), kColumnAlignment)},
      parts_view_{.offset = 0, .stride = round_up(op.output.width, kColumnAlignment)},
      router_(add_router(op, context.resources)),
      norm_weights_(context.resources.add_constants(op.norm ? op.norm->weight : std::vector<float>())),
      expert_scales_(context.resources.add_constants(op.expert_scales)),
      router_biases_(context.resources.add_constants(op.router_bias)),
      biases_(op, layer().layout, context.resources),
      variants_(context.choose(op,
                               context.library().expert_variants(context.features, banks_of(layer().layout.products())),
                               context.library().expert_defaults(op))) {
  const uint64_t tokens = context.most_rows(op.input);
  const uint64_t routes = tokens * op.routes();
  const auto reserve = [&](Scratch use, uint64_t bytes) { scratch_.at(use) = context.resources.scratch(use, bytes); };
  reserve(Logits, tokens * op.experts.size() * sizeof(float));
  reserve(Routes, routes * sizeof(params::Route));
  reserve(Hidden, routes * hidden_view_.stride * sizeof(float));
  const auto is_matvec = [](const ProjectVariant& variant) { return variant.method == Method::Matvec; };
  if (const uint64_t rows = variants_.most_rows_with(is_matvec, tokens); rows > 0 && matvec_reads_a_copy())
    reserve(Operand, rows * copy_view().stride * sizeof(float));
  // A matvec reads only cached experts, and so needs the CPU for the others.
  const ProjectVariant* first_wide = &variants_.at(context.experts.most_host_rows() + 1);
  if (std::any_of(first_wide, std::to_address(variants_.all().end()), is_matvec))
    context.experts.await_routes_at_any_width();
  if (std::ranges::all_of(variants_.all(), is_matvec)) return;

  const uint64_t rows = sorted_rows(tokens) + kRowsOfAPass;
  const uint64_t operand =
      std::max(operand_bytes(round_up(tokens, kTileRows), op.input.width * 2), operand_bytes(rows, op.hidden() * 2));
  reserve(Operand, operand);
  reserve(Terms, operand / 4);
  reserve(Hidden, rows * hidden_view_.stride * sizeof(float));
  reserve(Parts, rows * parts_view_.stride * sizeof(float));
  reserve(Groups, uint64_t{most_groups(tokens, 8)} * sizeof(params::Group));
  for (const Scratch use : {Scales, RowTokens, RowScales, RouteRows}) reserve(use, rows * sizeof(float));
}

bool MixtureKernel::can_round(const BatchShape& shape, const RoundedInput& wanted) const {
  return wanted.slice == op_.output && layer().whole() && variants_.at(shape.rows).method == Method::Matvec;
}

void MixtureKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const uint32_t tokens = shape.rows;
  const ProjectVariant& variant = variants_.at(tokens);
  const bool tiled = variant.method != Method::Matvec;
  const size_t first = dispatches.size();
  if (!tiled && matvec_reads_a_copy()) dispatches.push_back(copy_input(tokens));
  dispatches.push_back(route(tokens, tiled || !layer().whole()));
  if (tiled) dispatches.push_back(quantise_tokens(variant.arithmetic, tokens));

  const auto add_products = [&](Turn turn, BufferId places) {
    const size_t first_product = dispatches.size();
    if (tiled) {
      add_tiled(variant, tokens, dispatches);
    } else {
      for (const Product& product : layer().layout.products())
        dispatches.push_back(matvec(variant, product, shape, places));
    }
    if (layer().whole()) return;
    dispatches[first_product].turn = turn;
    dispatches[first_product].turn_rows = tokens;
  };
  add_products(tiled ? Turn::StreamedExperts : Turn::CachedExperts, context_.experts.places(index_));
  if (!layer().whole()) {
    if (!tiled) add_products(Turn::ArrivedExperts, context_.experts.arrived_places);
    dispatches.back().ends_turn = true;
    if (tokens <= context_.experts.most_host_rows()) dispatches.push_back(add_host_sums(tokens));
  }
  for (Dispatch& dispatch : std::span(dispatches).subspan(first)) dispatch.variant = variant.info.name;
}

params::Slots MixtureKernel::slots() const {
  const ExpertLayout& layout = layer().layout;
  const auto words = [](uint64_t bytes) { return static_cast<uint32_t>(bytes / 16); };
  return {.whole = layer().whole(),
          .routed = op_.routed(),
          .first_routed_word = words(layout.slot_offset(0)),
          .routed_words = words(layout.routed_bytes()),
          .shared_words = words(layout.shared_bytes())};
}

params::RoutingConstants MixtureKernel::routing() const {
  return {.routed = op_.routed(),
          .shared = op_.shared,
          .chosen = op_.chosen,
          .renormalised = op_.renormalised,
          .scaled = !op_.expert_scales.empty()};
}

uint32_t MixtureKernel::sorted_rows(uint32_t tokens) const {
  const uint32_t routes = tokens * op_.routes();
  return round_up(routes + std::min<uint32_t>(routes, op_.experts.size()) * (params::kSortedRowAlignment - 1),
                  kRowsOfAPass);
}

uint32_t MixtureKernel::most_groups(uint32_t tokens, uint32_t group_rows) const {
  const uint32_t routes = tokens * op_.routes();
  return std::min<uint32_t>(routes, op_.experts.size() + routes / group_rows);
}

Dispatch MixtureKernel::copy_input(uint32_t tokens) const {
  constexpr uint32_t kThreads = 256;
  const uint32_t quads = copy_view().stride / 4;
  const params::Tap kernel{
      .buffers = {.sources = context_.buffer(op_.input), .results = scratch_[Operand]},
      .arguments = {.source = context_.view(op_.input), .result = copy_view(), .quads = quads, .streams = 1}};
  return dispatch_of({.shader = "tap", .threads = kThreads, .groups = {ceil_div(quads, kThreads), tokens, 1}}, kernel);
}

Dispatch MixtureKernel::route(uint32_t tokens, bool chooses) const {
  const uint32_t across = params::kRouterSubgroups;
  const Extent part = tokens <= 16 ? Extent{1, 1} : Extent{4, 4};
  const ExpertStore& store = context_.experts;
  const std::optional<Norm>& norm = op_.routing_norm();
  const bool exports = !layer().whole();
  const params::Router kernel{.constants = {.routing = routing(),
                                            .quads = op_.input.width / 4,
                                            .tokens = part.tokens,
                                            .rows = part.rows,
                                            .chooses = chooses,
                                            .norm = norm.has_value(),
                                            .biased = !op_.router_bias.empty()},
                              .buffers = {.sources = context_.buffer(op_.input),
                                          .router = router_,
                                          .biases = router_biases_,
                                          .logits = scratch_[Logits],
                                          .arrivals = store.arrivals,
                                          .routes = scratch_[Routes],
                                          .expert_scales = expert_scales_,
                                          .host_routes = exports ? store.host_routes : params::kUnbound,
                                          .host_rows = exports ? store.host_rows : params::kUnbound},
                              .arguments = {.source = context_.view(op_.input),
                                            .tokens = tokens,
                                            .epsilon = epsilon_of(norm),
                                            .exported_tokens = tokens <= store.most_host_rows() ? tokens : 0}};
  const Launch launch{.shader = exports ? "route_exporting" : "route",
                      .threads = across * context_.features.subgroup,
                      .groups = {ceil_div(op_.router.rows, across * part.rows), ceil_div(tokens, part.tokens), 1},
                      .operations = 2.0 * tokens * op_.router.rows * op_.router.columns};
  return dispatch_of(launch, kernel);
}

Dispatch MixtureKernel::matvec(const ProjectVariant& variant, const Product& product, const BatchShape& shape,
                               BufferId places) const {
  const uint32_t tokens = shape.rows;
  const Features& features = context_.features;
  const Bank& bank = product.bank;
  const bool down = product.finish == Finish::Add;
  const bool chooses = !down && layer().whole();
  const params::ExpertMatvec::Constants constants{
      .bank = bank.constants(),
      .epilogue = epilogue_constants(product.finish, op_.gating, op_.has_biases()),
      .inputs = input_constants(!down && op_.norm, bank),
      .routing = routing(),
      .chooses = chooses};
  Launch launch{.shader = variant.shader,
                .subgroup = variant.subgroup,
                .groups = {bank.tiles + (chooses ? 1 : 0), down ? 1 : op_.routes(), tokens},
                .operations = 2.0 * tokens * op_.routes() * bank.tiles * kTileRows * bank.columns};

  // As many slices as fit, each with an equal share of the units.
  const uint32_t units = ceil_div(bank.columns, kUnitColumns) * (down ? op_.routes() : 1);
  for (uint32_t most = std::min({variant.slices, features.workgroup_threads / kSliceThreads, variant.subgroup});
       most > 0; --most) {
    launch.threads = round_up(ceil_div(units, ceil_div(units, most)) * kSliceThreads, variant.subgroup);
    if (context_.library().fits_shared_memory(features, pipeline_of<params::ExpertMatvec>(launch, constants))) break;
  }

  const BufferId hidden = scratch_[Hidden];
  const BufferId inputs = matvec_reads_a_copy() ? scratch_[Operand] : context_.buffer(op_.input);
  const params::View input_view = matvec_reads_a_copy() ? copy_view() : context_.view(op_.input);
  const BufferId results = down ? context_.buffer(op_.output) : hidden;
  const params::ExpertMatvec kernel{
      .constants = constants,
      .buffers = {.product = {.bank = layer().buffer, .results = results, .biases = biases_.buffer()},
                  .expert_scales = expert_scales_,
                  .sources = down ? hidden : inputs,
                  .norm_weights = norm_weights_,
                  .places = places,
                  .routes = scratch_[Routes],
                  .logits = scratch_[Logits],
                  .all_tables = context_.code_tables,
                  .rounding = context_.rounding_buffers(shape, results)},
      .arguments = {.both = bank.arguments(),
                    .result = down ? context_.view(op_.output) : hidden_view_,
                    .source = down ? hidden_view_ : input_view,
                    .bias = biases_.view(product),
                    .slots = slots(),
                    .epsilon = epsilon_of(op_.norm),
                    .rounding = rounding_of(shape)}};
  return dispatch_of(launch, kernel);
}

void MixtureKernel::add_tiled(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const {
  dispatches.push_back(sort(tokens, variant.tile.tokens));
  for (const Product& product : layer().layout.products()) {
    if (product.finish == Finish::Add) dispatches.push_back(quantise_hidden(variant.arithmetic, tokens));
    dispatches.push_back(multiply(variant, product, tokens, false));
    if (!layer().whole()) dispatches.push_back(multiply(variant, product, tokens, true));
  }
  dispatches.push_back(combine(tokens));
}

params::Quantise MixtureKernel::quantiser(BufferId sources, params::View source, const Bank& bank, bool normed) const {
  return {.constants = {.columns = bank.columns, .inputs = input_constants(normed, bank)},
          .buffers = {.sources = sources,
                      .norm_weights = norm_weights_,
                      .operand = scratch_[Operand],
                      .scales = scratch_[Scales],
                      .terms = scratch_[Terms],
                      .outliers = params::kUnbound},
          .arguments = {.source = source, .epsilon = epsilon_of(op_.norm)}};
}

Dispatch MixtureKernel::quantise_tokens(Arithmetic arithmetic, uint32_t tokens) const {
  const Bank& gate = layer().layout.products().front().bank;
  return quantise_rows(arithmetic, context_.features, {tokens, 1, 1},
                       quantiser(context_.buffer(op_.input), context_.view(op_.input), gate, op_.norm.has_value()));
}

Dispatch MixtureKernel::quantise_hidden(Arithmetic arithmetic, uint32_t tokens) const {
  const Bank& down = layer().layout.products().back().bank;
  return quantise_rows(arithmetic, context_.features, {kRowsOfAPass, sorted_rows(tokens) / kRowsOfAPass, 1},
                       quantiser(scratch_[Hidden], hidden_view_, down, false));
}

Dispatch MixtureKernel::sort(uint32_t tokens, uint32_t group_rows) const {
  const params::SortRoutes kernel{.constants = {.experts = op_.router.rows, .routes = op_.routes()},
                                  .buffers = {.routes = scratch_[Routes],
                                              .places = context_.experts.places(index_),
                                              .token_scales = scratch_[Scales],
                                              .groups = scratch_[Groups],
                                              .row_tokens = scratch_[RowTokens],
                                              .row_scales = scratch_[RowScales],
                                              .route_rows = scratch_[RouteRows]},
                                  .arguments = {.slots = slots(),
                                                .tokens = tokens,
                                                .group_rows = group_rows,
                                                .most_groups = most_groups(tokens, group_rows)}};
  return dispatch_of({.shader = "sort_routes", .threads = 512}, kernel);
}

Dispatch MixtureKernel::multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens,
                                 bool streamed) const {
  const Bank& bank = product.bank;
  const bool down = product.finish == Finish::Add;
  const params::ExpertTiles kernel{
      .constants = {.bank = bank.constants(),
                    .epilogue = epilogue_constants(down ? Finish::Store : product.finish, op_.gating, op_.has_biases()),
                    .tile = variant.tiling,
                    .layout = context_.features.layouts.f16.value_or(MatrixLayout()).constants()},
      .buffers = {.product = {.bank = streamed ? context_.experts.stream(index_) : layer().buffer,
                              .results = scratch_[down ? Parts : Hidden],
                              .biases = biases_.buffer()},
                  .token_words = scratch_[Operand],
                  .token_scales = scratch_[down ? Scales : RowScales],
                  .factors = scratch_[Terms],
                  .groups = scratch_[Groups],
                  .row_tokens = scratch_[RowTokens],
                  .all_tables = context_.code_tables},
      .arguments = {.both = bank.arguments(),
                    .result = down ? parts_view_ : hidden_view_,
                    .bias = biases_.view(product),
                    .routed = op_.routed(),
                    .gathers = !down,
                    .streamed = streamed ? params::kStreamed : 0}};
  const Launch launch{
      .shader = variant.shader,
      .threads = variant.threads,
      .subgroup = variant.subgroup,
      .groups = {ceil_div(bank.tiles * kTileRows, variant.tile.rows), most_groups(tokens, variant.tile.tokens), 1},
      .operations = 2.0 * tokens * op_.routes() * bank.tiles * kTileRows * bank.columns};
  return dispatch_of(launch, kernel);
}

// A thread for each four values of the output.
Launch MixtureKernel::for_each_quad(std::string_view shader, uint32_t tokens) const {
  constexpr uint32_t kThreads = 128;
  return {.shader = shader, .threads = kThreads, .groups = {ceil_div(op_.output.width / 4, kThreads), tokens, 1}};
}

Dispatch MixtureKernel::combine(uint32_t tokens) const {
  const params::Combine kernel{
      .constants = {.routes = op_.routes()},
      .buffers = {.routes = scratch_[Routes],
                  .route_rows = scratch_[RouteRows],
                  .parts = scratch_[Parts],
                  .results = context_.buffer(op_.output)},
      .arguments = {.part = parts_view_, .result = context_.view(op_.output), .quads = op_.output.width / 4}};
  return dispatch_of(for_each_quad("combine", tokens), kernel);
}

Dispatch MixtureKernel::add_host_sums(uint32_t tokens) const {
  const params::AddHostSums kernel{
      .buffers = {.host_sums = context_.experts.host_sums, .results = context_.buffer(op_.output)},
      .arguments = {.result = context_.view(op_.output), .quads = op_.output.width / 4}};
  return dispatch_of(for_each_quad("add_host_sums", tokens), kernel);
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Mixture& op, Context& context) {
  return std::make_unique<MixtureKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Mixture& op, const Features& features) {
  return infos_of(features.kernels->expert_variants(features, banks_of(ExpertLayout(op).products())));
}

}  // namespace ridge::gpu
