// Writes a GGUF's header.

#include <algorithm>
#include <map>
#include <set>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "convert/conventions.h"
#include "convert/headers.h"
#include "convert/shared_settings.h"
#include "format/gguf.h"
#include "text/bpe/definition.h"
#include "text/template_source.h"

namespace ridge {
namespace {

constexpr uint32_t kVersion = 3;
constexpr uint32_t kAlignment = 32;
constexpr uint32_t kQuantisationVersion = 2;

enum TokenType : int32_t { kNormal = 1, kControl = 3, kUserDefined = 4, kUnused = 5 };

template <class T>
constexpr GgufValueType kTypeOf = GgufValueType::Text;
template <>
constexpr GgufValueType kTypeOf<bool> = GgufValueType::Flag;
template <>
constexpr GgufValueType kTypeOf<uint32_t> = GgufValueType::U32;
template <>
constexpr GgufValueType kTypeOf<int32_t> = GgufValueType::I32;
template <>
constexpr GgufValueType kTypeOf<float> = GgufValueType::F32;

template <class T>
std::string encoded(const T& value) {
  if constexpr (kTypeOf<T> == GgufValueType::Text) {
    return bytes_of<uint64_t>(std::string_view(value).size()).append(value);
  } else {
    return bytes_of(value);
  }
}

class Keys {
 public:
  template <class T>
  void set(std::string_view key, const T& value) {
    set_stored(key, bytes_of(kTypeOf<T>) + encoded(value));
  }

  template <class T>
  void set(std::string_view key, const std::vector<T>& values) {
    std::string bytes = bytes_of(GgufValueType::List) + bytes_of(kTypeOf<T>) + bytes_of<uint64_t>(values.size());
    for (const auto& value : values) bytes += encoded<T>(value);
    set_stored(key, std::move(bytes));
  }

  void set_stored(std::string_view key, std::string bytes) { values_[std::string(key)] = std::move(bytes); }

  uint64_t size() const { return values_.size(); }

  void append_to(std::string& bytes) const {
    for (const auto& [key, value] : values_) bytes.append(encoded(key)).append(value);
  }

 private:
  std::map<std::string, std::string> values_;
};

void copy_keys(const Checkpoint& checkpoint, Keys& keys) {
  const ModelFile file(checkpoint.path());
  for (const auto& [name, typed_value] : stored_gguf_keys(file)) {
    const bool describes_file =
        name == "general.alignment" || name.starts_with("split.") || name.starts_with("quantize.");
    if (!describes_file) keys.set_stored(name, std::string(typed_value));
  }
}

void add_layer_kinds(const SharedSettings& shared, uint32_t layers, const std::string& prefix, Keys& keys) {
  const uint32_t interval = std::ranges::find(shared.recurrent, false) - shared.recurrent.begin() + 1;
  bool regular = true;
  for (uint32_t l = 0; l < layers; ++l) regular &= shared.recurrent[l] == ((l + 1) % interval != 0);
  if (regular) {
    keys.set(prefix + "full_attention_interval", interval);
  } else {
    keys.set(prefix + "attention.recurrent_layers", shared.recurrent);
  }
}

void add_settings(const SharedSettings& shared, const Model& model, Keys& keys) {
  keys.set("general.architecture", model.architecture);
  keys.set("general.type", "model");
  const std::string prefix = model.architecture + '.';
  const auto set = [&](std::string_view key, const auto& value) { keys.set(prefix + std::string(key), value); };
  set("block_count", model.layers + shared.draft_layers);
  if (shared.draft_layers > 0) set("nextn_predict_layers", shared.draft_layers);
  for (const auto& [names, count] : shared.counts) set(names.gguf, count);
  set("attention.value_length", shared.head_size);
  set("attention.layer_norm_rms_epsilon", shared.epsilon);

  set("rope.dimension_count", shared.turned_values);
  for (const auto& [names, value] : shared.rope_reals) set(names.gguf, static_cast<float>(value));
  if (shared.rope_kind != "default") set("rope.scaling.type", shared.rope_kind);
  if (shared.original_context) set("rope.scaling.original_context_length", *shared.original_context);

  if (is_qwen35(model)) {
    std::vector<int32_t> sections(shared.rope_sections.begin(), shared.rope_sections.end());
    sections.resize(4);
    set("rope.dimension_sections", sections);
    add_layer_kinds(shared, model.layers, prefix, keys);
  }
  if (const auto* op = find_op<DeltaNet>(model)) set("ssm.inner_size", op->value_heads * op->value_size);

  for (const auto& [names, value] : shared.sampling) {
    keys.set(format_text("general.sampling.{}", names.gguf), static_cast<float>(value));
  }
  if (model.sampling.top_k) keys.set("general.sampling.top_k", static_cast<int32_t>(*model.sampling.top_k));
}

// A GGUF has a token for every row of the embedding.
void add_tokens(const BpeDefinition& definition, uint32_t rows, Keys& keys) {
  if (definition.tokens.size() > rows) {
    throw InputError("the tokenizer has {} tokens but the model only {}; use the tokenizer that belongs to it",
                     definition.tokens.size(), rows);
  }
  std::vector<std::string> tokens = definition.tokens;
  tokens.resize(rows);
  std::vector<int32_t> types(rows, kNormal);
  for (const AddedToken& added : definition.added) {
    tokens[added.id] = added.text;
    types[added.id] = added.is_control ? kControl : kUserDefined;
  }
  for (uint32_t id = 0; id < rows; ++id) {
    if (!tokens[id].empty()) continue;
    tokens[id] = format_text("[PAD{}]", id);
    types[id] = kUnused;
  }
  keys.set("tokenizer.ggml.tokens", tokens);
  keys.set("tokenizer.ggml.token_type", types);

  std::vector<std::string> merges;
  merges.reserve(definition.merges.size());
  for (const auto& [left, right] : definition.merges) merges.push_back(format_text("{} {}", left, right));
  keys.set("tokenizer.ggml.merges", merges);
}

void add_tokenizer(const Checkpoint& checkpoint, const Model& model, Keys& keys) {
  const BpeDefinition definition = read_tokenizer(checkpoint);
  const std::optional<std::string_view> pretokenizer = gguf_pretokenizer(definition);
  if (!pretokenizer) {
    throw InputError(
        "the tokenizer of {} splits text in a way for which GGUF has no name; run it as it is, or write MQ4",
        printable_path(checkpoint.path()));
  }
  keys.set("tokenizer.ggml.model", "gpt2");
  keys.set("tokenizer.ggml.pre", *pretokenizer);
  if (definition.applies_nfc) keys.set("tokenizer.ggml.normalizer.nfc", true);
  add_tokens(definition, model.vocabulary_size, keys);
  keys.set("tokenizer.ggml.add_bos_token", definition.adds_bos);
  if (definition.bos) keys.set("tokenizer.ggml.bos_token_id", *definition.bos);

  std::vector<uint32_t> stops = definition.stop_tokens;
  if (definition.eos) stops.insert(stops.begin(), *definition.eos);
  const std::set<int32_t> all_stops(stops.begin(), stops.end());
  for (const char* name : {"eos", "eot", "eom"}) {
    if (stops.empty()) break;
    const uint32_t token = stops[0];
    keys.set(format_text("tokenizer.ggml.{}_token_id", name), token);
    std::erase(stops, token);
  }
  if (!stops.empty()) keys.set("tokenizer.ggml.eos_token_ids", std::vector(all_stops.begin(), all_stops.end()));
  if (const std::vector<uint32_t>& barred = model.suppressed_tokens; !barred.empty()) {
    keys.set("tokenizer.ggml.suppress_tokens", std::vector<int32_t>(barred.begin(), barred.end()));
  }

  if (const auto source = find_template(checkpoint, kDefaultTemplate)) keys.set("tokenizer.chat_template", *source);
  if (const auto source = find_template(checkpoint, kToolTemplate)) {
    keys.set(format_text("tokenizer.chat_template.{}", kToolTemplate), *source);
    keys.set("tokenizer.chat_templates", std::vector{kToolTemplate});
  }
}

}  // namespace

Header gguf_header(const Checkpoint& checkpoint, const Model& model, const Recipe& recipe,
                   std::span<const SourceTensor> tensors) {
  Keys keys;
  if (checkpoint.container() == Container::Gguf) {
    copy_keys(checkpoint, keys);
  } else {
    add_settings(read_shared_settings(checkpoint, model, tensors), model, keys);
    add_tokenizer(checkpoint, model, keys);
  }
  keys.set("general.file_type", recipe.file_type);
  keys.set("general.quantization_version", kQuantisationVersion);

  std::string bytes = "GGUF" + bytes_of(kVersion) + bytes_of<uint64_t>(tensors.size()) + bytes_of(keys.size());
  keys.append_to(bytes);
  uint64_t offset = 0;
  for (const SourceTensor& tensor : tensors) {
    bytes += encoded(tensor.name) + bytes_of<uint32_t>(tensor.shape.size());
    for (size_t i = tensor.shape.size(); i-- > 0;) bytes += bytes_of(tensor.shape[i]);
    bytes += bytes_of(tensor.type) + bytes_of(offset);
    offset += round_up(tensor.bytes(), kAlignment);
  }
  bytes.resize(round_up(bytes.size(), kAlignment));
  return {std::move(bytes), kAlignment};
}

}  // namespace ridge
