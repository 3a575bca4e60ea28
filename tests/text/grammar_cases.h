#pragma once

// A small vocabulary, and ways to try a grammar on it.

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"
#include "base/utf8.h"
#include "reply_cases.h"
#include "text/bpe/definition.h"
#include "text/grammar/grammar.h"

namespace ridge::test {

using Texts = std::initializer_list<std::string>;

inline constexpr uint32_t kStop = 256, kControl = 257;

// A byte's token is its value. The longer tokens straddle the borders that masks must get right.
inline const Tokenizer& tokenizer() {
  static const Tokenizer kTokenizer = [] {
    BpeDefinition definition{.splits = {{std::string(kGpt2Pattern)}}};
    for (char32_t byte = 0, spare = 256; byte < 256; ++byte) {
      const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
      unicode::append(definition.tokens.emplace_back(), is_printable ? byte : spare++);
    }
    std::vector<std::string> longer = {"<|im_end|>",
                                       "<|im_start|>",
                                       "<|python_tag|>",
                                       "<think>",
                                       "</think>",
                                       "<tool_call>",
                                       "</tool_call>",
                                       "ab",
                                       "ab",
                                       "abc",
                                       "abcd",
                                       "日本",
                                       "é",
                                       "a\xE6",
                                       "\x97\xA5",
                                       "\":",
                                       "\",",
                                       "\"}",
                                       "a\"",
                                       "{\"",
                                       "\\n",
                                       "\n\n",
                                       ">\n",
                                       "</",
                                       "12",
                                       "0.",
                                       "true",
                                       "path",
                                       "<function=",
                                       "</parameter>\n",
                                       "\n</parameter>\n",
                                       "</function>",
                                       "```",
                                       "`\n",
                                       "[TOOL_CALLS]",
                                       std::string(24, 'a'),
                                       std::string(25, 'a')};
    for (std::string& text : longer) {
      const auto id = static_cast<uint32_t>(definition.tokens.size());
      definition.added.push_back({std::move(text), id, id < kStop + 3});
      definition.tokens.emplace_back();
    }
    return Tokenizer(definition);
  }();
  return kTokenizer;
}

inline std::unique_ptr<Grammar> compile(const ReplyRules& rules) {
  static const GrammarCompiler kCompiler(tokenizer());
  return kCompiler.compile(rules);
}

inline bool allows(const ReplyRules& rules, std::string_view reply) {
  const auto grammar = compile(rules);
  for (const char byte : reply) {
    if (!grammar->accept(static_cast<uint8_t>(byte))) return false;
  }
  return grammar->allows(kStop);
}

inline void expect_rules(const ReplyRules& rules, Texts allowed, Texts barred) {
  for (const std::string& text : allowed) EXPECT_TRUE(allows(rules, text)) << rules.schema.value_or("") << " " << text;
  for (const std::string& text : barred) EXPECT_FALSE(allows(rules, text)) << rules.schema.value_or("") << " " << text;
}

inline void expect_schema(const std::string& schema, Texts allowed, Texts barred) {
  expect_rules({.schema = schema}, allowed, barred);
}

inline std::string grammar_refusal(const ReplyRules& rules) {
  try {
    compile(rules);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no refusal";
}

// Draws tokens from the masks, and holds each mask to allows(). Empty if the reply does not end in time.
inline std::optional<std::string> random_reply(const ReplyRules& rules, std::mt19937& random) {
  const auto grammar = compile(rules);
  StreamDecoder decoder(tokenizer());
  ReplyParser parser(rules);
  std::string reply;
  for (int length = 0; length < 400; ++length) {
    const std::span<const uint32_t> mask = grammar->mask();
    const bool checks = length < 4 || random() % 8 == 0;
    std::vector<uint32_t> tokens;
    for (uint32_t token = 0; token < tokenizer().size(); ++token) {
      const bool is_set = mask[token / 32] >> token % 32 & 1;
      if (checks && is_set != grammar->allows(token)) ADD_FAILURE() << "token " << token << " after " << reply;
      if (is_set) tokens.insert(tokens.end(), token >= kStop ? 10 : 1, token);
    }
    const uint32_t token = tokens.at(random() % tokens.size());
    if (token == kStop && parser.may_end()) return reply + decoder.finish();
    if (token == kStop) continue;
    EXPECT_TRUE(grammar->accept(token));
    const std::string text = decoder.push(token);
    parser.push(text);
    reply += text;
  }
  return std::nullopt;
}

}  // namespace ridge::test
