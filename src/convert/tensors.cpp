#include "convert/tensors.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/printable.h"
#include "convert/conventions.h"
#include "convert/encoders.h"
#include "convert/naming.h"
#include "convert/shared_settings.h"
#include "format/codecs.h"
#include "format/matrix_views.h"
#include "model/plain_tensors.h"

namespace ridge {
namespace {

[[noreturn]] void refuse_shape(std::string_view name) {
  throw InputError("tensor {} does not fit the rest of the model; download the model again", printable(name));
}

SourceTensor plain_tensor(const PlainTensor& stored, TensorPlace place) {
  SourceTensor tensor{.role = std::move(place.role), .layer = place.layer, .shape = stored.shape};
  std::erase(tensor.shape, 1);
  if (tensor.shape.size() < 2) {
    tensor.shape = {stored.elements()};
    tensor.pieces = {float_matrix(stored.floats(), 1)};
  } else {
    // An HFQ file packs a convolution's short rows as one run.
    const bool flat = !tensor.is_matrix() && stored.type && stored.shape.back() % info(*stored.type).block_weights != 0;
    tensor.pieces = {flat ? float_matrix(stored.floats(), tensor.shape.back()) : stored.as_matrix()};
  }
  return tensor;
}

// One layer's routed experts. Files keep them apart or stacked, and their gate and up matrices apart or joined.
class Experts {
 public:
  void add(const PlainTensor& stored, const TensorPlace& place) {
    const Matrix all = stored.as_matrix();
    const uint32_t count = stored.shape.size() == 3 ? stored.shape[0] : 1;
    const uint32_t rows = all.rows / count;
    for (uint32_t e = 0; e < count; ++e) {
      const uint32_t index = place.expert.value_or(e);
      if (place.role == "ffn_gate_up_exps.weight") {
        matrices_["ffn_gate_exps.weight"][index] = rows_of(all, e * rows, rows / 2);
        matrices_["ffn_up_exps.weight"][index] = rows_of(all, e * rows + rows / 2, rows / 2);
      } else {
        matrices_[place.role][index] = count == 1 ? all : rows_of(all, e * rows, rows);
      }
    }
  }

  // As GGUF has them.
  void stack(uint32_t layer, std::vector<SourceTensor>& tensors) const {
    for (const auto& [role, experts] : matrices_) {
      SourceTensor tensor{.role = role, .layer = layer};
      for (const auto& [index, matrix] : experts) tensor.pieces.push_back(matrix);
      tensor.shape = {experts.size(), tensor.pieces[0].rows, tensor.columns()};
      tensors.push_back(std::move(tensor));
    }
  }

  // As HFQ has them.
  void separate(uint32_t layer, std::vector<SourceTensor>& tensors) {
    for (const auto& [index, down] : matrices_["ffn_down_exps.weight"]) {
      const Matrix& gate = matrices_["ffn_gate_exps.weight"][index];
      const Matrix& up = matrices_["ffn_up_exps.weight"][index];
      tensors.push_back({"ffn_gate_up_exps.weight", layer, index, "", {gate.rows + up.rows, gate.columns}, {gate, up}});
      tensors.push_back({"ffn_down_exps.weight", layer, index, "", {down.rows, down.columns}, {down}});
    }
  }

 private:
  std::map<std::string, std::map<uint32_t, Matrix>> matrices_;
};

// Loading the model has checked the shapes of only those tensors that its plan reads.
void check_shape(const SourceTensor& tensor) {
  const auto is_odd = [&](const Matrix& piece) {
    return piece.rows == 0 || piece.rows != tensor.pieces[0].rows || piece.columns != tensor.columns();
  };
  const auto covers = [](const std::vector<uint32_t>& order, uint64_t count) {
    return order.empty() || (order.size() == count && std::ranges::max(order) < count);
  };
  if (std::ranges::any_of(tensor.pieces, is_odd) ||
      tensor.columns() != (tensor.shape.size() > 1 ? tensor.shape.back() : 1) ||
      !covers(tensor.row_order, tensor.rows()) || !covers(tensor.column_order, tensor.columns())) {
    refuse_shape(tensor.name);
  }
}

void add_rope_divisors(const Checkpoint& checkpoint, const Model& model, std::vector<SourceTensor>& tensors) {
  std::vector<float> divisors = rope_divisors(checkpoint, model);
  if (divisors.empty()) return;
  tensors.push_back({.role = "rope_freqs.weight", .shape = {divisors.size()}});
  tensors.back().pieces = {float_matrix(std::move(divisors), 1)};
}

}  // namespace

bool SourceTensor::is_matrix() const {
  return shape.size() > 1 && !is("ssm_conv1d") && !role.starts_with("ffn_gate_inp");
}

bool SourceTensor::write_row(uint64_t row, std::span<float> scratch, std::byte* bytes) const {
  if (!row_order.empty()) row = row_order[row];
  const Matrix& piece = pieces[row / pieces[0].rows];
  row %= piece.rows;
  if (piece.type == type && !is_float(type) && column_order.empty() && !piece.input_scales) {
    std::memcpy(bytes, piece.row(row), piece.row_bytes());  // requantising could only lose accuracy
    return true;
  }

  std::span<float> weights = scratch.first(piece.columns);
  decode_row(piece, row, weights);
  if (!column_order.empty()) {
    const std::span<float> moved = scratch.last(piece.columns);
    std::ranges::transform(column_order, moved.begin(), [&](uint32_t column) { return weights[column]; });
    weights = moved;
  }
  const float limit = type == WeightType::F32 ? std::numeric_limits<float>::max() : kLargestHalf;
  if (!std::ranges::all_of(weights, [=](float weight) { return std::fabs(weight) <= limit; })) return false;
  encode_weights(type, weights, bytes);
  return true;
}

std::vector<SourceTensor> source_tensors(const Checkpoint& checkpoint, const Model& model, Container container) {
  const bool from_gguf = checkpoint.container() == Container::Gguf;
  const bool to_gguf = container == Container::Gguf;
  std::vector<SourceTensor> tensors;
  std::map<uint32_t, Experts> experts;
  for (const PlainTensor& stored : plain_tensors(checkpoint, is_qwen35(model))) {
    const auto place = from_gguf ? place_in_gguf(stored.name) : place_in_folder(stored.name, model);
    if (!place) continue;
    if (place->layer && place->role.ends_with("_exps.weight")) {
      experts[*place->layer].add(stored, *place);
    } else {
      tensors.push_back(plain_tensor(stored, *place));
    }
  }
  for (auto& [layer, held] : experts) to_gguf ? held.stack(layer, tensors) : held.separate(layer, tensors);
  if (to_gguf && !from_gguf) add_rope_divisors(checkpoint, model, tensors);

  for (SourceTensor& tensor : tensors) {
    const TensorPlace place{tensor.role, tensor.layer, tensor.expert};
    tensor.name = to_gguf ? name_in_gguf(place) : name_in_folder(place, model);
    if (from_gguf != to_gguf) change_conventions(tensor, model, to_gguf);
    check_shape(tensor);
    if (!to_gguf && tensor.is("ssm_conv1d")) tensor.shape.insert(tensor.shape.begin() + 1, 1);
    if (!to_gguf && tensor.is("ffn_gate_inp_shexp")) tensor.shape.insert(tensor.shape.begin(), 1);
  }
  std::erase_if(tensors, [](const SourceTensor& tensor) { return tensor.name.empty(); });
  std::ranges::sort(tensors, {}, [](const SourceTensor& t) { return std::tie(t.layer, t.expert, t.role); });
  return tensors;
}

bool is_tied(std::span<const SourceTensor> tensors) {
  return std::ranges::none_of(tensors, [](const SourceTensor& tensor) { return tensor.is("output"); });
}

}  // namespace ridge
