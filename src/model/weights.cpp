#include "model/weights.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {
namespace {

constexpr uint32_t kMaxVocabulary = 1 << 24;

// A name is one of these, or one of these and ".weight" or ".bias".
constexpr std::array<Names, 34> kTensorNames{{
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"attn_norm", "input_layernorm"},
    {"attn_q", "self_attn.q_proj"},
    {"attn_k", "self_attn.k_proj"},
    {"attn_v", "self_attn.v_proj"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"attn_qkv", "linear_attn.in_proj_qkv"},
    {"attn_gate", "linear_attn.in_proj_z"},
    {"ssm_alpha", "linear_attn.in_proj_a"},
    {"ssm_beta", "linear_attn.in_proj_b"},
    {"ssm_a", "linear_attn.A_log"},
    {"ssm_dt.bias", "linear_attn.dt_bias"},
    {"ssm_conv1d", "linear_attn.conv1d"},
    {"ssm_norm", "linear_attn.norm"},
    {"ssm_out", "linear_attn.out_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_up_exps", "mlp.experts.gate_up_proj"},
    {"ffn_down_exps", "mlp.experts.down_proj"},
    {"ffn_gate_inp_shexp", "mlp.shared_expert_gate"},
    {"ffn_gate_shexp", "mlp.shared_expert.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_expert.up_proj"},
    {"ffn_down_shexp", "mlp.shared_expert.down_proj"},
    {"nextn.eh_proj", "fc"},
    {"nextn.enorm", "pre_fc_norm_embedding"},
    {"nextn.hnorm", "pre_fc_norm_hidden"},
    {"nextn.shared_head_norm", "norm"},
}};

std::string hugging_face_name(std::string_view name, std::span<const Names> own_names) {
  for (const std::span<const Names> table : {own_names, std::span<const Names>(kTensorNames)}) {
    for (const auto& [gguf, hugging_face] : table) {
      if (!name.starts_with(gguf)) continue;
      const std::string_view rest = name.substr(gguf.size());
      if (rest.empty() || rest.starts_with('.')) return std::string(hugging_face) + std::string(rest);
    }
  }
  return std::string(name);
}

// Writers differ in which dimensions of 1 they keep.
std::vector<uint64_t> squeezed(std::vector<uint64_t> shape) {
  std::erase(shape, 1);
  return shape;
}

std::string describe_shape(std::span<const uint64_t> shape) {
  std::string text;
  for (const uint64_t extent : shape) text += format_text("{}{}", text.empty() ? "" : " x ", extent);
  return text.empty() ? "1" : printable(text);
}

std::string label(const PlainTensor& tensor) {
  return printable(tensor.name) + (tensor.stack.empty() ? "" : format_text(" (in {})", printable(tensor.stack)));
}

Matrix view(const PlainTensor& tensor, uint32_t rows, uint32_t columns) {
  Matrix matrix = tensor.as_matrix();
  matrix.rows = rows;
  matrix.columns = columns;
  return matrix;
}

}  // namespace

std::span<const Names> tensor_names() { return kTensorNames; }

std::string Weights::Scope::stored_name(std::string_view name) const {
  return prefix_ + (weights_.from_gguf_ ? std::string(name) : hugging_face_name(name, weights_.own_names_));
}

bool Weights::Scope::contains(std::string_view name) const { return weights_.find(stored_name(name)) != nullptr; }

bool Weights::Scope::is_blank(std::string_view name) const { return weights_.require(stored_name(name)).blank; }

bool Weights::Scope::is_vector(std::string_view stem) const {
  return weights_.require(stored_name(stem) + ".weight").shape.size() == 1;
}

uint32_t Weights::Scope::rows(std::string_view stem, uint32_t limit) const {
  const Tensor& tensor = weights_.require(stored_name(stem) + ".weight");
  if (!tensor.shape.empty() && tensor.shape[0] >= 1 && tensor.shape[0] <= limit) return tensor.shape[0];
  throw InputError("tensor {} is {}, but Ridge needs 1 to {} rows; use another model", tensor.name,
                   describe_shape(tensor.shape), limit);
}

uint32_t Weights::Scope::columns(std::string_view stem) const {
  const Tensor& tensor = weights_.require(stored_name(stem) + ".weight");
  return tensor.shape.empty() ? 1 : std::clamp<uint64_t>(tensor.shape.back(), 1, kMaxWidth);
}

void Weights::Scope::ignore(std::string_view stem) const {
  weights_.ignored_.insert(weights_.find(stored_name(stem) + ".weight"));
}

void Weights::Scope::ignore_all(std::string_view stem) const {
  const std::string start = stored_name(stem);
  for (const PlainTensor& tensor : weights_.tensors_) {
    if (tensor.name.starts_with(start)) weights_.ignored_.insert(&tensor);
  }
}

Matrix Weights::Scope::matrix(std::string_view stem, uint32_t rows, uint32_t columns) const {
  return view(weights_.use(stored_name(stem) + ".weight", {rows, columns}), rows, columns);
}

Matrix Weights::Scope::stack(std::string_view name, uint32_t count, uint32_t rows, uint32_t columns) const {
  return view(weights_.use(stored_name(name), {count, rows, columns}), count * rows, columns);
}

Project::Part Weights::Scope::part(std::string_view stem, uint32_t rows, uint32_t columns) const {
  Project::Part part{matrix(stem, rows, columns)};
  if (const std::string bias = std::string(stem) + ".bias"; contains(bias)) part.bias = floats(bias, {rows});
  return part;
}

std::vector<float> Weights::Scope::floats(std::string_view name, std::initializer_list<uint64_t> shape) const {
  const Tensor& tensor = weights_.use(stored_name(name), shape);
  std::vector<float> values = tensor.floats();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    throw InputError("tensor {} holds values that are not finite; download or convert the model again", tensor.name);
  }
  return values;
}

std::vector<int64_t> Weights::Scope::integers(std::string_view name, uint32_t count) const {
  const Tensor& tensor = weights_.use(stored_name(name), {count});
  std::vector<int64_t> values(count);
  if (tensor.type_name != "I64" || tensor.data.size() != count * sizeof(int64_t)) {
    throw InputError("tensor {} does not hold 64-bit integers; download or convert the model again", tensor.name);
  }
  if (tensor.blank) return std::vector<int64_t>(count, 1);
  std::ranges::copy(tensor.data, std::as_writable_bytes(std::span(values)).begin());
  return values;
}

const Tensor& Weights::Scope::bytes(std::string_view name, std::initializer_list<uint64_t> shape) const {
  const Tensor& tensor = weights_.use(stored_name(name), shape);
  if (tensor.type_name == "U8" && tensor.data.size() == tensor.elements()) return tensor;
  throw InputError("tensor {} does not hold bytes; download or convert the model again", tensor.name);
}

Norm Weights::Scope::norm(std::string_view stem, uint32_t size, float offset) const {
  Norm norm{floats(std::string(stem) + ".weight", {size}), weights_.shape_.epsilon};
  for (float& weight : norm.weight) weight += offset;
  return norm;
}

Weights::Weights(const Checkpoint& checkpoint, const Shape& shape)
    : checkpoint_(checkpoint),
      tensors_(plain_tensors(checkpoint, shape.gated_queries)),
      shape_(shape),
      from_gguf_(checkpoint.container() == Container::Gguf),
      layers_(from_gguf_ ? "blk" : "layers") {
  if (from_gguf_) return;
  root_ = "model.";
  for (const std::string other : {"model.language_model.", "model.text_model.", "language_model.model.", ""}) {
    if (checkpoint.find(other + "embed_tokens.weight") != nullptr) root_ = other;
  }
}

Weights::Weights(const Checkpoint& checkpoint, const Shape& shape, std::vector<PlainTensor> tensors, std::string root)
    : checkpoint_(checkpoint),
      tensors_(std::move(tensors)),
      shape_(shape),
      from_gguf_(true),
      root_(std::move(root)),
      layers_("blk") {}

void Weights::set_layout(std::string_view root, std::string_view layers) {
  if (from_gguf_) return;
  root_ = root;
  layers_ = layers;
}

Weights::Scope Weights::global() { return {*this, root_}; }

Weights::Scope Weights::outside() { return {*this, ""}; }

Weights::Scope Weights::layer(uint32_t index) { return {*this, format_text("{}{}.{}.", root_, layers_, index)}; }

Weights::Scope Weights::draft_layer() { return from_gguf_ ? layer(shape_.layers) : Scope(*this, "mtp.layers.0."); }

Weights::Scope Weights::draft_joint() { return from_gguf_ ? layer(shape_.layers) : Scope(*this, "mtp."); }

Matrix Weights::embedding() {
  const uint64_t rows = require(global().stored_name("token_embd.weight")).elements() / shape_.width;
  return global().matrix("token_embd", std::clamp<uint64_t>(rows, 1, kMaxVocabulary), shape_.width);
}

Matrix Weights::output() {
  const std::string name = from_gguf_                    ? "output.weight"
                           : root_.starts_with("model.") ? "lm_head.weight"
                                                         : "language_model.lm_head.weight";
  const Metadata& metadata = checkpoint_.metadata();
  const bool untied =
      metadata.flag("tie_word_embeddings") == false && metadata.flag("text_config.tie_word_embeddings") != true;
  Matrix table = embedding();
  if (find(name) == nullptr && !untied) return table;
  return view(use(name, {table.rows, table.columns}), table.rows, table.columns);
}

uint64_t Weights::parameters_used() const {
  uint64_t parameters = 0;
  for (const Tensor* tensor : used_) parameters += tensor->name.ends_with("rope_freqs.weight") ? 0 : tensor->elements();
  return parameters;
}

void Weights::refuse_unused() const {
  // Were the setting wrong, the model's last layer would be passed over as if it were an MTP block.
  const std::string joint = format_text("blk.{}.nextn.", shape_.layers);
  const bool has_head =
      !from_gguf_ || std::ranges::any_of(tensors_, [&](const Tensor& each) { return each.name.starts_with(joint); });
  for (const PlainTensor& tensor : tensors_) {
    if (used_.contains(&tensor) || ignored_.contains(&tensor)) continue;
    if (!is_of_draft_layer(tensor.name)) {
      throw InputError(
          "the model has a tensor {} that Ridge would leave out, so its answers would be wrong; use a plain "
          "quantisation of a supported model",
          label(tensor));
    }
    if (has_head) continue;
    throw InputError(
        "the model has nextn_predict_layers = {}, but blk.{} is an ordinary layer and no MTP head; download or "
        "convert the model again",
        shape_.draft_layers, shape_.layers);
  }
}

const PlainTensor* Weights::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors_, name, std::less{}, &Tensor::name);
  return found != tensors_.end() && found->name == name ? &*found : nullptr;
}

const PlainTensor& Weights::require(const std::string& name) const {
  if (const PlainTensor* tensor = find(name)) return *tensor;
  if (name == kLayerTable) {
    throw InputError(
        "{} lacks the tensor {}, and Ridge cannot take it from a second file; convert the model without --no-ple",
        printable_path(checkpoint_.path()), name);
  }
  throw InputError("{} lacks the tensor {}; download or convert the model again", printable_path(checkpoint_.path()),
                   name);
}

const PlainTensor& Weights::use(const std::string& name, std::initializer_list<uint64_t> shape) {
  const PlainTensor& tensor = require(name);
  if (squeezed(tensor.shape) != squeezed(shape)) {
    throw InputError("tensor {} is {}, but the model's settings call for {}; download or convert the model again",
                     label(tensor), describe_shape(tensor.shape), describe_shape(shape));
  }
  used_.insert(&tensor);
  return tensor;
}

bool Weights::is_of_draft_layer(std::string_view name) const {
  if (!from_gguf_) return name.starts_with("mtp.") || name.starts_with("model.mtp.");
  constexpr std::string_view kBlock = "blk.";
  uint32_t block = 0;
  if (name.starts_with(kBlock)) std::from_chars(name.data() + kBlock.size(), name.data() + name.size(), block);
  return block >= shape_.layers && block < shape_.layers + shape_.draft_layers;
}

}  // namespace ridge
