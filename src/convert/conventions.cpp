#include "convert/conventions.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "format/codecs.h"
#include "format/matrix_views.h"

namespace ridge {
namespace {

using Order = std::vector<uint32_t>;

// Keeps the first `kept` of `count` indices. In each further run, [outer][inner][size] becomes [inner][outer][size], or
// the reverse.
Order transposed(uint32_t count, uint32_t kept, uint32_t outer, uint32_t inner, uint32_t size, bool forwards) {
  if (!forwards) std::swap(outer, inner);
  if (outer == 1 || inner == 1) return {};
  Order order(count);
  std::iota(order.begin(), order.end(), 0);
  for (uint32_t index = kept; index < count; ++index) {
    const uint32_t within = (index - kept) % (outer * inner * size);
    const uint32_t group = within / size;
    order[index] = index - within + (group % outer * inner + group / outer) * size + within % size;
  }
  return order;
}

template <class Change>
void change_values(SourceTensor& tensor, Change change) {
  Matrix& piece = tensor.pieces[0];
  std::vector<float> values(size_t{piece.rows} * piece.columns);
  decode_weights(piece.type, piece.data, values);
  for (float& value : values) value = change(value);
  piece = float_matrix(std::move(values), piece.columns);
}

// GGUF stores the two rows of each RoPE pair next to each other.
void change_llama(SourceTensor& tensor, const Attention& op, bool to_gguf) {
  if (!tensor.role.starts_with("attn_q.") && !tensor.role.starts_with("attn_k.")) return;
  tensor.row_order = transposed(tensor.rows(), 0, 2, op.head_size / 2, 1, to_gguf);
}

// Hugging Face groups the value heads by their key head, while GGUF interleaves them.
void change_delta_net(SourceTensor& tensor, const DeltaNet& op, bool to_gguf) {
  const auto order = [&](uint32_t kept, uint32_t size) {
    if (!to_gguf && op.order == HeadOrder::Grouped) return Order();
    return transposed(kept + op.value_heads * size, kept, op.key_heads, op.value_heads / op.key_heads, size, to_gguf);
  };
  const auto has = [&](std::string_view stem) { return tensor.role.substr(0, tensor.role.find('.')) == stem; };
  if (has("attn_qkv") || has("ssm_conv1d")) tensor.row_order = order(2 * op.key_heads * op.key_size, op.value_size);
  if (has("attn_gate")) tensor.row_order = order(0, op.value_size);
  if (has("ssm_alpha") || has("ssm_beta") || has("ssm_dt") || has("ssm_a")) tensor.row_order = order(0, 1);
  if (has("ssm_out")) tensor.column_order = order(0, op.value_size);
  if (has("ssm_a")) change_values(tensor, [=](float value) { return to_gguf ? -std::exp(value) : std::log(-value); });
}

}  // namespace

void change_conventions(SourceTensor& tensor, const Model& model, bool to_gguf) {
  if (model.architecture == "llama" || is_mistral3(model)) change_llama(tensor, *find_op<Attention>(model), to_gguf);
  if (const auto* op = find_op<DeltaNet>(model)) change_delta_net(tensor, *op, to_gguf);
  if (is_qwen35(model) && tensor.role.ends_with("norm.weight") && !tensor.is("ssm_norm")) {
    change_values(tensor, [=](float value) { return to_gguf ? value + 1 : value - 1; });
  }
}

}  // namespace ridge
