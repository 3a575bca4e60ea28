#include "text/bpe/pretokenizers.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace ridge {
namespace {

std::vector<Pretokenizer> pretokenizers() {
  const std::string contraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string symbols = R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string gpt2(kGpt2Pattern);
  const std::string qwen35 =
      contraction + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces;
  const std::string qwen2 = contraction + "|" + lead + R"(\p{L}+|\p{N})" + symbols + spaces;
  const std::string llama3 = contraction + "|" + lead + R"(\p{L}+|\p{N}{1,3})" + symbols + spaces;
  const std::string gpt4o = lead + upper + "*" + lower + "+" + contraction + "?|" + lead + upper + "+" + lower + "*" +
                            contraction + R"(?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  const std::string tekken = lead + upper + "*" + lower + "+|" + lead + upper + "+" + lower + "*" +
                             R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  return {
      {{"qwen35"}, {qwen35}},
      {{"qwen2", "deepseek-r1-qwen"}, {qwen2}},
      {{"llama-bpe", "llama3", "llama-v3", "falcon3"}, {llama3}, true, true},
      {{"smaug-bpe", "dbrx"}, {llama3}},
      {{"smollm", "starcoder", "refact"}, {R"(\p{N})", gpt2}},
      {{"gpt-2", "olmo"}, {gpt2}},
      {{"gpt-4o", "llama4"}, {gpt4o}},
      {{"tekken", "pixtral"}, {tekken}, true, true},
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}},
  };
}

}  // namespace

Pretokenizer find_pretokenizer(std::string_view name) {
  std::string known;
  for (const Pretokenizer& preset : pretokenizers()) {
    if (std::ranges::count(preset.names, name) != 0) return preset;
    known += format_text("{}{}", known.empty() ? "" : ", ", preset.names.front());
  }
  throw InputError("the pre-tokenizer '{}' is not supported; use the model's Hugging Face folder, or a model with {}",
                   name, known);
}

// Early Llama 3 files name none, and neither do some of Ollama's.
std::optional<std::string_view> pretokenizer_of_vocabulary(const BpeDefinition& definition) {
  const auto has = [&](uint32_t id, std::string_view text) {
    const auto added = std::ranges::find(definition.added, id, &AddedToken::id);
    return added != definition.added.end() ? added->text == text
                                           : id < definition.tokens.size() && definition.tokens[id] == text;
  };
  if (has(128009, "<|eot_id|>")) return "llama-bpe";
  if (has(200002, "<|return|>")) return "gpt-4o";
  if (has(3, "[INST]") && has(9, "[TOOL_CALLS]")) return "tekken";
  return std::nullopt;
}

std::optional<std::string_view> gguf_pretokenizer(const BpeDefinition& definition) {
  if (definition.alphabet != Alphabet::Bytes) return std::nullopt;
  std::vector<std::string> patterns;
  for (const SplitRule& rule : definition.splits) {
    if (rule.adds_prefix_space) return std::nullopt;
    if (!rule.pattern.empty()) patterns.push_back(rule.pattern);
  }
  // Only a preset's lone pattern is sure to leave no gaps.
  if (patterns.size() > 1 && std::ranges::any_of(definition.splits, &SplitRule::drops_gaps)) return std::nullopt;
  for (const Pretokenizer& preset : pretokenizers()) {
    if (preset.patterns == patterns && preset.ignores_merges == definition.ignores_merges) return preset.names[0];
  }
  return std::nullopt;
}

}  // namespace ridge
