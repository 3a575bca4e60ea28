#include "runtime/prompt/prompter.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "base/setting.h"
#include "engine/cache/state_key.h"
#include "engine/sequence.h"

namespace ridge {
namespace {

// A control token this soon after one that opens a message belongs to the same heading.
constexpr uint32_t kLongestHeading = 8;
// The most that a template puts between the start of a message and its text.
constexpr uint32_t kLongestPreamble = 48;
// The most control tokens that lead an image's rows. One more follows them.
constexpr uint32_t kLongestImageOpening = 2;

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

NoVisionTower::NoVisionTower()
    : InputError("this model reads only text; choose one with a vision tower, or give it its mmproj file") {}

Prompter::Prompter(Tokenizer tokenizer, std::optional<ChatRenderer> renderer, const Metadata& metadata)
    : tokenizer_(std::move(tokenizer)), renderer_(std::move(renderer)), fim_(FimTokens::of(tokenizer_, metadata)) {}

void Prompter::see_with(const std::optional<ImageGeometry>& geometry) {
  if (renderer_) renderer_->see_with(geometry, tokenizer_);
}

void Prompter::require_chat() const {
  if (!renderer_) throw NoChatTemplate();
  renderer_->require_usable();
}

Prepared Prompter::prepare_chat(const Request& request) const {
  require_chat();
  if (!request.images.empty() && !sees()) throw NoVisionTower();
  const RenderedChat chat = renderer_->render(request);
  Prepared prepared{.text = chat.text.str(),
                    .rules = rules_for(request),
                    .thinks = chat.thinks,
                    .thinking_budget = chat.forbids_thought ? 0 : request.thinking_budget,
                    .began = request.began};
  prepared.rules.call_format = chat.calls;
  prepared.rules.thought = chat.thought;
  prepared.rules.thought_tags = chat.thought_tags;
  prepared.rules.messages = chat.messages;

  Prompt& prompt = prepared.prompt;
  prompt.tokens = chat.images.empty() ? tokenizer_.encode(chat.text)
                                      : renderer_->image_writer()->encode(chat.text, chat.images, prompt.images);
  for (const WrittenImage& image : chat.images) prepared.images.push_back(image.file);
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
  if (fills_hole(prepared.prompt.tokens)) prepared.prompt.worth = Worth::Completion;
  return prepared;
}

// Some editors write the FIM tokens themselves.
bool Prompter::fills_hole(std::span<const uint32_t> tokens) const {
  if (!fim_) return false;
  const auto is_marker = [this](uint32_t token) { return fim_->contains(token) || tokenizer_.is_control(token); };
  const auto last = std::find_if(tokens.rbegin(), tokens.rend(), is_marker);
  return last != tokens.rend() && *last == fim_->middle;
}

Prepared Prompter::prepare_infill(const Request& request, uint32_t context) const {
  if (!fim_) {
    throw InputError(
        "this model has no fill-in-the-middle tokens, so it cannot take a 'suffix'; use a model for code, such as "
        "Qwen2.5-Coder");
  }
  const uint32_t room = request.infill->may_trim ? context - std::min(request.max_tokens, context / 4) : UINT32_MAX;
  InfillPrompt made = infill_prompt(*request.infill, *fim_, tokenizer_, room);
  Prepared prepared{
      .prompt = std::move(made.prompt), .rules = rules_for(request), .fim = fim_, .is_trimmed = made.is_trimmed};
  for (const uint32_t token : prepared.prompt.tokens) prepared.text += tokenizer_.bytes(token);
  return prepared;
}

// Read from the tokens, so that it holds for any template and for raw prompts too.
std::vector<uint32_t> Prompter::boundaries(const Prompt& prompt) const {
  const std::vector<uint32_t>& tokens = prompt.tokens;
  auto image = prompt.images.begin();
  std::vector<uint32_t> found;
  uint32_t heading_end = kLongestHeading;
  for (uint32_t i = 0; i < tokens.size(); ++i) {
    if (image != prompt.images.end() && i > image->runs.back().end()) ++image;
    const bool is_in_image = image != prompt.images.end() && i + kLongestImageOpening >= image->runs.front().first;
    if (!tokenizer_.is_control(tokens[i]) || is_inner_tag(tokenizer_.bytes(tokens[i]))) continue;
    if (tokenizer_.is_stop(tokens[i]) || closes_message(tokenizer_.bytes(tokens[i]))) {
      heading_end = 0;
    } else if (i >= heading_end && !is_in_image) {
      found.push_back(i);
      heading_end = i + kLongestHeading;
    }
  }
  return found;
}

Prepared Prompter::prepare(const Request& request, uint32_t context) const {
  Prepared prepared = request.is_chat() ? prepare_chat(request)
                      : request.infill  ? prepare_infill(request, context)
                                        : prepare_raw(request);
  const std::vector<uint32_t>& tokens = prepared.prompt.tokens;
  if (tokens.empty()) throw InputError("the prompt is empty; give some text");
  const std::string_view first = tokenizer_.bytes(tokens.front());
  if (tokens.front() == tokenizer_.bos() && !prepared.text.starts_with(first)) prepared.text.insert(0, first);
  if (!request.infill) prepared.prompt.boundaries = boundaries(prepared.prompt);
  prepared.prompt.salt = cache_salt(request.cache_salt);
  prepared.max_tokens = request.max_tokens;
  return prepared;
}

// Rendering the chat with another text there finds the place without knowing the template. It is counted from the end,
// since earlier replies may have been respelt.
uint32_t Prompter::start_of_message(Request request, const Prepared& prepared, size_t index) const {
  std::string& changed = request.messages[index].text;
  changed = changed.starts_with('1') ? "2" : "1";
  MarkedText other;
  try {
    other = renderer_->render(request).text;
  } catch (const InputError&) {
    return 0;
  }
  const std::vector<uint32_t>& tokens = prepared.prompt.tokens;
  std::string_view text = prepared.text;
  const std::string_view first = tokenizer_.bytes(tokens.front());
  if (tokens.front() == tokenizer_.bos() && !other.str().starts_with(first)) text.remove_prefix(first.size());

  const auto differing = static_cast<size_t>(text.end() - std::ranges::mismatch(text, other.str()).in1);
  auto place = static_cast<uint32_t>(tokens.size());
  for (size_t bytes = 0; place > 0 && bytes < differing;) bytes += tokenizer_.bytes(tokens[--place]).size();
  for (uint32_t start = place; start > 0 && start + kLongestPreamble > place; --start) {
    if (std::ranges::binary_search(prepared.prompt.boundaries, start) || tokenizer_.is_stop(tokens[start - 1]))
      return start;
  }
  return std::max(place, 1U) - 1;  // the token before may merge with the real text's first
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
