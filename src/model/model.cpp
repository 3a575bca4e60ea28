#include "model/model.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/printable.h"
#include "base/setting.h"
#include "model/architectures.h"
#include "model/block_drafter.h"
#include "model/foreign_settings.h"
#include "model/gemma.h"
#include "model/mtp.h"
#include "model/pooling.h"
#include "model/sampling_defaults.h"

namespace ridge {
namespace {

struct Architecture {
  std::string_view name;        // general.architecture
  std::string_view model_type;  // a folder's; "_text" follows it in the text-only form of a multimodal model
  Plan (*plan)(const Settings&, const Shape&, Weights&);
  Shape (*shape)(const Settings&);
  std::span<const Names> own_keys;  // which `shape` and the check for foreign settings do not see
  ModeSampling modes;
  Plan (*plan_with_head)(const Settings&, const Shape&, Weights&, const DraftHead*) = nullptr;
  Plan (*plan_vector)(const Settings&, const Shape&, Weights&, const VectorHead&) = nullptr;

  bool is_encoder() const { return plan == nullptr; }
};

Shape dense(const Settings& settings) { return read_shape(settings, false); }
Shape with_experts(const Settings& settings) { return read_shape(settings, true); }
Shape windowed(const Settings& settings) { return read_windowed_shape(settings, false); }
Shape windowed_with_experts(const Settings& settings) { return read_windowed_shape(settings, true); }

template <Shape (*kRead)(const Settings&)>
Shape gated(const Settings& settings) {
  Shape shape = kRead(settings);
  shape.gated_queries = true;
  return shape;
}

constexpr ModeSampling kQwenModes{.thinking = {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F},
                                  .direct = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F}};

// A GGUF takes the first row with its name.
constexpr auto kArchitectures = std::to_array<Architecture>({
    {"qwen35", "qwen3_5", plan_qwen35, gated<dense>, {}, kQwenModes, plan_qwen35_with_head},
    {"qwen35moe", "qwen3_5_moe", plan_qwen35, gated<with_experts>, {}, kQwenModes, plan_qwen35_with_head},
    {"qwen4exp", "qwen4_exp", plan_qwen4exp, gated<with_experts>, {}, kQwenModes, plan_qwen4exp_with_head},
    {"qwen3next", "qwen3_next", plan_qwen3next, gated<with_experts>, {}, kQwenModes, plan_qwen3next_with_head},
    {"qwen3", "qwen3", plan_qwen3, dense, {}, kQwenModes, nullptr, plan_qwen3_vector},
    {"qwen3moe", "qwen3_moe", plan_qwen3, with_experts, {}, kQwenModes},
    {"qwen2", "qwen2", plan_qwen2, dense},
    {"llama", "llama", plan_llama, dense},
    {"llama", "mistral", plan_llama, read_mistral_shape},
    {"llama", "idefics3", plan_llama, read_idefics_shape},
    {"llama", "smolvlm", plan_llama, read_idefics_shape},
    {"mistral3", "mistral3", plan_mistral3, read_mistral3_shape, kMistral3Keys},
    {"mistral3", "ministral3", plan_mistral3, read_mistral3_shape, kMistral3Keys},
    {"muse-glimmer", "muse_glimmer", plan_muse_glimmer, windowed, kMuseGlimmerKeys},
    {"gemma3", "gemma3", plan_gemma3, read_gemma_shape},
    {"gemma4", "gemma4", plan_gemma4, read_gemma_shape},
    {"gemma4", "gemma4_unified", plan_gemma4, read_gemma_shape},
    {"gpt-oss", "gpt_oss", plan_gpt_oss, windowed_with_experts, kGptOssKeys},
    {"gptoss", "gpt_oss", plan_gpt_oss, windowed_with_experts, kGptOssKeys},  // Ollama's
    {.name = "bert", .model_type = "bert", .shape = read_bert_shape, .plan_vector = plan_bert},
    {.name = "nomic-bert", .model_type = "nomic_bert", .shape = read_nomic_bert_shape, .plan_vector = plan_nomic_bert},
});

// Files that are published beside a model and mistaken for it.
[[noreturn]] void refuse_companion(const Checkpoint& checkpoint, std::string_view what) {
  throw InputError("{} is {}, not a whole model; give the model's main GGUF file", printable_path(checkpoint.path()),
                   what);
}

void refuse_companion_by_keys(const Checkpoint& checkpoint) {
  const auto refuse = [&](std::string_view what) { refuse_companion(checkpoint, what); };
  const std::optional<std::string_view> type = checkpoint.metadata().text("general.type");
  if (type == "mmproj" || checkpoint.metadata().text("general.architecture") == "clip") {
    refuse("a vision projector (mmproj)");
  }
  if (type == "adapter") refuse("a LoRA adapter");
  if (type == "imatrix") refuse("an importance matrix");
}

void refuse_companion_by_tensors(const Checkpoint& checkpoint) {
  const auto refuse = [&](std::string_view what) { refuse_companion(checkpoint, what); };
  if (checkpoint.tensors().empty()) refuse("metadata without weights");
  if (checkpoint.tensors().size() == 1 && checkpoint.find(kLayerTable) != nullptr)
    refuse("a table of embeddings (PLE)");
  const auto any_name = [&](auto test) { return std::ranges::any_of(checkpoint.tensors(), test, &Tensor::name); };
  if (any_name([](std::string_view name) { return name.find(".nextn.") != std::string_view::npos; }) &&
      !any_name([](std::string_view name) { return name.starts_with("blk.0."); })) {
    refuse("a multi-token prediction (MTP) head");
  }
}

void refuse_quantised_folder(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  if (metadata.text("model_type") == "gpt_oss" && metadata.text("quantization_config.quant_method") == "mxfp4") return;
  if (metadata.text("quantization_config.quant_method") == "fp8") return;
  for (const auto& [key, value] : checkpoint.metadata().entries()) {
    if (!key.starts_with("quantization_config.")) continue;
    throw InputError("{} is quantised for another engine ({}); use a GGUF of the model, or its unquantised folder",
                     printable_path(checkpoint.path()),
                     printable(checkpoint.metadata().text("quantization_config.quant_method").value_or("unnamed")));
  }
}

// MLX adds the 1 to these models' norms as it saves them. Only its order of the convolution's axes shows that.
void refuse_mlx_folder(const Checkpoint& checkpoint) {
  for (const Tensor& tensor : checkpoint.tensors()) {
    if (!tensor.name.ends_with("linear_attn.conv1d.weight") || tensor.shape.size() != 3 || tensor.shape[2] != 1)
      continue;
    throw InputError(
        "{} was saved by MLX, which changes this model's norms; use a GGUF of the model, or its original folder",
        printable_path(checkpoint.path()));
  }
}

const Architecture& find_architecture(const Checkpoint& checkpoint) {
  const bool gguf = checkpoint.container() == Container::Gguf;
  const std::string_view key = gguf ? "general.architecture" : "model_type";
  const std::optional<std::string_view> name = checkpoint.metadata().text(key);
  if (!name) {
    throw InputError("{} names no architecture in {}; download or convert the model again",
                     printable_path(checkpoint.path()), key);
  }
  std::vector<std::string_view> names;
  for (const Architecture& each : kArchitectures) {
    if (gguf ? name == each.name : name == each.model_type || name == format_text("{}_text", each.model_type))
      return each;
    if (names.empty() || names.back() != each.name) names.push_back(each.name);
  }
  std::string known;
  for (const std::string_view each : names) {
    known += format_text("{}{}", known.empty() ? "" : each == names.back() ? " or " : ", ", each);
  }
  throw InputError("Ridge cannot run the architecture \"{}\"; use a {} model", printable(*name), known);
}

// Also refuses the files that Ridge can tell from their tensors to be no whole model.
const Architecture& checked_architecture(const Checkpoint& checkpoint) {
  refuse_unsupported(checkpoint);
  if (checkpoint.container() == Container::Gguf) refuse_companion_by_tensors(checkpoint);
  refuse_mlx_folder(checkpoint);
  return find_architecture(checkpoint);
}

Model model_of(const Architecture& architecture, const Shape& shape, Weights& weights, Plan plan) {
  weights.refuse_unused();
  return {
      .architecture = std::string(architecture.name),
      .vocabulary_size = weights.embedding().rows,
      .trained_context = shape.context,
      .layers = shape.layers,
      .parameters = weights.parameters_used(),
      .plan = std::move(plan),
  };
}

Model load(const Checkpoint& checkpoint, const DraftHead* head) {
  const Architecture& architecture = checked_architecture(checkpoint);
  require_kind(checkpoint.path().string(), model_kind(checkpoint), ModelKind::Chat);
  if (head != nullptr && architecture.plan_with_head == nullptr) {
    throw InputError("a {} model has no MTP head; leave out {} and {}", architecture.name, Setting::DraftHead,
                     Setting::DraftVocabulary);
  }
  const Settings settings(checkpoint, architecture.name);
  const Shape shape = architecture.shape(settings.except(architecture.own_keys));
  Weights weights(checkpoint, shape);
  Plan plan = head == nullptr ? architecture.plan(settings, shape, weights)
                              : architecture.plan_with_head(settings, shape, weights, head);
  Model model = model_of(architecture, shape, weights, std::move(plan));
  read_sampling(checkpoint, architecture.modes, model);
  return model;
}

}  // namespace

void refuse_unsupported(const Checkpoint& checkpoint) {
  if (is_block_drafter(checkpoint)) {
    throw InputError("{} is a drafter and not a model; give its model, and this with {}",
                     printable_path(checkpoint.path()), Setting::Drafter);
  }
  if (checkpoint.container() == Container::Gguf) refuse_companion_by_keys(checkpoint);
  // An HFQ file may keep the configuration of the quantised folder that it was made from.
  if (checkpoint.container() == Container::Safetensors) refuse_quantised_folder(checkpoint);
  const Architecture& architecture = find_architecture(checkpoint);
  const Settings settings(checkpoint, architecture.name);
  refuse_foreign_settings(settings.except(architecture.own_keys));
  if (!architecture.is_encoder()) refuse_attention_both_ways(settings);
  if (architecture.plan_vector == nullptr && model_kind(checkpoint) != ModelKind::Chat) {
    throw InputError(
        "Ridge runs the architecture \"{}\" only to generate text; embed or rank with a bert, nomic-bert or "
        "qwen3 model",
        architecture.name);
  }
}

Model load_any_model(const Checkpoint& checkpoint, const RankingTokens& tokens) {
  const ModelKind kind = model_kind(checkpoint);
  if (kind == ModelKind::Chat) return load_model(checkpoint);
  const Architecture& architecture = checked_architecture(checkpoint);
  const Settings settings(checkpoint, architecture.name);
  const Shape shape = architecture.shape(settings);
  const bool ranks = kind == ModelKind::Reranking;
  const Pooling usual = !architecture.is_encoder() ? Pooling::Last : ranks ? Pooling::First : Pooling::Mean;
  const VectorHead head{ranks, read_pooling(settings, usual), tokens};
  Weights weights(checkpoint, shape);
  Model model = model_of(architecture, shape, weights, architecture.plan_vector(settings, shape, weights, head));
  model.kind = kind;
  model.pooling = head.pooling;
  model.usual_length = read_usual_length(checkpoint, shape.context);
  return model;
}

Model load_model(const Checkpoint& checkpoint) { return load(checkpoint, nullptr); }

Model load_model(const Checkpoint& checkpoint, const DraftHead& head) { return load(checkpoint, &head); }

}  // namespace ridge
