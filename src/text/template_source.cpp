#include "text/template_source.h"

#include "base/error.h"
#include "format/checkpoint.h"
#include "text/bpe/definition.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"

namespace ridge {
namespace {

using jinja::Value;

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
  return source && source->empty() ? std::nullopt : source;
}

}  // namespace ridge
