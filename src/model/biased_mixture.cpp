#include "model/biased_mixture.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "format/matrix_views.h"
#include "format/packing.h"
#include "format/scattered.h"
#include "model/mixture.h"

namespace ridge {
namespace {

std::vector<float> values_at(const std::vector<float>& all, Lines places) {
  std::vector<float> values(places.count);
  for (size_t i = 0; i < values.size(); ++i) values[i] = all[places.first + i * places.step];
  return values;
}

// Each expert's matrix has rows of `columns` weights. It is in MXFP4, or else in floats and transposed.
class FolderStack {
 public:
  FolderStack(const Weights::Scope& layer, const std::string& name, uint32_t experts, uint32_t rows, uint32_t columns)
      : rows_(rows), columns_(columns), biases_(layer.floats(name + "_bias", {experts, rows})) {
    if (layer.contains(name)) {
      transposed_ = layer.stack(name, experts, columns, rows);
      if (is_float(transposed_.type)) return;
      throw InputError("the experts in {} are transposed and quantised; use a GGUF of this model", name);
    }
    if (columns % kRunWeights != 0)
      throw InputError("the rows of {} are not whole MXFP4 blocks; download the model again", name);
    codes_ = &layer.bytes(name + "_blocks", {experts, rows, columns / kRunWeights, kRunWeights / 2});
    exponents_ = &layer.bytes(name + "_scales", {experts, rows, columns / kRunWeights});
  }

  // Of one expert's rows, every `step`th from `first` on.
  Matrix matrix(uint32_t expert, uint32_t first, uint32_t step) const {
    if (codes_ != nullptr) return mxfp4_rows(*codes_, *exponents_, columns_, lines(expert, first, step));
    return columns_as_rows(rows_of(transposed_, expert * columns_, columns_), lines(0, first, step));
  }

  std::vector<float> bias(uint32_t expert, uint32_t first, uint32_t step) const {
    return values_at(biases_, lines(expert, first, step));
  }

 private:
  Lines lines(uint32_t expert, uint32_t first, uint32_t step) const {
    return {uint64_t{expert} * rows_ + first, step, rows_ / step};
  }

  uint32_t rows_;
  uint32_t columns_;
  std::vector<float> biases_;
  Matrix transposed_;
  const Tensor* codes_ = nullptr;
  const Tensor* exponents_ = nullptr;
};

// The rows of gate and up alternate.
Mixture from_folder(const Shape& shape, const Weights::Scope& layer) {
  const uint32_t d = shape.width;
  const FolderStack both(layer, "mlp.experts.gate_up_proj", shape.experts, 2 * shape.expert_width, d);
  const FolderStack down(layer, "mlp.experts.down_proj", shape.experts, d, shape.expert_width);
  Mixture op{.router = float_matrix(layer.floats("ffn_gate_inp.weight", {shape.experts, d}), d),
             .chosen = shape.chosen_experts};
  for (uint32_t e = 0; e < shape.experts; ++e) {
    op.experts.push_back({.gate = both.matrix(e, 0, 2),
                          .up = both.matrix(e, 1, 2),
                          .down = down.matrix(e, 0, 1),
                          .gate_bias = both.bias(e, 0, 2),
                          .up_bias = both.bias(e, 1, 2),
                          .down_bias = down.bias(e, 0, 1)});
  }
  return op;
}

Mixture from_gguf(const Shape& shape, const Weights::Scope& layer) {
  Mixture op = read_mixture(shape, layer);
  const auto read = [&](const char* name, uint32_t rows, std::vector<float> Expert::* bias) {
    const std::vector<float> all = layer.floats(name, {shape.experts, rows});
    for (uint32_t e = 0; e < shape.experts; ++e) op.experts[e].*bias = values_at(all, {uint64_t{e} * rows, 1, rows});
  };
  read("ffn_gate_exps.bias", shape.expert_width, &Expert::gate_bias);
  read("ffn_up_exps.bias", shape.expert_width, &Expert::up_bias);
  read("ffn_down_exps.bias", shape.width, &Expert::down_bias);
  return op;
}

}  // namespace

Mixture read_biased_mixture(const Shape& shape, const Weights::Scope& layer) {
  if (shape.shared_width > 0)
    throw InputError(
        "the model has a shared expert, which Ridge does not know in this architecture; use another model");
  Mixture op = layer.contains("mlp.experts.down_proj_bias") ? from_folder(shape, layer) : from_gguf(shape, layer);
  op.router_bias = layer.floats("ffn_gate_inp.bias", {shape.experts});
  return op;
}

}  // namespace ridge
