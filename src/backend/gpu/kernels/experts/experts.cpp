// A few tokens take three dispatches: route, gate and up, down. More are sorted by expert, and multiplied in tiles.

#include "backend/gpu/kernels/kernel.h"
#include "base/arithmetic.h"

namespace ridge::gpu {
namespace {

constexpr uint32_t kRowAlignment = 16;  // as in sort.comp
constexpr uint32_t kRowsOfAPass = 256;  // that quantise takes along x; no tile is taller
constexpr uint32_t kMostSlices = 20;
constexpr uint32_t kSliceSharedBytes = 1296;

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

// The other matrix tiles decode two blocks in a thread, which one driver makes three times slower for some types.
std::vector<Preference> default_variants(const Mixture& op) {
  const auto rows_for = [&](uint32_t tokens_an_expert) { return tokens_an_expert * op.routed() / op.chosen; };
  return {
      {std::clamp(rows_for(1), 1U, 32U), {"vec_int8", "vec_f32"}},
      {rows_for(24), {"direct_16x128", "f16_32x128_shallow", "f16_16x64", "q8dot_16x64", "dot2_32x64", "plain_32x64"}},
      {rows_for(96),
       {"direct_32x128", "f16_64x128", "f16_32x128_shallow", "f16_16x64", "q8dot_64x64", "dot2_32x64", "plain_32x64"}},
      {UINT32_MAX, {"f16_64x128", "f16_32x128_shallow", "f16_16x64", "q8dot_64x64", "dot2_32x64", "plain_32x64"}}};
}

std::string_view grouped_shader(const ProjectVariant& variant) {
  const bool floats = variant.arithmetic == Arithmetic::Float;
  if (variant.method == Method::Rows) return "expert_tiles_direct";
  if (variant.method == Method::Dot2) return "expert_tiles_dot2";
  if (variant.method == Method::Matrix) return floats ? "expert_tiles_f16" : "expert_tiles_q8";
  return floats ? "expert_tiles_plain" : "expert_tiles_q8dot";
}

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

// The device, less the shared memory that the tables of one product's routed and shared types take.
Features beside_tables(const Mixture& op, Features features) {
  uint32_t bytes = 0;
  for (const auto matrix : {&Expert::gate, &Expert::up, &Expert::down}) {
    bytes = std::max(bytes, table_bytes({(op.experts.front().*matrix).type, (op.experts.back().*matrix).type}));
  }
  features.shared_bytes -= bytes;
  return features;
}

class MixtureKernel final : public Kernel {
 public:
  MixtureKernel(const Mixture& op, Context& context);

  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  using Product = ExpertLayout::Product;

  const ExpertLayer& layer() const { return context_.experts.layers()[index_]; }
  Words slots() const;
  uint32_t sorted_rows(uint32_t tokens) const;
  uint32_t most_groups(uint32_t tokens, uint32_t group_rows) const;

  Dispatch route(uint32_t tokens, bool chooses) const;
  Dispatch matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  void add_tiled(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const;
  Dispatch quantise_tokens(Arithmetic arithmetic, uint32_t tokens) const;
  Dispatch quantise_hidden(Arithmetic arithmetic, uint32_t tokens) const;
  Dispatch sort(uint32_t tokens, uint32_t group_rows) const;
  Dispatch multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens, bool streamed) const;
  Dispatch by_quads(PipelineKey pipeline, std::vector<Binding> sources, const Words& arguments, uint32_t tokens) const;

  const Mixture& op_;
  Context& context_;
  Features features_;
  size_t index_;
  uint32_t epsilon_;
  Words hidden_view_;
  Words parts_view_;
  BufferId router_;
  BufferId norm_weights_;
  BufferId expert_scales_;
  VariantsByWidth<ProjectVariant> variants_;
  std::array<BufferId, RouteRows + 1> scratch_{};
};

MixtureKernel::MixtureKernel(const Mixture& op, Context& context)
    : op_(op),
      context_(context),
      features_(beside_tables(op, context.features)),
      index_(context.experts.index_of(op)),
      epsilon_(float_word(op.norm ? op.norm->epsilon : 0)),
      hidden_view_{0, round_up(op.hidden(), kColumnAlignment)},
      parts_view_{0, round_up(op.output.width, kColumnAlignment)},
      router_(add_router(op, context.resources)),
      norm_weights_(context.resources.add_constants(op.norm ? op.norm->weight : std::vector<float>())),
      expert_scales_(context.resources.add_constants(op.expert_scales)),
      variants_(context.choose(op, expert_variants(features_), default_variants(op))) {
  const uint64_t tokens = context.most_rows(op.input);
  const uint64_t routes = tokens * op.routes();
  const auto reserve = [&](Scratch use, uint64_t bytes) { scratch_.at(use) = context.resources.scratch(use, bytes); };
  reserve(Logits, tokens * op.experts.size() * sizeof(float));
  reserve(Routes, routes * sizeof(DeviceRoute));
  reserve(Hidden, routes * hidden_view_[1] * sizeof(float));
  const auto is_matvec = [](const ProjectVariant& variant) { return variant.method == Method::Matvec; };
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
  reserve(Hidden, rows * hidden_view_[1] * sizeof(float));
  reserve(Parts, rows * parts_view_[1] * sizeof(float));
  reserve(Groups, uint64_t{most_groups(tokens, 8)} * 4 * sizeof(uint32_t));
  for (const Scratch use : {Scales, RowTokens, RowScales, RouteRows}) reserve(use, rows * sizeof(float));
}

void MixtureKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const uint32_t tokens = shape.rows;
  const ProjectVariant& variant = variants_.at(tokens);
  const bool tiled = variant.method != Method::Matvec;
  const size_t first = dispatches.size();
  dispatches.push_back(route(tokens, tiled || !layer().whole()));
  if (tiled) dispatches.push_back(quantise_tokens(variant.arithmetic, tokens));

  const size_t first_product = dispatches.size();
  if (tiled) {
    add_tiled(variant, tokens, dispatches);
  } else {
    for (const Product& product : layer().layout.products()) dispatches.push_back(matvec(variant, product, tokens));
  }
  if (!layer().whole()) {
    dispatches[first_product].turn = tiled ? Turn::StreamedExperts : Turn::CachedExperts;
    dispatches.back().ends_turn = true;
    if (tokens <= context_.experts.most_host_rows())
      dispatches.push_back(by_quads({"add_host_sums"}, {reads(context_.experts.host_sums)}, {}, tokens));
  }
  for (Dispatch& dispatch : std::span(dispatches).subspan(first)) dispatch.variant = variant.info.name;
}

Words MixtureKernel::slots() const {
  const ExpertLayout& layout = layer().layout;
  const auto words = [](uint64_t bytes) { return static_cast<uint32_t>(bytes / 16); };
  return {layer().whole(), op_.routed(), words(layout.slot_offset(0)), words(layout.routed_bytes()),
          words(layout.shared_bytes())};
}

uint32_t MixtureKernel::sorted_rows(uint32_t tokens) const {
  const uint32_t routes = tokens * op_.routes();
  return round_up(routes + std::min<uint32_t>(routes, op_.experts.size()) * (kRowAlignment - 1), kRowsOfAPass);
}

uint32_t MixtureKernel::most_groups(uint32_t tokens, uint32_t group_rows) const {
  const uint32_t routes = tokens * op_.routes();
  return std::min<uint32_t>(routes, op_.experts.size() + routes / group_rows);
}

Dispatch MixtureKernel::route(uint32_t tokens, bool chooses) const {
  constexpr uint32_t kAcross = 4;  // as in route.comp
  const Extent part = tokens <= 16 ? Extent{1, 1} : tokens <= 256 ? Extent{4, 4} : Extent{8, 8};
  const uint32_t down = part.tokens == 1 ? 1 : std::min(512 / kAcross / context_.features.subgroup, 16 / part.tokens);
  const ExpertStore& store = context_.experts;
  const std::optional<Norm>& norm = op_.routing_norm();
  Dispatch dispatch{
      .pipeline = {layer().whole() ? "route" : "route_exporting",
                   down * kAcross * context_.features.subgroup,
                   {op_.input.width / 4, op_.routed(), op_.shared, op_.chosen, part.tokens, part.rows, op_.renormalised,
                    chooses, !op_.expert_scales.empty(), norm.has_value()}},
      .bindings = {reads(context_.buffer(op_.input)), reads(router_), writes(scratch_[Logits]), writes(store.arrivals),
                   writes(scratch_[Routes]), reads(expert_scales_)},
      .arguments = context_.view(op_.input) + Words{tokens, float_word(norm ? norm->epsilon : 0),
                                                    tokens <= context_.experts.most_host_rows() ? tokens : 0},
      .groups = {ceil_div(op_.router.rows, kAcross * part.rows), ceil_div(tokens, down * part.tokens), 1},
      .operations = 2.0 * tokens * op_.router.rows * op_.router.columns};
  if (!layer().whole())
    dispatch.bindings.insert(dispatch.bindings.end(), {writes(store.host_routes), writes(store.host_rows)});
  return dispatch;
}

Dispatch MixtureKernel::matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const Bank& bank = product.bank;
  const bool down = product.finish == Finish::Add;
  const uint32_t pieces = ceil_div(bank.columns, 256) * (down ? op_.routes() : 1);
  const uint32_t room = std::min({kMostSlices, features_.workgroup_threads / 32,
                                  features_.shared_bytes / kSliceSharedBytes - 1, variant.subgroup});
  const uint32_t threads = round_up(ceil_div(pieces, ceil_div(pieces, room)) * 32, variant.subgroup);
  const BufferId hidden = scratch_[Hidden];
  const bool chooses = !down && layer().whole();
  return {.pipeline = {variant.arithmetic == Arithmetic::Float ? "expert_matvec_f32" : "expert_matvec_int8", threads,
                       bank.constants() + Words{finish_word(product.finish, op_.gating),
                                                input_steps(!down && op_.norm, bank), op_.routed(), op_.shared,
                                                op_.chosen, op_.renormalised, chooses, !op_.expert_scales.empty()},
                       variant.subgroup},
          .bindings = {reads(layer().buffer),
                       writes(down ? context_.buffer(op_.output) : hidden),
                       reads(expert_scales_),
                       reads(down ? hidden : context_.buffer(op_.input)),
                       reads(norm_weights_),
                       reads(context_.experts.places),
                       {scratch_[Routes], chooses},
                       reads(scratch_[Logits]),
                       reads(context_.code_tables)},
          .arguments = bank.arguments() +
                       (down ? context_.view(op_.output) + hidden_view_ : hidden_view_ + context_.view(op_.input)) +
                       slots() + Words{epsilon_},
          .groups = {bank.tiles + (chooses ? 1 : 0), down ? 1 : op_.routes(), tokens},
          .operations = 2.0 * tokens * op_.routes() * bank.tiles * kTileRows * bank.columns};
}

void MixtureKernel::add_tiled(const ProjectVariant& variant, uint32_t tokens, Dispatches& dispatches) const {
  dispatches.push_back(sort(tokens, variant.tile.tokens));
  for (const Product& product : layer().layout.products()) {
    if (product.finish == Finish::Add) dispatches.push_back(quantise_hidden(variant.arithmetic, tokens));
    dispatches.push_back(multiply(variant, product, tokens, false));
    if (!layer().whole()) dispatches.push_back(multiply(variant, product, tokens, true));
  }
  dispatches.push_back(by_quads({.shader = "combine", .constants = {op_.routes()}},
                                {reads(scratch_[Routes]), reads(scratch_[RouteRows]), reads(scratch_[Parts])},
                                parts_view_, tokens));
}

Dispatch MixtureKernel::quantise_tokens(Arithmetic arithmetic, uint32_t tokens) const {
  return {.pipeline =
              quantiser(arithmetic, op_.input.width,
                        input_steps(op_.norm.has_value(), layer().layout.products().front().bank), context_.features),
          .bindings = {reads(context_.buffer(op_.input)), reads(norm_weights_), writes(scratch_[Operand]),
                       writes(scratch_[Scales]), writes(scratch_[Terms])},
          .arguments = context_.view(op_.input) + Words{epsilon_},
          .groups = {tokens, 1, 1}};
}

Dispatch MixtureKernel::quantise_hidden(Arithmetic arithmetic, uint32_t tokens) const {
  Dispatch dispatch = quantise_tokens(arithmetic, tokens);
  dispatch.pipeline =
      quantiser(arithmetic, op_.hidden(), input_steps(false, layer().layout.products().back().bank), context_.features);
  dispatch.bindings[0] = reads(scratch_[Hidden]);
  dispatch.arguments = hidden_view_ + Words{epsilon_};
  dispatch.groups = {kRowsOfAPass, sorted_rows(tokens) / kRowsOfAPass, 1};
  return dispatch;
}

Dispatch MixtureKernel::sort(uint32_t tokens, uint32_t group_rows) const {
  return {.pipeline = {"sort_routes", 512, {op_.router.rows, op_.routes()}},
          .bindings = {reads(scratch_[Routes]), reads(context_.experts.places), reads(scratch_[Scales]),
                       writes(scratch_[Groups]), writes(scratch_[RowTokens]), writes(scratch_[RowScales]),
                       writes(scratch_[RouteRows])},
          .arguments = slots() + Words{tokens, group_rows, most_groups(tokens, group_rows)}};
}

Dispatch MixtureKernel::multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens,
                                 bool streamed) const {
  const Bank& bank = product.bank;
  const bool down = product.finish == Finish::Add;
  const Tiling tiling = tiling_of(variant, bank.columns);
  const Finish finish = down ? Finish::Store : product.finish;
  return {.pipeline = {grouped_shader(variant), tiling.threads,
                       bank.constants() + Words{finish_word(finish, op_.gating)} + tiling.constants, variant.subgroup},
          .bindings = {reads(streamed ? context_.experts.stream(index_) : layer().buffer),
                       writes(scratch_[down ? Parts : Hidden]), reads(norm_weights_), reads(scratch_[Operand]),
                       reads(scratch_[down ? Scales : RowScales]), reads(scratch_[Terms]), reads(scratch_[Groups]),
                       reads(scratch_[RowTokens]), reads(context_.code_tables)},
          .arguments = bank.arguments() + (down ? parts_view_ : hidden_view_) + Words{!down, streamed ? kStreamed : 0},
          .groups = {ceil_div(bank.tiles * kTileRows, tiling.tile.rows), most_groups(tokens, tiling.tile.tokens), 1},
          .operations = 2.0 * tokens * op_.routes() * bank.tiles * kTileRows * bank.columns};
}

// A thread for each four values of the output.
Dispatch MixtureKernel::by_quads(PipelineKey pipeline, std::vector<Binding> sources, const Words& arguments,
                                 uint32_t tokens) const {
  const uint32_t quads = op_.output.width / 4;
  pipeline.threads = 128;
  sources.push_back(writes(context_.buffer(op_.output)));
  const uint32_t groups = ceil_div(quads, pipeline.threads);
  return {.pipeline = std::move(pipeline),
          .bindings = std::move(sources),
          .arguments = arguments + context_.view(op_.output) + Words{quads},
          .groups = {groups, tokens, 1}};
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Mixture& op, Context& context) {
  return std::make_unique<MixtureKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Mixture& op, const Features& features) {
  return infos_of(expert_variants(beside_tables(op, features)));
}

}  // namespace ridge::gpu
