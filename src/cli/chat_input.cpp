#include "cli/chat_input.h"

#include <cctype>
#include <filesystem>

namespace ridge {
namespace {

constexpr std::string_view kQuotes = R"(""")";
constexpr std::string_view kImageCommand = "/image";

// Empty after Ctrl-C.
std::string read_quoted(LineReader& reader, std::string message) {
  while (!message.ends_with(kQuotes)) {
    const Line line = reader.read(". ");
    if (line.outcome == Line::Outcome::Interrupted) return "";
    message += "\n" + (line.outcome == Line::Outcome::Ended ? std::string(kQuotes) : line.text);
  }
  message.resize(message.size() - kQuotes.size());
  message.erase(0, message.find_first_not_of('\n'));
  return message.erase(message.find_last_not_of('\n') + 1);
}

// A slash and a word, unlike "/etc/fstab", "// a comment" or "/tmp is full".
bool is_command(std::string_view line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '?'; };
  if (word.size() < 2 || word[0] != '/' || !std::ranges::all_of(word.substr(1), is_letter)) return false;
  std::error_code ignored;
  return word == line || !std::filesystem::exists(word, ignored);
}

// A terminal quotes the path of a file that is dropped on it.
std::string_view path_in(std::string_view words) {
  words.remove_prefix(std::min(words.find_first_not_of(" \t"), words.size()));
  const bool is_quoted = words.size() > 1 && words.front() == words.back() && (words[0] == '\'' || words[0] == '"');
  return is_quoted ? words.substr(1, words.size() - 2) : words;
}

ChatInput sort_line(const std::string& line) {
  const std::string bare = line.substr(0, line.find_last_not_of(" \t") + 1);
  if (bare == "/clear") return {ChatInput::Kind::Clear};
  if (bare == "/help" || bare == "/?") return {ChatInput::Kind::Help};
  if (bare == "/exit") return {ChatInput::Kind::Exit};
  if (bare.substr(0, bare.find(' ')) == kImageCommand)
    return {ChatInput::Kind::Image, std::string(path_in(std::string_view(bare).substr(kImageCommand.size())))};
  return is_command(bare) ? ChatInput{ChatInput::Kind::Unknown, bare} : ChatInput{ChatInput::Kind::Message, line};
}

}  // namespace

ChatInput read_chat_input(LineReader& reader) {
  for (;;) {
    const Line line = reader.read("> ");
    if (line.outcome == Line::Outcome::Ended) return {ChatInput::Kind::Exit};
    if (line.text.find_first_not_of(" \t\n") == std::string::npos) continue;
    // Pasted lines may well start with a slash or a docstring.
    if (line.text.find('\n') != std::string::npos) return {ChatInput::Kind::Message, line.text};
    if (!line.text.starts_with(kQuotes)) return sort_line(line.text);
    std::string message = read_quoted(reader, line.text.substr(kQuotes.size()));
    if (!message.empty()) return {ChatInput::Kind::Message, std::move(message)};
  }
}

}  // namespace ridge
