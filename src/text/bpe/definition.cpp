#include "text/bpe/definition.h"

#include "base/error.h"

namespace ridge {

void BpeDefinition::add_merge(std::string_view merge) {
  const size_t space = merge.find(' ', 1);
  if (space == std::string_view::npos) {
    throw InputError("merge {} of the tokenizer is not a pair; download the model again", merges.size());
  }
  merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
}

bool looks_like_control(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with('>')) || (text.starts_with('<') && text.ends_with("|>")) ||
         (text.starts_with("<｜") && text.ends_with("｜>"));
}

uint32_t checked_token_id(int64_t id, size_t limit) {
  if (id < 0 || std::cmp_greater_equal(id, limit)) {
    throw InputError("the tokenizer names token {}, outside 0 to {}; download the model again", id, limit - 1);
  }
  return static_cast<uint32_t>(id);
}

BpeDefinition read_tokenizer(const Checkpoint& checkpoint) {
  return has_gguf_tokenizer(checkpoint) ? read_gguf_tokenizer(checkpoint) : read_tokenizer_json(checkpoint);
}

}  // namespace ridge
