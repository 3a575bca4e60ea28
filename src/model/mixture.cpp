#include "model/mixture.h"

#include <algorithm>

#include "base/error.h"
#include "format/codecs.h"
#include "format/matrix_views.h"

namespace ridge {
namespace {

// With zeros where it passes the matrix's edges.
Matrix window(const Matrix& matrix, uint32_t first_row, uint32_t rows, uint32_t first_column, uint32_t columns) {
  std::vector<float> values(size_t{rows} * columns);
  std::vector<float> row(std::max(matrix.columns, first_column + columns));
  for (uint32_t i = 0; i < rows && first_row + i < matrix.rows; ++i) {
    decode_row(matrix, first_row + i, std::span(row).first(matrix.columns));
    std::copy_n(&row[first_column], columns, &values[size_t{i} * columns]);
  }
  return float_matrix(std::move(values), columns);
}

Expert from_fused(const Matrix& gate_up, Matrix down) {
  const uint32_t hidden = gate_up.rows / 2;
  return {rows_of(gate_up, 0, hidden), rows_of(gate_up, hidden, hidden), std::move(down)};
}

// Hugging Face's stacked tensors lack ".weight".
Matrix stacked(const Weights::Scope& layer, const std::string& stem, uint32_t count, uint32_t rows, uint32_t columns) {
  return layer.stack(layer.contains(stem) ? stem : stem + ".weight", count, rows, columns);
}

std::vector<Expert> stacked_experts(const Shape& shape, const Weights::Scope& layer) {
  const uint32_t d = shape.width;
  const uint32_t hidden = shape.expert_width;
  const bool fused = !layer.contains("ffn_gate_exps.weight");
  const Matrix first = fused ? stacked(layer, "ffn_gate_up_exps", shape.experts, 2 * hidden, d)
                             : stacked(layer, "ffn_gate_exps", shape.experts, hidden, d);
  const Matrix up = fused ? first : stacked(layer, "ffn_up_exps", shape.experts, hidden, d);
  const Matrix downs = stacked(layer, "ffn_down_exps", shape.experts, d, hidden);
  std::vector<Expert> experts;
  for (uint32_t e = 0; e < shape.experts; ++e) {
    Matrix down = rows_of(downs, e * d, d);
    experts.push_back(fused ? from_fused(rows_of(first, 2 * e * hidden, 2 * hidden), down)
                            : Expert{rows_of(first, e * hidden, hidden), rows_of(up, e * hidden, hidden), down});
  }
  return experts;
}

std::vector<Expert> separate_experts(const Shape& shape, const Weights::Scope& layer) {
  const uint32_t d = shape.width;
  const uint32_t hidden = shape.expert_width;
  const auto types = [](const Expert& expert) { return std::tie(expert.gate.type, expert.up.type, expert.down.type); };
  std::vector<Expert> experts;
  for (uint32_t e = 0; e < shape.experts; ++e) {
    const std::string stem = format_text("mlp.experts.{}.", e);
    Matrix down = layer.matrix(stem + "down_proj", d, hidden);
    experts.push_back(
        layer.contains(stem + "gate_up_proj.weight")
            ? from_fused(layer.matrix(stem + "gate_up_proj", 2 * hidden, d), down)
            : Expert{layer.matrix(stem + "gate_proj", hidden, d), layer.matrix(stem + "up_proj", hidden, d), down});
    if (types(experts.back()) != types(experts.front())) {
      throw InputError("expert {} has other weight types than its layer's first; convert the model to one type a layer",
                       e);
    }
  }
  return experts;
}

// One of another size than the routed experts is cut into several of theirs, whose results add up to its own.
std::vector<Expert> shared_experts(const Shape& shape, const Weights::Scope& layer) {
  const uint32_t d = shape.width;
  const uint32_t hidden = shape.expert_width;
  const Expert whole{layer.matrix("ffn_gate_shexp", shape.shared_width, d),
                     layer.matrix("ffn_up_shexp", shape.shared_width, d),
                     layer.matrix("ffn_down_shexp", d, shape.shared_width)};
  if (shape.shared_width == hidden) return {whole};
  std::vector<Expert> pieces;
  for (uint32_t first = 0; first < shape.shared_width; first += hidden) {
    pieces.push_back({window(whole.gate, first, hidden, 0, d), window(whole.up, first, hidden, 0, d),
                      window(whole.down, 0, d, first, hidden)});
  }
  return pieces;
}

// All experts read one copy of a token's inputs.
void expect_same_inputs(const std::vector<Expert>& experts) {
  const Matrix gate{experts[0].gate.type};
  const Matrix down{experts[0].down.type};
  for (const Expert& expert : experts) {
    if (take_same_inputs(expert.gate, gate) && take_same_inputs(expert.up, gate) && take_same_inputs(expert.down, down))
      continue;
    throw InputError("a layer's experts have AWQ scales, or only some of them are rotated; use a GGUF of this model");
  }
}

}  // namespace

Mixture read_mixture(const Shape& shape, const Weights::Scope& layer) {
  const bool separate = layer.contains("mlp.experts.0.down_proj.weight");
  Mixture op{.experts = separate ? separate_experts(shape, layer) : stacked_experts(shape, layer),
             .chosen = shape.chosen_experts};
  std::vector<float> router = layer.floats("ffn_gate_inp.weight", {shape.experts, shape.width});
  if (shape.shared_width > 0) {
    const std::vector<float> gate = layer.floats("ffn_gate_inp_shexp.weight", {shape.width});
    for (Expert& expert : shared_experts(shape, layer)) {
      op.experts.push_back(std::move(expert));
      router.insert(router.end(), gate.begin(), gate.end());
      ++op.shared;
    }
  }
  expect_same_inputs(op.experts);
  op.router = float_matrix(std::move(router), shape.width);
  return op;
}

}  // namespace ridge
