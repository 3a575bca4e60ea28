#include <bit>
#include <optional>

#include "backend/vulkan/kernels/kernel.h"
#include "backend/vulkan/kernels/project/products.h"
#include "base/arithmetic.h"

namespace ridge::vulkan {
namespace {

// A slice of expanded weights should still be in a Radeon's Infinity Cache when the product reads it.
constexpr uint64_t kSliceBytes = uint64_t{16} << 20;
constexpr uint32_t kTallestTile = 256;
constexpr uint32_t kMostMatvecTokens = 4;

struct Product {
  Bank bank;
  Finish finish;
  BufferId input_weights = 0;  // the same as the last product's if the operand can be
  BufferId row_scales = 0;
  std::optional<BufferId> expanded;  // if the int8 weights are kept
};

std::vector<Product> lay_out(const Project& op, BankStore& store) {
  std::vector<Product> products;
  const auto add = [&](const std::vector<Bank>& banks, Finish finish) {
    for (const Bank& bank : banks) products.push_back({bank, finish});
  };
  std::vector<Matrix> matrices(op.parts.size());
  std::ranges::transform(op.parts, matrices.begin(), &Project::Part::weight);

  if (op.epilogue == Epilogue::Add) {
    add(store.stacked(matrices), Finish::Add);
  } else if (op.epilogue == Epilogue::Store) {
    const bool biased = std::ranges::any_of(op.parts, [](const Project::Part& part) { return !part.bias.empty(); });
    add(store.stacked(matrices), biased ? Finish::StoreWithBias : Finish::Store);
  } else if (matrices[0].type == matrices[1].type && take_same_inputs(matrices[0], matrices[1])) {
    add(store.interleaved(matrices[0], matrices[1]), Finish::GateInterleaved);
  } else {
    add(store.stacked({&matrices[0], 1}), Finish::Store);
    add(store.stacked({&matrices[1], 1}), Finish::GateStored);
  }
  return products;
}

std::vector<float> joined_biases(const Project& op) {
  std::vector<float> biases;
  for (size_t i = 0; i < op.parts.size(); ++i) {
    if (op.parts[i].bias.empty()) continue;
    biases.resize(op.part_offset(op.parts.size()));
    std::ranges::copy(op.parts[i].bias, biases.begin() + op.part_offset(i));
  }
  return biases;
}

std::vector<float> input_weights(const Project& op, const Matrix& matrix) {
  std::vector<float> weights = op.norm ? op.norm->weight : std::vector<float>();
  if (!matrix.input_scales) return weights;
  weights.resize(matrix.columns, 1);
  std::ranges::transform(weights, *matrix.input_scales, weights.begin(), std::divides{});
  return weights;
}

// The device, less the shared memory that the tables of the op's types take.
Features beside_tables(const Project& op, Features features) {
  std::vector<WeightType> types(op.parts.size());
  std::ranges::transform(op.parts, types.begin(), [](const Project::Part& part) { return part.weight.type; });
  features.shared_bytes -= std::min(table_bytes(types), kMostTableBytes);
  return features;
}

class ProjectKernel final : public Kernel {
 public:
  ProjectKernel(const Project& op, Context& context);

  void spend(uint64_t& spare) override;
  void prepare(Dispatches& dispatches) const override;
  void encode(const BatchShape& shape, Dispatches& dispatches) const override;

 private:
  uint64_t expanded_bytes(uint32_t tiles) const { return operand_bytes(uint64_t{tiles} * kTileRows, columns_); }
  uint32_t slice_tiles(const Bank& bank) const;

  Dispatch matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const;
  Dispatch quantise(Arithmetic arithmetic, const Product& product, uint32_t tokens) const;
  Dispatch measure(const Product& product) const;
  Dispatch expand(const Product& product, uint32_t first_tile, uint32_t tiles) const;
  Dispatch multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens, uint32_t first_tile,
                    uint32_t tiles) const;

  const Project& op_;
  Context& context_;
  Features features_;
  uint32_t columns_;
  uint32_t epsilon_;
  std::vector<Product> products_;
  BufferId biases_;
  VariantsByWidth<ProjectVariant> variants_;
  bool rotates_;
  BufferId token_operand_ = 0;
  BufferId token_scales_ = 0;
  BufferId token_terms_ = 0;
  BufferId slice_ = 0;
};

ProjectKernel::ProjectKernel(const Project& op, Context& context)
    : op_(op),
      context_(context),
      features_(beside_tables(op, context.features)),
      columns_(op.input.width),
      epsilon_(float_word(op.norm ? op.norm->epsilon : 0)),
      products_(lay_out(op, context.banks)),
      biases_(context.resources.add_constants(joined_biases(op))),
      variants_(context.choose(op, project_variants(features_),
                               default_project_variants(products_[0].bank.tiles * kTileRows))),
      rotates_(std::ranges::any_of(variants_.all(), &ProjectVariant::rotates)) {
  Resources& resources = context.resources;
  for (size_t i = 0; i < products_.size(); ++i) {
    const Matrix& matrix = products_[i].bank.first_matrix;
    const bool shares = i > 0 && take_same_inputs(matrix, products_[i - 1].bank.first_matrix);
    products_[i].input_weights =
        shares ? products_[i - 1].input_weights : resources.add_constants(input_weights(op, matrix));
  }
  const auto needs_no_operand = [](const ProjectVariant& variant) { return variant.method == Method::Matvec; };
  if (std::ranges::all_of(variants_.all(), needs_no_operand)) return;

  const uint32_t padded_tokens = round_up(context.most_rows(op.input), kTallestTile);
  token_operand_ = resources.scratch(0, operand_bytes(padded_tokens, columns_ * 2));
  token_scales_ = resources.scratch(1, padded_tokens * sizeof(float));
  token_terms_ = resources.scratch(2, operand_bytes(padded_tokens, columns_) / 32 * 2 * sizeof(float));
  if (!rotates_) return;
  for (Product& product : products_) {
    product.row_scales = resources.add({Content::Weights, uint64_t{product.bank.tiles} * kTileRows * sizeof(float)});
    slice_ = resources.scratch(2, expanded_bytes(slice_tiles(product.bank)));
  }
}

void ProjectKernel::spend(uint64_t& spare) {
  for (Product& product : products_) {
    const uint64_t bytes = expanded_bytes(product.bank.tiles);
    if (!rotates_ || bytes > std::min(spare, context_.features.buffer_bytes)) continue;
    product.expanded = context_.resources.add({Content::Weights, bytes});
    spare -= bytes;
  }
}

void ProjectKernel::prepare(Dispatches& dispatches) const {
  for (const Product& product : products_) {
    if (rotates_) dispatches.push_back(measure(product));
    if (product.expanded) dispatches.push_back(expand(product, 0, product.bank.tiles));
  }
}

void ProjectKernel::encode(const BatchShape& shape, Dispatches& dispatches) const {
  const ProjectVariant& variant = variants_.at(shape.rows);
  const auto add = [&](Dispatch dispatch) {
    dispatch.variant = variant.info.name;
    dispatches.push_back(std::move(dispatch));
  };
  if (variant.method == Method::Matvec) {
    for (const Product& product : products_) add(matvec(variant, product, shape.rows));
    return;
  }
  std::optional<BufferId> quantised;
  for (const Product& product : products_) {
    if (quantised != product.input_weights) add(quantise(variant.arithmetic, product, shape.rows));
    quantised = product.input_weights;
    const bool sliced = variant.rotates() && !product.expanded;
    const uint32_t step = sliced ? slice_tiles(product.bank) : product.bank.tiles;
    for (uint32_t first = 0; first < product.bank.tiles; first += step) {
      const uint32_t tiles = std::min(step, product.bank.tiles - first);
      if (sliced) add(expand(product, first, tiles));
      add(multiply(variant, product, shape.rows, first, tiles));
    }
  }
}

// Slices are equal, and whole workgroups tall.
uint32_t ProjectKernel::slice_tiles(const Bank& bank) const {
  const uint32_t slices = ceil_div(expanded_bytes(bank.tiles), kSliceBytes);
  return std::min(round_up(ceil_div(bank.tiles, slices), 4), bank.tiles);
}

Dispatch ProjectKernel::matvec(const ProjectVariant& variant, const Product& product, uint32_t tokens) const {
  const uint32_t threads = round_up(std::min(variant.slices, ceil_div(columns_, 256)) * 32, variant.subgroup);
  const bool int8 = variant.arithmetic == Arithmetic::Blockwise;
  const uint32_t shared_bytes_per_token = threads / 32 * (int8 ? 528 : 1296);
  const uint32_t room = std::min(features_.shared_bytes / shared_bytes_per_token, kMostMatvecTokens);
  const uint32_t width = std::min(std::bit_ceil(tokens), std::bit_floor(room));
  const Bank& bank = product.bank;
  return {
      .pipeline = {int8 ? "matvec_int8" : "matvec_f32", threads,
                   bank.constants() +
                       Words{finish_word(product.finish, op_.epilogue), input_steps(op_.norm.has_value(), bank), width},
                   variant.subgroup},
      .bindings = {reads(bank.buffer), writes(context_.buffer(op_.output)), reads(biases_),
                   reads(context_.buffer(op_.input)), reads(product.input_weights), reads(context_.code_tables)},
      .arguments = bank.arguments() + context_.view(op_.output) + context_.view(op_.input) + Words{tokens, epsilon_},
      .groups = {ceil_div(tokens, width), bank.tiles, 1},
      .operations = 2.0 * tokens * bank.tiles * kTileRows * columns_};
}

Dispatch ProjectKernel::quantise(Arithmetic arithmetic, const Product& product, uint32_t tokens) const {
  return {
      .pipeline = quantiser(arithmetic, columns_, input_steps(op_.norm.has_value(), product.bank), context_.features),
      .bindings = {reads(context_.buffer(op_.input)), reads(product.input_weights), writes(token_operand_),
                   writes(token_scales_), writes(arithmetic == Arithmetic::Blockwise ? token_terms_ : token_scales_)},
      .arguments = context_.view(op_.input) + Words{epsilon_},
      .groups = {tokens, 1, 1}};
}

Dispatch ProjectKernel::measure(const Product& product) const {
  Dispatch dispatch = expand(product, 0, product.bank.tiles);
  dispatch.pipeline.constants.back() = true;
  dispatch.groups[0] = 1;
  return dispatch;
}

Dispatch ProjectKernel::expand(const Product& product, uint32_t first_tile, uint32_t tiles) const {
  const Bank& bank = product.bank;
  return {.pipeline = {"expand", 256, bank.constants() + Words{info(bank.first_matrix.type).rotated, false}},
          .bindings = {reads(bank.buffer), writes(product.row_scales), writes(product.expanded.value_or(slice_)),
                       reads(context_.code_tables)},
          .arguments = bank.arguments() + Words{first_tile},
          .groups = {ceil_div(columns_, 512), tiles, 1},
          .operations = 32.0 * tiles * kTileRows * columns_};
}

Dispatch ProjectKernel::multiply(const ProjectVariant& variant, const Product& product, uint32_t tokens,
                                 uint32_t first_tile, uint32_t tiles) const {
  const Bank& bank = product.bank;
  const bool rotated = variant.rotates();
  const Tiling tiling = tiling_of(variant, columns_, tokens);
  // Expanded weights have no types, so layers that differ only in theirs share a pipeline.
  const Words weights = rotated ? Bank{.columns = columns_}.constants() : bank.constants();
  return {.pipeline = {tiling.shader, tiling.threads,
                       weights + Words{finish_word(product.finish, op_.epilogue)} + tiling.constants, variant.subgroup},
          .bindings = {reads(rotated ? product.expanded.value_or(slice_) : bank.buffer),
                       writes(context_.buffer(op_.output)), reads(biases_), reads(token_operand_), reads(token_scales_),
                       reads(rotated ? product.row_scales : token_terms_), reads(context_.code_tables)},
          .arguments = bank.arguments() + context_.view(op_.output) + Words{tokens, first_tile, tiles},
          .groups = {ceil_div(tokens, tiling.tile.tokens), ceil_div(tiles * kTileRows, tiling.tile.rows), 1},
          .operations = 2.0 * tokens * tiles * kTileRows * columns_};
}

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Project& op, Context& context) {
  return std::make_unique<ProjectKernel>(op, context);
}

std::vector<VariantInfo> list_variants(const Project& op, const Features& features) {
  return infos_of(project_variants(beside_tables(op, features)));
}

}  // namespace ridge::vulkan
