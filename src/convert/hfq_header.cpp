// Writes an HFQ file's header.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/printable.h"
#include "convert/conventions.h"
#include "convert/headers.h"
#include "convert/shared_settings.h"
#include "format/hfq.h"
#include "format/json.h"
#include "text/bpe/definition.h"
#include "text/template_source.h"

namespace ridge {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kDataAlignment = 4096;

struct Family {
  std::string_view architecture;
  std::string_view model_type;
  uint32_t id;
};

constexpr std::array<Family, 6> kFamilies{{
    {"llama", "llama", 0},
    {"qwen2", "qwen2", 1},
    {"qwen3", "qwen3", 1},
    {"qwen3moe", "qwen3_moe", 1},
    {"qwen35", "qwen3_5_text", 5},
    {"qwen35moe", "qwen3_5_moe_text", 6},
}};

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

// An empty object if the folder has no such file.
Json read_sidecar(const Checkpoint& checkpoint, std::string_view name) {
  const std::string text = checkpoint.sidecar(name).value_or("{}");
  if (Metadata unused; !flatten_json(text, "", unused)) {
    throw InputError("{} is malformed or too large; download it again", printable_path(checkpoint.path() / name));
  }
  return Json::parse(text);
}

Json configuration(const SharedSettings& shared, const Model& model, const Family& family, bool tied) {
  Json config{{"model_type", family.model_type},
              {"num_hidden_layers", model.layers},
              {"rms_norm_eps", shared.epsilon},
              {"vocab_size", model.vocabulary_size},
              {"tie_word_embeddings", tied}};
  for (const auto& [names, count] : shared.counts) config[names.hugging_face] = count;
  if (config.contains("num_experts")) config["norm_topk_prob"] = true;
  if (shared.draft_layers > 0) config["mtp_num_hidden_layers"] = shared.draft_layers;
  if (const auto* op = find_op<DeltaNet>(model)) config["linear_value_head_dim"] = op->value_size;

  // Readers multiply this fraction by the head size and round down, so an inexact one is made slightly larger.
  const double turned = shared.turned_values + (shared.head_size % shared.turned_values == 0 ? 0 : 1e-6);
  Json rope{{"rope_type", shared.rope_kind}, {"partial_rotary_factor", turned / shared.head_size}};
  for (const auto& [names, value] : shared.rope_reals) rope[names.hugging_face] = value;
  if (shared.original_context) rope["original_max_position_embeddings"] = *shared.original_context;
  if (is_qwen35(model)) {
    rope["mrope_section"] = shared.rope_sections;
    for (uint32_t l = 0; l < model.layers; ++l) {
      config["layer_types"].push_back(shared.recurrent[l] ? "linear_attention" : "full_attention");
    }
  }
  config["rope_theta"] = rope["rope_theta"];  // where older readers look
  config["rope_parameters"] = std::move(rope);
  return config;
}

Json generation_configuration(const SharedSettings& shared, const Model& model, const BpeDefinition& definition) {
  Json config{{"eos_token_id", definition.stop_tokens}};
  if (definition.eos) config["eos_token_id"].push_back(*definition.eos);
  for (const auto& [names, value] : shared.sampling) config[names.hugging_face] = value;
  if (model.sampling.top_k) config["top_k"] = *model.sampling.top_k;
  if (!model.suppressed_tokens.empty()) config["suppress_tokens"] = model.suppressed_tokens;
  return config;
}

std::string token_text(const BpeDefinition& definition, uint32_t id) {
  const auto added = std::ranges::find(definition.added, id, &AddedToken::id);
  return added != definition.added.end() ? added->text : definition.tokens[id];
}

Json post_processor(const BpeDefinition& definition) {
  if (!definition.adds_bos || !definition.bos) return nullptr;
  const std::string bos = token_text(definition, *definition.bos);
  const auto piece = [](const char* kind, std::string_view id) { return Json{{kind, {{"id", id}, {"type_id", 0}}}}; };
  const Json start = piece("SpecialToken", bos);
  return {{"type", "TemplateProcessing"},
          {"single", {start, piece("Sequence", "A")}},
          {"pair", {start, piece("Sequence", "A"), start, piece("Sequence", "B")}},
          {"special_tokens",
           {{bos, {{"id", bos}, {"ids", Json::array({*definition.bos})}, {"tokens", Json::array({bos})}}}}}};
}

// A GGUF's tokenizer as tokenizer.json has it.
std::string tokenizer_json(const BpeDefinition& definition) {
  if (definition.alphabet != Alphabet::Bytes) {
    throw InputError("a GGUF's SentencePiece tokenizer cannot be put into an HFQ file; write a GGUF");
  }
  Json model{{"type", "BPE"}, {"ignore_merges", definition.ignores_merges}, {"merges", Json::array()}};
  Json& vocabulary = model["vocab"];
  for (uint32_t id = 0; id < definition.tokens.size(); ++id) {
    if (!definition.tokens[id].empty()) vocabulary[definition.tokens[id]] = id;
  }
  for (const auto& [left, right] : definition.merges) model["merges"].push_back(format_text("{} {}", left, right));

  Json added = Json::array();
  for (const AddedToken& token : definition.added) {
    vocabulary.emplace(token.text, token.id);  // the tokenizers library would otherwise number it anew
    added.push_back({{"id", token.id},
                     {"content", token.text},
                     {"special", token.is_control},
                     {"single_word", false},
                     {"lstrip", false},
                     {"rstrip", false},
                     {"normalized", false}});
  }

  const Json byte_level{
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  Json steps = Json::array();
  for (const SplitRule& rule : definition.splits) {
    steps.push_back(
        {{"type", "Split"}, {"pattern", {{"Regex", rule.pattern}}}, {"behavior", "Isolated"}, {"invert", false}});
  }
  steps.push_back(byte_level);

  Json root{{"version", "1.0"},
            {"added_tokens", added},
            {"pre_tokenizer", {{"type", "Sequence"}, {"pretokenizers", steps}}},
            {"post_processor", post_processor(definition)},
            {"decoder", byte_level}};
  if (definition.applies_nfc) root["normalizer"] = {{"type", "NFC"}};
  root["model"] = std::move(model);
  return dump(root);
}

// Adds the settings that a folder keeps in separate files.
Json tokenizer_configuration(const Checkpoint& checkpoint, const BpeDefinition& definition) {
  Json config = read_sidecar(checkpoint, "tokenizer_config.json");
  if (definition.bos) config["bos_token"] = token_text(definition, *definition.bos);
  if (definition.eos) config["eos_token"] = token_text(definition, *definition.eos);
  const std::optional<std::string> usual = find_template(checkpoint, kDefaultTemplate);
  if (usual) config["chat_template"] = *usual;
  if (const auto for_tools = find_template(checkpoint, kToolTemplate); usual && for_tools) {
    config["chat_template"] = Json::array({Json{{"name", kDefaultTemplate}, {"template", *usual}},
                                           Json{{"name", kToolTemplate}, {"template", *for_tools}}});
  }
  return config;
}

std::string metadata(const Checkpoint& checkpoint, const Model& model, const Family& family,
                     std::span<const SourceTensor> tensors) {
  const BpeDefinition definition = read_tokenizer(checkpoint);
  Json root{{"tokenizer_config", tokenizer_configuration(checkpoint, definition)}};
  root["tokenizer"] =
      has_gguf_tokenizer(checkpoint) ? tokenizer_json(definition) : *checkpoint.sidecar("tokenizer.json");
  if (checkpoint.container() == Container::Gguf) {
    const SharedSettings shared = read_shared_settings(checkpoint, model, tensors);
    root["config"] = configuration(shared, model, family, is_tied(tensors));
    root["generation_config"] = generation_configuration(shared, model, definition);
  } else {
    root["config"] = read_sidecar(checkpoint, "config.json");
    root["generation_config"] = read_sidecar(checkpoint, "generation_config.json");
  }
  root["architecture"] = root["config"]["model_type"];
  return dump(root);
}

}  // namespace

Header hfq_header(const Checkpoint& checkpoint, const Model& model, std::span<const SourceTensor> tensors) {
  const auto* family = std::ranges::find(kFamilies, model.architecture, &Family::architecture);
  if (family == kFamilies.end()) throw InputError("HFQ files cannot hold {}; write a GGUF", model.architecture);

  const std::string count = bytes_of<uint32_t>(tensors.size());
  std::string body = metadata(checkpoint, model, *family, tensors) + count;
  for (const SourceTensor& tensor : tensors) {
    body += bytes_of<uint16_t>(tensor.name.size()) + tensor.name;
    body += bytes_of(hfq_type_id(tensor.type)) + bytes_of<uint8_t>(tensor.shape.size());
    for (const uint64_t extent : tensor.shape) body += bytes_of<uint32_t>(extent);
    const uint32_t group = info(tensor.type).block_weights;
    body += bytes_of<uint32_t>(group == 1 ? 0 : group) + bytes_of(tensor.bytes());
  }
  const uint64_t data_offset = round_up(kHfqHeaderBytes + body.size(), kDataAlignment);
  std::string bytes = std::string(kHfqMagic) + bytes_of(kHfqVersion) + bytes_of(family->id) + count +
                      bytes_of(kHfqHeaderBytes) + bytes_of(data_offset) + body;
  bytes.resize(data_offset);
  return {std::move(bytes)};
}

}  // namespace ridge
