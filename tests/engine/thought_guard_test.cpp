#include "engine/thought_guard.h"

#include <gtest/gtest.h>

#include "fuzz/byte_tokenizer.h"

namespace ridge {
namespace {

// The reply of a model that follows the script, where "$" is the stop token and "x" the next likeliest. After the
// script it would always stop.
std::string reply_to(std::string_view script, ThoughtStart start) {
  const Tokenizer tokenizer = fuzz::byte_tokenizer();
  const uint32_t stop = tokenizer.stop_tokens()[0];
  Sampler sampler({.temperature = 0}, tokenizer.size());
  ThoughtGuard guard(tokenizer, std::string(kThinkTags.ending));
  ReplyParser parser({.call_format = CallFormat::Xml, .thought = start, .tools = {{"f", ""}}});
  std::string reply;
  for (size_t i = 0; i < 100; ++i) {
    const uint32_t wanted = i >= script.size() || script[i] == '$' ? stop : script[i];
    const auto read_logits = [&](std::span<float> logits) {
      std::ranges::fill(logits, 0);
      logits['x'] = 1;
      logits[wanted] = 2;
    };
    const uint32_t token = guard.draw(sampler, {{{wanted, 2}}, 2}, read_logits, parser);
    if (token == stop) break;
    parser.push(tokenizer.bytes(token));
    reply += tokenizer.bytes(token);
  }
  return reply;
}

TEST(ThoughtGuard, DrawsAnotherTokenForAStopInAThought) {
  EXPECT_EQ(reply_to("a$b</think>c$d", ThoughtStart::Open), "axb</think>c");
  EXPECT_EQ(reply_to("<think>$</think>c", ThoughtStart::Unasked), "<think>x</think>c");
}

TEST(ThoughtGuard, LetsAnAnswerOrACallEnd) {
  EXPECT_EQ(reply_to("a$b", ThoughtStart::Optional), "a");
  EXPECT_EQ(reply_to("<think>a$b", ThoughtStart::Never), "<think>a");
  EXPECT_EQ(reply_to("a<function=f></function>$b", ThoughtStart::Open), "a<function=f></function>");
}

TEST(ThoughtGuard, ClosesTheThoughtOfAModelThatKeepsStopping) {
  EXPECT_EQ(reply_to("a", ThoughtStart::Open), "axxx\n</think>\n\nx");
}

}  // namespace
}  // namespace ridge
