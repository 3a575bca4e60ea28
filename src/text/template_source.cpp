#include "text/template_source.h"

#include <algorithm>

#include "base/error.h"
#include "format/checkpoint.h"
#include "text/bpe/definition.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace ridge {
namespace {

using jinja::Value;

// llama.cpp and Ollama have these built in, so a file may give only the name, or nothing.
constexpr std::string_view kChatMl =
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt }}";

constexpr std::string_view kGemma =
    "{{ bos_token }}{% for message in messages if message.role != 'system' %}"
    "{{ '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\\n' }}"
    "{{ messages[0].content + '\\n\\n' if loop.first and messages[0].role == 'system' }}"
    "{{ message.content | trim + '<end_of_turn>\\n' }}"
    "{% endfor %}{{ '<start_of_turn>model\\n' if add_generation_prompt }}";

// Ollama keeps the template outside the GGUF. Only its converter writes these keys or omits the norms' epsilon, so a
// base model from llama.cpp's converter is not mistaken for a chat model.
bool is_ollamas_gemma3(const Metadata& metadata) {
  constexpr std::string_view kKeys[] = {"gemma3.mm.tokens_per_image", "gemma3.rope.global.freq_base",
                                        "gemma3.rope.local.freq_base", "tokenizer.ggml.add_padding_token",
                                        "tokenizer.ggml.add_unknown_token"};
  return metadata.text("general.architecture") == "gemma3" &&
         (std::ranges::any_of(kKeys, [&](std::string_view key) { return metadata.contains(key); }) ||
          !metadata.contains("gemma3.attention.layer_norm_rms_epsilon"));
}

// The member `chat_template` is one template, or a list of named ones.
std::optional<std::string> find_in_json(const Checkpoint& checkpoint, std::string_view file, std::string_view name) {
  const auto text = checkpoint.sidecar(file);
  if (!text) return std::nullopt;
  try {
    const Value entry = element_of(parse_json(*text, jinja::Author::Publisher), Value::trusted("chat_template"));
    if (entry.is_text() && name == kDefaultTemplate) return entry.str();
    if (!entry.is_list()) return std::nullopt;
    for (const Value& item : entry.list()) {
      if (element_of(item, Value::trusted("name")) == Value::trusted(name)) {
        return element_of(item, Value::trusted("template")).str();
      }
    }
    return std::nullopt;
  } catch (const jinja::Failure& failure) {
    throw InputError("{} is damaged ({}); download it again", (checkpoint.path() / file).string(),
                     jinja::as_one_line(failure.what()));
  }
}

}  // namespace

std::optional<std::string> find_template(const Checkpoint& checkpoint, std::string_view name) {
  const bool is_default = name == kDefaultTemplate;
  std::optional<std::string> source;
  if (has_gguf_tokenizer(checkpoint)) {
    source = checkpoint.metadata().text(
        format_text("tokenizer.chat_template{}{}", is_default ? "" : ".", is_default ? "" : name));
  } else {
    source = checkpoint.sidecar(is_default ? "chat_template.jinja"
                                           : format_text("additional_chat_templates/{}.jinja", name));
    if (!source) source = find_in_json(checkpoint, "tokenizer_config.json", name);
    if (!source) source = find_in_json(checkpoint, "chat_template.json", name);
  }
  if (!source || source->empty()) {
    return is_default && is_ollamas_gemma3(checkpoint.metadata()) ? std::optional<std::string>(kGemma) : std::nullopt;
  }
  if (*source == "chatml" || *source == "gemma") return std::string(*source == "gemma" ? kGemma : kChatMl);
  return source;
}

}  // namespace ridge
