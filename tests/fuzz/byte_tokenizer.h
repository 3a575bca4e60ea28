#pragma once

#include "base/utf8.h"
#include "text/bpe/definition.h"
#include "text/tokenizer.h"

namespace ridge::fuzz {

// A token for each byte, with its value as the id; then a few longer ones, and last the one that ends a reply.
inline BpeDefinition byte_vocabulary() {
  BpeDefinition definition;
  for (char32_t byte = 0, unprintable = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte < 127) || (byte > 160 && byte != 173);
    unicode::append(definition.tokens.emplace_back(), is_printable ? byte : unprintable++);
  }
  definition.tokens.insert(definition.tokens.end(), {"true", "\":", "\",\"", "\"}", "10", "abc", "\\u", "</"});
  for (const char* tag : {"<think>", "</think>", "<tool_call>", "</tool_call>", "<|im_start|>", "<|im_end|>"}) {
    definition.added.push_back({tag, static_cast<uint32_t>(definition.tokens.size()), looks_like_control(tag)});
    definition.tokens.emplace_back();
  }
  return definition;
}

inline Tokenizer byte_tokenizer() { return Tokenizer(byte_vocabulary()); }

}  // namespace ridge::fuzz
