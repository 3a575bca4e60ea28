// Reads a tokenizer from a GGUF's keys.

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/printable.h"
#include "format/checkpoint.h"
#include "text/bpe/definition.h"
#include "text/bpe/markers.h"
#include "text/bpe/pretokenizers.h"

namespace ridge {
namespace {

enum TokenType : int64_t { kNormal = 1, kUnknown = 2, kControl = 3, kUserDefined = 4, kUnused = 5 };

constexpr std::string_view kPrependScheme = "tokenizer.ggml.metaspace.prepend_scheme";

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return static_cast<uint8_t>(byte) < 0x80; });
}

void read_tokens(const Metadata& metadata, BpeDefinition& definition) {
  const auto texts = metadata.texts("tokenizer.ggml.tokens");
  const auto types = metadata.integers("tokenizer.ggml.token_type");
  if (texts.empty() || (!types.empty() && types.size() != texts.size())) {
    throw InputError("the tokenizer has {} tokens and {} token types; download the model again", texts.size(),
                     types.size());
  }
  definition.tokens.resize(texts.size());
  for (uint32_t id = 0; id < texts.size(); ++id) {
    int64_t type = types.empty() ? kNormal : types[id];
    if (type == kUnused && is_known_marker(texts[id])) type = kControl;
    const bool is_added = type == kUnknown || type == kControl || type == kUserDefined;
    const bool is_control = type != kUserDefined || looks_like_control(texts[id]);
    if (is_added) definition.added.push_back({std::string(texts[id]), id, is_control});
    // An added token is stored as plain text, which matches the byte-level alphabet only for ASCII.
    if (type != kUnused && (!is_added || definition.alphabet == Alphabet::Pieces || is_ascii(texts[id])))
      definition.tokens[id] = texts[id];
  }
}

[[noreturn]] void refuse_key(std::string_view key) {
  throw InputError("the tokenizer sets {}, which is not supported; use another model", printable(key));
}

void read_normaliser(const Metadata& metadata, BpeDefinition& definition) {
  constexpr std::string_view kNfc = "tokenizer.ggml.normalizer.nfc";
  definition.applies_nfc = metadata.flag(kNfc).value_or(false);
  for (const auto& [key, value] : metadata.entries()) {
    const bool rewrites_text = (key.starts_with("tokenizer.ggml.normalizer.") && key != kNfc) ||
                               key == "tokenizer.ggml.remove_extra_whitespaces";
    if (rewrites_text && value != Metadata::Value(false)) refuse_key(key);
    if (key == "tokenizer.ggml.precompiled_charsmap" && !metadata.integers(key).empty()) refuse_key(key);
  }
}

void read_byte_level(const Metadata& metadata, BpeDefinition& definition) {
  if (metadata.text(kPrependScheme).value_or("never") != "never") refuse_key(kPrependScheme);
  std::string_view name = metadata.text("tokenizer.ggml.pre").value_or("");
  if (name.empty() || name == "default") name = pretokenizer_of_vocabulary(definition).value_or("default");
  const Pretokenizer preset = find_pretokenizer(name);
  for (const std::string& pattern : preset.patterns) definition.splits.push_back({pattern});
  definition.ignores_merges = preset.ignores_merges;
  definition.adds_bos = metadata.flag("tokenizer.ggml.add_bos_token").value_or(preset.adds_bos);
}

SpacePrefix read_space_prefix(const Metadata& metadata, bool is_usual) {
  const std::optional<bool> adds = metadata.flag("tokenizer.ggml.add_space_prefix");
  const std::optional<std::string_view> scheme = metadata.text(kPrependScheme);
  if (scheme && adds != false) return space_prefix_named(*scheme);
  return adds.value_or(is_usual) ? SpacePrefix::Always : SpacePrefix::Never;
}

// The model "llama" merges by score, and "gemma4" by rank and within lines. Ollama's files say "llama" for both, and
// omit that Gemma adds no leading space.
void read_pieces(const Metadata& metadata, std::string_view model, BpeDefinition& definition) {
  const std::string_view architecture = metadata.text("general.architecture").value_or("");
  const bool is_ranked = model == "gemma4" || metadata.text("tokenizer.ggml.pre") == "gemma4" ||
                         (architecture == "gemma4" && !definition.merges.empty());
  definition.space_prefix = read_space_prefix(metadata, !is_ranked && !architecture.starts_with("gemma"));
  // Early Gemma 4 files say that no BOS is wanted, but the model fails without one.
  definition.adds_bos = is_ranked || metadata.flag("tokenizer.ggml.add_bos_token").value_or(true);
  if (is_ranked) {
    definition.splits.push_back({R"(\n+)"});
    definition.keeps_newlines = true;
    return;
  }
  definition.scores = metadata.reals("tokenizer.ggml.scores");
  if (definition.scores.size() != definition.tokens.size() ||
      std::ranges::any_of(definition.scores, [](double score) { return std::isnan(score); })) {
    throw InputError("the tokenizer lacks a score for some tokens; download the model again");
  }
}

void read_special_ids(const Metadata& metadata, BpeDefinition& definition) {
  // Converters write -1 or 2^32 - 1 for a token that the model lacks. The oldest files omit the key, and mean the usual
  // id.
  const auto named = [&](std::string_view name, std::string_view usual = "") -> std::optional<uint32_t> {
    const std::optional<int64_t> id = metadata.integer(format_text("tokenizer.ggml.{}_token_id", name));
    if (id == -1 || id == UINT32_MAX) return std::nullopt;
    if (id) return checked_token_id(*id, definition.tokens.size());
    if (usual.empty() || definition.scores.empty()) return std::nullopt;
    const auto token = std::ranges::find(definition.added, usual, &AddedToken::text);
    return token != definition.added.end() && token->is_control ? std::optional(token->id) : std::nullopt;
  };
  definition.bos = named("bos", "<s>");
  definition.eos = named("eos", "</s>");
  for (const std::string_view name : {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto id = named(name)) definition.stop_tokens.push_back(*id);
  }
  definition.add_stop_tokens(metadata.integers("tokenizer.ggml.eos_token_ids"));
}

}  // namespace

bool has_gguf_tokenizer(const Checkpoint& checkpoint) {
  return checkpoint.container() == Container::Gguf ||
         (checkpoint.container() == Container::Hfq && checkpoint.metadata().contains("tokenizer.ggml.model"));
}

BpeDefinition read_gguf_tokenizer(const Checkpoint& checkpoint) {
  const Metadata& metadata = checkpoint.metadata();
  const std::string_view model = metadata.text("tokenizer.ggml.model").value_or("none");
  if (model == "none" || model == "no_vocab") {
    throw InputError("{} has no tokenizer; use a model that has one", checkpoint.path().string());
  }
  if (model != "gpt2" && model != "llama" && model != "gemma4") {
    throw InputError("the tokenizer '{}' is not supported; use a model with byte-level or SentencePiece BPE",
                     printable(model));
  }
  BpeDefinition definition{.alphabet = model == "gpt2" ? Alphabet::Bytes : Alphabet::Pieces};
  read_tokens(metadata, definition);
  const auto merges = metadata.texts("tokenizer.ggml.merges");
  definition.merges.reserve(merges.size());
  for (const std::string_view merge : merges) definition.add_merge(merge);
  read_normaliser(metadata, definition);
  if (definition.alphabet == Alphabet::Bytes) {
    read_byte_level(metadata, definition);
  } else {
    read_pieces(metadata, model, definition);
  }
  read_special_ids(metadata, definition);
  return definition;
}

}  // namespace ridge
