#include "runtime/prompt/infill.h"

#include <algorithm>
#include <initializer_list>
#include <ranges>
#include <string>
#include <utility>

#include "base/text_format.h"

namespace ridge {
namespace {

using Tokens = std::vector<uint32_t>;
using Words = std::initializer_list<std::string_view>;

// Editors name neither the project nor the current file. These are the names that llama.cpp gives them.
constexpr std::string_view kProjectName = "myproject\n";
constexpr std::string_view kFileName = "filename\n";
constexpr std::string_view kBetweenSnippets = "\n\n--- snippet ---\n\n";  // for a model with no token for that

void append(Tokens& tokens, std::span<const uint32_t> more) { tokens.insert(tokens.end(), more.begin(), more.end()); }

class InfillWriter {
 public:
  InfillWriter(const FimTokens& fim, const Tokenizer& tokenizer) : fim_(fim), tokenizer_(tokenizer) {}

  // Some files do not label the FIM tokens as control tokens, so the tokenizer finds them even in the user's text.
  Tokens plain(std::string_view text, bool starts_text = false) const {
    const MarkedText marked = MarkedText::from_user(std::string(text));
    Tokens tokens;
    for (const uint32_t token : starts_text ? tokenizer_.encode(marked) : tokenizer_.encode_continuation(marked)) {
      const std::string_view bytes = tokenizer_.bytes(token);
      if (!fim_.contains(token) || bytes.size() < 2) {
        tokens.push_back(token);
        continue;
      }
      append(tokens, plain(bytes.substr(0, bytes.size() - 1)));
      append(tokens, plain(bytes.substr(bytes.size() - 1)));
    }
    return tokens;
  }

  // Empty if the model lacks the token.
  Tokens heading(std::optional<uint32_t> token, std::string_view line) const {
    if (!token) return {};
    Tokens tokens{*token};
    append(tokens, plain(line));
    return tokens;
  }

  // As many of the last as fit the room, between the project's heading and the current file's.
  Tokens other_files(std::span<const SourceFile> files, size_t room, bool& is_trimmed) const {
    Tokens tokens = heading(fim_.repository, kProjectName);
    const Tokens ending = heading(fim_.file, kFileName);
    size_t size = tokens.size() + ending.size();
    std::vector<Tokens> kept;
    for (auto file = files.rbegin(); file != files.rend() && size <= room; ++file) {
      Tokens one = fim_.file ? heading(fim_.file, file->name + "\n") : plain(kBetweenSnippets);
      append(one, plain(file->text));
      size += one.size();
      if (size <= room) kept.push_back(std::move(one));
    }
    is_trimmed |= kept.size() < files.size();
    for (const Tokens& one : std::views::reverse(kept)) append(tokens, one);
    append(tokens, ending);
    return tokens.size() <= room ? tokens : Tokens();
  }

 private:
  const FimTokens& fim_;
  const Tokenizer& tokenizer_;
};

// The prefix gets three quarters of the room, and either gets what the other leaves. False if both were short enough.
bool trim(Tokens& prefix, Tokens& suffix, size_t room) {
  if (prefix.size() + suffix.size() <= room) return false;
  suffix.resize(std::min(suffix.size(), std::max(room / 4, room - std::min(room, prefix.size()))));
  prefix.erase(prefix.begin(), prefix.end() - static_cast<ptrdiff_t>(std::min(prefix.size(), room - suffix.size())));
  return true;
}

}  // namespace

std::optional<FimTokens> FimTokens::of(const Tokenizer& tokenizer, const Metadata& metadata) {
  const auto find = [&](Words keys, Words texts) -> std::optional<uint32_t> {
    for (const std::string_view key : keys) {
      const std::optional<int64_t> id = metadata.integer(format_text("tokenizer.ggml.{}_token_id", key));
      if (id && *id >= 0 && *id < tokenizer.size()) return static_cast<uint32_t>(*id);
    }
    for (const std::string_view text : texts) {
      if (const std::optional<uint32_t> token = tokenizer.find(text)) return token;
    }
    return std::nullopt;
  };
  // Qwen's and CodeGemma's, StarCoder's and Granite's, SantaCoder's, DeepSeek's, GLM's, and CodeLlama's in two forms.
  const auto prefix = find({"fim_pre", "prefix"}, {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>",
                                                   "<|code_prefix|>", " <PRE>", "▁<PRE>"});
  const auto suffix = find({"fim_suf", "suffix"}, {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>",
                                                   "<|code_suffix|>", " <SUF>", "▁<SUF>"});
  const auto middle = find({"fim_mid", "middle"}, {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>",
                                                   "<|code_middle|>", " <MID>", "▁<MID>"});
  if (!prefix || !suffix || !middle) return std::nullopt;
  return FimTokens{*prefix, *suffix, *middle,
                   find({"fim_rep"}, {"<|repo_name|>", "<|fim_repo|>", "<repo_name>", "<reponame>"}),
                   find({"fim_sep"}, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"})};
}

InfillPrompt infill_prompt(const Infill& infill, const FimTokens& fim, const Tokenizer& tokenizer,
                           uint32_t most_tokens) {
  const InfillWriter writer(fim, tokenizer);
  InfillPrompt made{{.worth = Worth::Completion}};
  Tokens& tokens = made.prompt.tokens;
  tokenizer.ensure_bos(tokens);
  const size_t room = most_tokens - std::min<size_t>(most_tokens, tokens.size() + 3);
  Tokens prefix = writer.plain(infill.prefix, true), suffix = writer.plain(infill.suffix);
  made.is_trimmed = trim(prefix, suffix, room);
  if (infill.other_files) {
    append(tokens, writer.other_files(*infill.other_files, room - prefix.size() - suffix.size(), made.is_trimmed));
  }

  // The next prompt will differ in the cursor's line, or from the prefix's start if the editor's window has moved.
  const auto ends_line = [&](uint32_t token) { return tokenizer.bytes(token).find('\n') != std::string_view::npos; };
  const auto before_line = static_cast<size_t>(prefix.rend() - std::find_if(prefix.rbegin(), prefix.rend(), ends_line));
  tokens.push_back(fim.prefix);
  made.prompt.boundaries.push_back(tokens.size());
  if (before_line > 0) made.prompt.boundaries.push_back(tokens.size() + before_line);

  append(tokens, prefix);
  tokens.push_back(fim.suffix);
  append(tokens, suffix);
  tokens.push_back(fim.middle);
  return made;
}

}  // namespace ridge
