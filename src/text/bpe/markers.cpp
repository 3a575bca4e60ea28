#include "text/bpe/markers.h"

#include <algorithm>
#include <set>
#include <string>

#include "base/error.h"
#include "base/letter_case.h"
#include "text/bpe/vocabulary.h"
#include "text/chat_request.h"
#include "text/jinja/template.h"
#include "text/reply/reply_rules.h"

namespace ridge {
namespace {

constexpr size_t kLongestMarker = 64;

// Files often name only one of the tokens that their model ends a turn with.
constexpr std::string_view kEndings[] = {
    // Of a turn or a document. CodeLlama's has a space.
    "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end_of_text|>", "<|return|>",
    "<|call|>", "<|end|>", "<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>", "<｜end▁of▁sentence｜>", "<EOT>",
    " <EOT>", "▁<EOT>",
    // Of the file that is being filled in.
    "<|fim_pad|>", "<|fim_repo|>", "<|repo_name|>", "<|file_sep|>", "<|file_separator|>", "<fim_pad>", "<repo_name>",
    "<reponame>", "<file_sep>"};

// Those that do not have the form <|name|>.
constexpr std::string_view kOtherMarkers[] = {
    // Gemma's.
    "<bos>", "<start_of_turn>", "<start_of_image>", "<end_of_image>", "<image_soft_token>", "<|\"|>",
    // Mistral's.
    "[INST]", "[/INST]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]",
    "[TOOL_RESULTS]", "[/TOOL_RESULTS]"};

// One name in brackets. The letter sets it apart from an operator such as <|>.
bool is_tag(std::string_view text) {
  const auto is_letter = [](char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); };
  return ((text.starts_with('<') && text.ends_with('>')) || (text.starts_with('[') && text.ends_with(']'))) &&
         text.find_first_of("<>[] \t\n", 1) == text.size() - 1 && std::ranges::any_of(text, is_letter);
}

// Empty if the template fails, which is reported where a chat needs it.
std::string render_plain_chat(std::string_view chat_template) {
  constexpr uint64_t kSteps = 100'000;
  const PlainMessage messages[] = {{"user", "A"}, {"assistant", "B"}, {"user", "C"}};
  try {
    jinja::Dict variables = ChatRequest::from_messages(messages).variables();
    for (const char* name : {"bos_token", "eos_token"}) variables.set(jinja::Value::trusted(name), MarkedText());
    return jinja::Template(chat_template).render(variables, kSteps).str();
  } catch (const InputError&) {
    return "";
  }
}

// The tags of a thought are left out: clients send them back inside a message's text.
std::set<std::string, std::less<>> tags_around_messages(std::string_view chat_template) {
  const std::string chat = render_plain_chat(chat_template);
  std::set<std::string, std::less<>> tags;
  for (size_t start = 0; (start = chat.find_first_of("<[", start)) != std::string::npos; ++start) {
    const std::string_view rest = std::string_view(chat).substr(start, kLongestMarker);
    const std::string_view tag = rest.substr(0, rest.find(rest.front() == '<' ? '>' : ']') + 1);
    if (is_tag(tag) && lower_case(tag).find("think") == std::string::npos) tags.emplace(tag);
  }
  return tags;
}

}  // namespace

bool is_known_marker(std::string_view text) {
  if (!text.ends_with('>') && !text.ends_with(']')) return false;
  return (is_tag(text) && looks_like_control(text)) || std::ranges::count(kEndings, text) != 0 ||
         std::ranges::count(kOtherMarkers, text) != 0;
}

void make_markers_control_tokens(BpeDefinition& definition, std::string_view chat_template) {
  const auto printed = tags_around_messages(chat_template);
  const std::set<uint32_t> endings(definition.stop_tokens.begin(), definition.stop_tokens.end());
  const auto is_marker = [&](uint32_t id, std::string_view text) {
    const bool is_named = id == definition.bos || id == definition.eos || endings.contains(id);
    return is_known_marker(text) || (is_tag(text) && (is_named || printed.contains(text)));
  };

  std::vector<bool> is_added(definition.tokens.size());
  for (AddedToken& token : definition.added) {
    token.is_control |= is_marker(token.id, token.text);
    is_added[token.id] = true;
  }
  for (uint32_t id = 0; id < definition.tokens.size(); ++id) {
    const std::string& spelt = definition.tokens[id];
    if (is_added[id] || (!spelt.ends_with('>') && !spelt.ends_with(']'))) continue;
    std::string text;
    if (!append_spelt_bytes(definition.alphabet, spelt, text)) text = spelt;
    if (is_marker(id, text)) definition.added.push_back({std::move(text), id, true});
  }
}

std::vector<uint32_t> find_stop_tokens(const BpeDefinition& definition) {
  std::vector<uint32_t> tokens = definition.stop_tokens;
  if (definition.eos) tokens.push_back(*definition.eos);
  for (const AddedToken& token : definition.added) {
    // Unless the file labels it a control token, </s> is an HTML tag.
    if (std::ranges::count(kEndings, token.text) != 0 || (token.is_control && token.text == "</s>")) {
      tokens.push_back(token.id);
    }
  }
  // Where a reply is a row of messages, it goes on after a token that elsewhere ends a turn.
  const auto is_sign = [](const AddedToken& token) { return token.text == kMessageBody || token.text == "<|return|>"; };
  if (std::ranges::any_of(definition.added, is_sign)) {
    for (const AddedToken& token : definition.added) {
      if (closes_message(token.text)) std::erase(tokens, token.id);
    }
  }
  std::ranges::sort(tokens);
  tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
  return tokens;
}

}  // namespace ridge
