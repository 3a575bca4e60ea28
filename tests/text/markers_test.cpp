// Turn markers and end tokens, however a file types them, and SentencePiece's leading space.

#include <gtest/gtest.h>

#include <algorithm>

#include "base/text_format.h"
#include "format/checkpoint.h"
#include "text/tokenizer.h"

namespace ridge {
namespace {

using Tokens = std::vector<uint32_t>;

enum Type : int64_t { kNormal = 1, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };
constexpr uint32_t kFirst = 256;

// A GGUF's SentencePiece vocabulary: the bytes, then `texts`, all of one type.
Tokenizer tokenizer_of(const std::vector<std::string_view>& texts, Type type, const Metadata::Entries& keys = {}) {
  Checkpoint::Contents contents;
  Metadata& metadata = contents.metadata;
  std::vector<std::string_view> tokens;
  tokens.reserve(kFirst + texts.size());
  for (uint32_t byte = 0; byte < kFirst; ++byte) tokens.push_back(metadata.keep(format_text("<0x{:02X}>", byte)));
  tokens.insert(tokens.end(), texts.begin(), texts.end());
  std::vector<int64_t> types(kFirst, kByte);
  types.resize(tokens.size(), type);
  for (const auto& [key, value] : keys) metadata.add("tokenizer." + key, value);
  metadata.add("tokenizer.ggml.model", std::string_view("llama"));
  metadata.add("tokenizer.ggml.add_space_prefix", false);
  metadata.add("tokenizer.ggml.scores", std::vector<double>(tokens.size()));
  metadata.add("tokenizer.ggml.tokens", tokens);
  metadata.add("tokenizer.ggml.token_type", types);
  return Tokenizer(Checkpoint(std::move(contents)));
}

// A template's text becomes the token, and a user's does not.
testing::AssertionResult is_marker(const Tokenizer& tokenizer, uint32_t token) {
  const std::string text(tokenizer.bytes(token));
  return testing::AssertionResult(tokenizer.is_control(token) &&
                                  tokenizer.encode(MarkedText::trusted(text)) == Tokens{token} &&
                                  std::ranges::count(tokenizer.encode(MarkedText::from_user(text)), token) == 0)
         << text;
}

TEST(Markers, KnownOnesWorkWithEveryType) {
  const std::vector<std::string_view> endings = {"<|im_end|>",  "<|eot_id|>",    "<end_of_turn>", "<turn|>",
                                                 "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"};
  const std::vector<std::string_view> others = {"<|im_start|>", "<start_of_turn>", "<|turn>", "[INST]", "<｜User｜>"};
  for (const Type type : {kNormal, kControl, kUserDefined, kUnused}) {
    for (const auto& texts : {endings, others}) {
      const Tokenizer tokenizer = tokenizer_of(texts, type);
      for (uint32_t token = kFirst; token < tokenizer.size(); ++token) {
        EXPECT_TRUE(is_marker(tokenizer, token)) << type;
        EXPECT_EQ(tokenizer.is_stop(token), texts == endings) << tokenizer.bytes(token);
      }
    }
  }
}

TEST(Markers, NamedEndsAreMarkersUnlessTheyArePlainText) {
  const int64_t id = kFirst;
  for (const char* key : {"eos_token_id", "eot_token_id", "eom_token_id", "fim_sep_token_id", "eos_token_ids"}) {
    const Metadata::Entries keys{{std::string("ggml.") + key, id}};
    for (const Type type : {kNormal, kUserDefined}) {
      const Tokenizer tokenizer = tokenizer_of({"<over>"}, type, keys);
      EXPECT_TRUE(is_marker(tokenizer, kFirst) && tokenizer.is_stop(kFirst)) << key;
    }
    const Tokenizer plain = tokenizer_of({"\n"}, kNormal, keys);
    EXPECT_TRUE(plain.is_stop(kFirst));
    EXPECT_EQ(plain.encode(MarkedText::from_user("\n")), Tokens{kFirst});
  }
}

TEST(Markers, TheEndOfAMessageStopsNoReplyThatMayHaveSeveral) {
  for (const std::string_view closing : {"<|end|>", "<|eom|>"}) {
    const Metadata::Entries keys{{"ggml.eom_token_id", int64_t{kFirst}}};
    EXPECT_TRUE(tokenizer_of({closing}, kControl).is_stop(kFirst));
    const Tokenizer tokenizer = tokenizer_of({closing, "<|message|>", "<|eot|>", "<|call|>"}, kControl, keys);
    EXPECT_TRUE(std::ranges::equal(tokenizer.stop_tokens(), Tokens{kFirst + 2, kFirst + 3})) << closing;
  }
}

TEST(Markers, ATemplateShowsItsOwn) {
  const std::string_view source =
      "{% if tools %}<tools>{% endif %}{% for m in messages %}<{{ m.role }}>{{ m.content }}[OVER]{% endfor %}<think>";
  for (const Type type : {kNormal, kUserDefined}) {
    const Tokenizer tokenizer =
        tokenizer_of({"<user>", "[OVER]", "<think>", "<tools>", "</s>"}, type, {{"chat_template", source}});
    EXPECT_TRUE(is_marker(tokenizer, kFirst));
    EXPECT_TRUE(is_marker(tokenizer, kFirst + 1));
    for (uint32_t token = kFirst + 2; token < tokenizer.size(); ++token) EXPECT_FALSE(tokenizer.is_control(token));
    EXPECT_TRUE(tokenizer.stop_tokens().empty());
  }
  EXPECT_FALSE(tokenizer_of({"<|>"}, kNormal).is_control(kFirst));
  EXPECT_TRUE(is_marker(tokenizer_of({"[INST]"}, kNormal, {{"chat_template", std::string_view("{% if")}}), kFirst));
}

TEST(SpacePrefix, StartsATextButNeitherAContinuationNorAReply) {
  const std::vector<std::string_view> texts = {"▁", "a", "▁a"};
  const Tokenizer tokenizer = tokenizer_of(texts, kNormal, {{"ggml.add_space_prefix", true}});
  const uint32_t word = kFirst + 2;
  EXPECT_EQ(tokenizer.encode("a"), Tokens{word});
  EXPECT_EQ(tokenizer.encode(""), Tokens{});
  EXPECT_EQ(tokenizer.encode_continuation(MarkedText::trusted("a")), Tokens{kFirst + 1});

  StreamDecoder reply(tokenizer, true);
  EXPECT_EQ(reply.push(word), "a");
  EXPECT_EQ(reply.push(word), " a");
  EXPECT_EQ(StreamDecoder(tokenizer).push(word), " a");
  EXPECT_EQ(StreamDecoder(tokenizer_of(texts, kNormal), true).push(word), " a");
}

}  // namespace
}  // namespace ridge
