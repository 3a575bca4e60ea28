#include "text/bpe/definition.h"

#include "base/error.h"
#include "base/printable.h"
#include "text/bpe/markers.h"
#include "text/template_source.h"

namespace ridge {
namespace {

// Empty if it cannot be had: raw prompts and a template file work without it.
std::string own_template(const Checkpoint& checkpoint) {
  try {
    return find_template(checkpoint, kDefaultTemplate).value_or("");
  } catch (const InputError&) {
    return "";
  }
}

}  // namespace

void BpeDefinition::add_merge(std::string_view merge) {
  const size_t space = merge.find(' ', 1);
  if (space == std::string_view::npos) {
    throw InputError("merge {} of the tokenizer is not a pair; download the model again", merges.size());
  }
  merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
}

void BpeDefinition::add_stop_tokens(const std::vector<int64_t>& ids) {
  for (const int64_t id : ids) {
    if (id >= 0 && std::cmp_less(id, tokens.size())) stop_tokens.push_back(id);
  }
}

bool looks_like_control(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with('>')) || (text.starts_with('<') && text.ends_with("|>")) ||
         (text.starts_with("<｜") && text.ends_with("｜>"));
}

SpacePrefix space_prefix_named(std::string_view scheme) {
  if (scheme == "never") return SpacePrefix::Never;
  if (scheme == "first") return SpacePrefix::First;
  if (scheme == "always") return SpacePrefix::Missing;
  throw InputError("the tokenizer's prepend_scheme '{}' is not supported; use another model", printable(scheme));
}

uint32_t checked_token_id(int64_t id, size_t limit) {
  if (id < 0 || std::cmp_greater_equal(id, limit)) {
    throw InputError("the tokenizer names token {}, outside 0 to {}; download the model again", id, limit - 1);
  }
  return static_cast<uint32_t>(id);
}

BpeDefinition read_tokenizer(const Checkpoint& checkpoint) {
  BpeDefinition definition =
      has_gguf_tokenizer(checkpoint) ? read_gguf_tokenizer(checkpoint) : read_tokenizer_json(checkpoint);
  make_markers_control_tokens(definition, own_template(checkpoint));
  return definition;
}

}  // namespace ridge
