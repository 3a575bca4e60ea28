#include "backend/gpu/kernels/project/projection.h"

namespace ridge::gpu {
namespace {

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

}  // namespace

Projection::Projection(const Project& project, Context& shared)
    : op(project),
      context(shared),
      products(lay_out_products(op, context.banks)),
      biases(context.resources.add_constants(joined_biases(op))) {
  for (size_t i = 0; i < products.size(); ++i) {
    const Matrix& matrix = products[i].bank.first_matrix;
    const bool shares = i > 0 && take_same_inputs(matrix, products[i - 1].bank.first_matrix);
    products[i].input_weights =
        shares ? products[i - 1].input_weights : context.resources.add_constants(input_weights(op, matrix));
  }
}

std::vector<Product> lay_out_products(const Project& op, BankStore& store) {
  std::vector<Product> products;
  const auto add = [&](const std::vector<Bank>& banks, Finish finish) {
    for (const Bank& bank : banks) products.push_back({bank, finish});
  };
  std::vector<Matrix> matrices(op.parts.size());
  std::ranges::transform(op.parts, matrices.begin(), &Project::Part::weight);

  if (op.epilogue == Epilogue::Add) {
    add(store.stacked(matrices), Finish::Add);
  } else if (op.epilogue == Epilogue::Store) {
    add(store.stacked(matrices), Finish::Store);
  } else if (matrices[0].type == matrices[1].type && take_same_inputs(matrices[0], matrices[1])) {
    add(store.interleaved(matrices[0], matrices[1]), Finish::GateInterleaved);
  } else {
    add(store.stacked({&matrices[0], 1}), Finish::Store);
    add(store.stacked({&matrices[1], 1}), Finish::GateStored);
  }
  return products;
}

}  // namespace ridge::gpu
