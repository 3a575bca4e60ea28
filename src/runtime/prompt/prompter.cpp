#include "runtime/prompt/prompter.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "base/setting.h"
#include "engine/sequence.h"

namespace ridge {
namespace {

// A control token this soon after one that opens a message belongs to the same heading.
constexpr uint32_t kLongestHeading = 8;

ReplyRules rules_for(const Request& request) {
  ReplyRules rules{.tool_choice = request.tool_choice, .parallel_calls = request.parallel_calls, .stop = request.stop};
  for (const Function& tool : request.tools) {
    if (request.required_tool.value_or(tool.name) == tool.name)
      rules.tools.push_back({tool.name, tool.parameters.dump(), tool.strict});
  }
  if (request.required_tool && rules.tools.empty()) {
    throw InputError("tool_choice names '{}', which is not among the tools; declare it",
                     printable(*request.required_tool));
  }
  if (!request.schema.is_null()) rules.schema = request.schema.dump();
  rules.strict_schema = request.strict_schema;
  return rules;
}

uint32_t tokens_within(size_t bytes, std::span<const uint32_t> tokens, const Tokenizer& tokenizer) {
  uint32_t count = 0;
  for (size_t sum = 0; count < tokens.size(); ++count) {
    sum += tokenizer.bytes(tokens[count]).size();
    if (sum > bytes) break;
  }
  return count;
}

}  // namespace

NoChatTemplate::NoChatTemplate() : InputError("this model has no chat template; give {} FILE", Setting::Template) {}

Prompter::Prompter(Tokenizer tokenizer, std::optional<ChatRenderer> renderer)
    : tokenizer_(std::move(tokenizer)), renderer_(std::move(renderer)) {}

void Prompter::require_chat() const {
  if (!renderer_) throw NoChatTemplate();
  renderer_->require_usable();
}

Prepared Prompter::prepare_chat(const Request& request) const {
  require_chat();
  const RenderedChat chat = renderer_->render(request);
  Prepared prepared{.text = chat.text.str(),
                    .rules = rules_for(request),
                    .thinks = chat.thinks,
                    .thinking_budget = chat.forbids_thought ? 0 : request.thinking_budget};
  prepared.rules.call_format = chat.calls;
  prepared.rules.thought = chat.thought;
  prepared.rules.thought_tags = chat.thought_tags;

  Prompt& prompt = prepared.prompt;
  prompt.tokens = tokenizer_.encode(chat.text);
  tokenizer_.ensure_bos(prompt.tokens);
  prompt.stable_length = tokens_within(chat.stable_bytes, prompt.tokens, tokenizer_);
  return prepared;
}

Prepared Prompter::prepare_raw(const Request& request) const {
  Prepared prepared{.rules = rules_for(request)};
  if (request.raw_tokens) {
    prepared.prompt.tokens = *request.raw_tokens;
    for (const uint32_t token : prepared.prompt.tokens) prepared.text += tokenizer_.bytes(token);
  } else {
    prepared.text = request.raw_text.value_or("");
    prepared.prompt.tokens = tokenizer_.encode(prepared.text);
  }
  return prepared;
}

// Read from the tokens, so that it holds for any template and for raw prompts too.
std::vector<uint32_t> Prompter::boundaries(std::span<const uint32_t> tokens) const {
  std::vector<uint32_t> found;
  uint32_t heading_end = kLongestHeading;
  for (uint32_t i = 0; i < tokens.size(); ++i) {
    if (!tokenizer_.is_control(tokens[i]) || is_inner_tag(tokenizer_.bytes(tokens[i]))) continue;
    if (tokenizer_.is_stop(tokens[i])) {
      heading_end = 0;
    } else if (i >= heading_end) {
      found.push_back(i);
      heading_end = i + kLongestHeading;
    }
  }
  return found;
}

Prepared Prompter::prepare(const Request& request) const {
  Prepared prepared = request.raw_tokens || request.raw_text ? prepare_raw(request) : prepare_chat(request);
  const std::vector<uint32_t>& tokens = prepared.prompt.tokens;
  if (tokens.empty()) throw InputError("the prompt is empty; give some text");
  const std::string_view first = tokenizer_.bytes(tokens.front());
  if (tokens.front() == tokenizer_.bos() && !prepared.text.starts_with(first)) prepared.text.insert(0, first);
  prepared.prompt.boundaries = boundaries(tokens);
  prepared.max_tokens = request.max_tokens;
  return prepared;
}

// A template may rewrite the last turn once another follows, as by dropping the opening of the thought. Rendering a
// made-up next turn finds the place without knowing the template.
uint32_t Prompter::start_of_next_turn(Request request, std::span<const uint32_t> tokens) const {
  request.messages.insert(request.messages.end(), {{Role::Assistant, "A"}, {Role::User, "B"}});
  try {
    const size_t shared = common_prefix(tokens, prepare(request).prompt.tokens);
    return std::max<size_t>(shared, 1) - 1;  // the last token may merge with the real reply's first
  } catch (const InputError&) {
    return 0;  // the template takes no next turn
  }
}

}  // namespace ridge
