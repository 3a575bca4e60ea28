#include "engine/chat.h"

#include <algorithm>
#include <utility>

#include "engine/thought_guard.h"

namespace ridge {
namespace {

constexpr size_t kLongestPromptEnding = 32;  // in tokens: a thought's tag, and the white space after it

}  // namespace

Reply reply_in_text(Conversation& conversation, const Tokenizer& tokenizer, Turn turn,
                    const std::function<bool(std::string_view)>& on_text) {
  Reply reply;
  const ReplyRules& rules = turn.rules;
  StreamDecoder decoder(tokenizer, rules.starts_text());
  ReplyParser parser(rules);
  ThoughtGuard guard(tokenizer, rules.thought_tags);
  turn.draw = [&](Sampler& sampler, const Candidates& candidates, const Sampler::ReadLogits& read_logits) {
    return guard.draw(sampler, candidates, read_logits, parser);
  };
  const auto pass_on = [&](const std::string& text) {
    parser.push(text);
    reply.text += text;
    return on_text(text);
  };
  turn.stop_tokens = tokenizer.stop_tokens();
  turn.on_token = [&](uint32_t token) {
    reply.tokens.push_back(token);
    return pass_on(decoder.push(token));
  };
  reply.report = conversation.reply(turn);
  pass_on(decoder.finish());
  return reply;
}

std::vector<uint32_t> respell(std::span<const uint32_t> prompt, std::span<const uint32_t> known,
                              const Tokenizer& tokenizer) {
  // Walks both in step by bytes, and remembers the last place where both end a token.
  size_t in_prompt = 0;
  size_t in_known = 0;
  size_t replaced = 0;
  size_t kept = 0;
  std::string prompt_text;
  std::string known_text;
  while (prompt_text.starts_with(known_text) || known_text.starts_with(prompt_text)) {
    if (prompt_text.size() == known_text.size()) {
      replaced = in_prompt;
      kept = in_known;
      prompt_text.clear();
      known_text.clear();
    }
    if (known_text.size() <= prompt_text.size()) {
      if (in_known == known.size()) break;
      known_text += tokenizer.bytes(known[in_known++]);
    } else {
      if (in_prompt == prompt.size()) break;
      const uint32_t token = prompt[in_prompt++];
      // Text that only looks like a control token must not stand in for one.
      if (tokenizer.is_control(token) && token != known[in_known - 1]) break;
      prompt_text += tokenizer.bytes(token);
    }
  }
  std::vector<uint32_t> result(known.begin(), known.begin() + kept);
  result.insert(result.end(), prompt.begin() + replaced, prompt.end());
  return result;
}

Chat::Chat(Tokenizer tokenizer, ChatTemplate chat_template, const std::optional<std::string>& system,
           std::optional<bool> thinking)
    : tokenizer_(std::move(tokenizer)),
      template_(std::move(chat_template)),
      format_(detect_reply_format(template_)),
      thinking_(thinking) {
  template_.require_messages_shown();
  if (system) messages_.push_back({"system", *system});
}

std::vector<uint32_t> Chat::prompt(const std::string& message) const { return encode_with({{"user", message}}); }

ReplyRules Chat::rules(std::span<const uint32_t> prompt) const {
  std::string ending;
  for (const uint32_t token : prompt.last(std::min(prompt.size(), kLongestPromptEnding)))
    ending += tokenizer_.bytes(token);
  return {.thought = thought_start(format_, ending), .thought_tags = format_.thought_tags};
}

bool Chat::thinks(std::span<const uint32_t> prompt) const {
  return format_.thinks && thinking_ != false && rules(prompt).thought != ThoughtStart::Never;
}

// A template may rewrite the last turn once another follows, as by dropping the opening of the thought. Rendering a
// made-up next turn finds the place without knowing the template.
uint32_t Chat::stable_length(const std::string& message, std::span<const uint32_t> prompt) const {
  const size_t shared = common_prefix(prompt, encode_with({{"user", message}, {"assistant", "A"}, {"user", "B"}}));
  return std::max<size_t>(shared, 1) - 1;  // the last token may merge with the real reply's first
}

void Chat::add(const std::string& message, std::span<const uint32_t> prompt, const Reply& reply) {
  messages_.push_back({"user", message});
  messages_.push_back({"assistant", reply.text});
  tokens_.assign(prompt.begin(), prompt.end());
  tokens_.insert(tokens_.end(), reply.tokens.begin(), reply.tokens.end());
}

std::vector<uint32_t> Chat::encode_with(std::initializer_list<ChatMessage> more) const {
  std::vector<ChatMessage> messages = messages_;
  messages.insert(messages.end(), more);
  ChatRequest request = ChatRequest::from_messages(messages);
  if (thinking_) request.set_flag("enable_thinking", *thinking_);
  MarkedText text = template_.render(request);
  // Some templates open a thought whatever they are asked.
  if (thinking_ == false && thought_start(format_, text.str()) == ThoughtStart::Open) {
    text.append(format_.thought_tags.ending);
  }
  std::vector<uint32_t> tokens = tokenizer_.encode(text);
  tokenizer_.ensure_bos(tokens);
  return respell(tokens, tokens_, tokenizer_);
}

}  // namespace ridge
