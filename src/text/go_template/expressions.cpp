#include "text/go_template/expressions.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/printable.h"
#include "base/split.h"
#include "base/text_format.h"
#include "text/go_template/pieces.h"

namespace ridge::go_template {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;
using Arguments = std::vector<std::string>;

constexpr int kDeepestBrackets = 32;
constexpr size_t kMostWords = 256;  // in one action

// Ollama's fields, and the members that hold them in a request or in the template's root.
constexpr Pair kFields[] = {
    {"System", "system"},
    {"Prompt", "prompt"},
    {"Response", "response"},
    {"Suffix", "suffix"},
    {"Messages", "messages"},
    {"Tools", "tools"},
    {"Think", "think"},
    {"IsThinkSet", "is_think_set"},
    {"ThinkLevel", "effort"},
    {"Role", "role"},
    {"Content", "content"},
    {"Thinking", "reasoning_content"},
    {"ToolCalls", "tool_calls"},
    {"ToolName", "name"},
    {"ToolCallID", "tool_call_id"},
    {"ID", "id"},
    {"Function", "function"},
    {"Name", "name"},
    {"Arguments", "arguments"},
    {"Description", "description"},
    {"Parameters", "parameters"},
    {"Properties", "properties"},
    {"Required", "required"},
    {"Type", "type"},
    {"Enum", "enum"},
    {"Items", "items"},
    {"Images", "images"},
};

// Functions that stand between their arguments.
constexpr Pair kOperators[] = {{"and", " and "}, {"or", " or "}, {"ne", " != "}, {"lt", " < "},
                               {"le", " <= "},   {"gt", " > "},  {"ge", " >= "}};

std::string joined(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : std::string(separator)) + part;
  return text;
}

// `path` is "", or ".Function.Name". A field that is absent is empty, as in a Go struct.
std::string with_fields(std::string value, std::string_view path) {
  if (path.empty()) return value;
  for (const std::string_view field : split(path.substr(1), '.')) {
    const auto* known = std::ranges::find(kFields, field, &Pair::first);
    if (known == std::end(kFields)) refuse(format_text("the field .{}", printable(field)));
    value = format_text("({}['{}'] | default(''))", value, known->second);
  }
  return value;
}

// Go and Jinja agree on the verbs %s and %d alone.
bool is_plain_format(std::string_view literal) {
  const std::vector<std::string_view> parts = split(literal, '%');
  const auto is_plain = [](std::string_view part) { return part.starts_with('s') || part.starts_with('d'); };
  return literal.starts_with('"') && std::all_of(parts.begin() + 1, parts.end(), is_plain);
}

std::string call(std::string_view function, const Arguments& given) {
  const size_t count = given.size();
  const std::span<const std::string> rest = std::span(given).subspan(std::min<size_t>(count, 1));
  const auto* infix = std::ranges::find(kOperators, function, &Pair::first);
  if (infix != std::end(kOperators) && count >= 1) return format_text("({})", joined(given, infix->second));
  if (function == "eq" && count >= 2) return format_text("({} in [{}])", given[0], joined(rest, ", "));
  if (function == "not" && count == 1) return format_text("(not {})", given[0]);
  if (function == "len" && count == 1) return format_text("({} | length)", given[0]);
  if (function == "json" && count == 1) return format_text("({} | tojson(separators=(',', ':')))", given[0]);
  if (function == "index" && count >= 2) return format_text("{}[{}]", given[0], joined(rest, "]["));
  if (function == "slice" && (count == 2 || count == 3))
    return format_text("{}[{}:{}]", given[0], given[1], count == 3 ? given[2] : "");
  if (function == "print" && count >= 1) return format_text("('' ~ {})", joined(given, " ~ "));
  if (function == "printf" && count >= 1 && is_plain_format(given[0]))
    return format_text("({} | format({}))", given[0], joined(rest, ", "));
  if (function == "currentDate") return "strftime_now('%Y-%m-%d')";
  refuse(format_text("'{}' with {} arguments", printable(function), count));
}

class PipelineReader {
 public:
  PipelineReader(std::span<const std::string_view> words, const Names& names) : words_(words), names_(names) {}

  std::string read_all() {
    std::string value = read_pipeline(0);
    if (!words_.empty()) refuse("a bracket that was not opened");
    return value;
  }

 private:
  std::string_view take() {
    if (words_.empty()) refuse("an action that lacks a value");
    return std::exchange(words_, words_.subspan(1))[0];
  }

  bool ends_command() const { return words_.empty() || words_[0] == "|" || words_[0].starts_with(')'); }

  static bool is_function(std::string_view word) {
    return word[0] >= 'a' && word[0] <= 'z' && word != "true" && word != "false" && word != "nil";
  }

  // Each command's result is the last argument of the next.
  std::string read_pipeline(int depth) {
    if (depth > kDeepestBrackets) refuse("too many brackets");
    std::string value = read_command({}, depth);
    while (!words_.empty() && words_[0] == "|") {
      take();
      value = read_command(value, depth);
    }
    return value;
  }

  std::string read_command(const std::string& piped, int depth) {
    const std::string_view first = take();
    if (!is_function(first)) {
      std::string value = read_operand(first, depth);
      if (!ends_command() || !piped.empty()) refuse(format_text("arguments for '{}'", printable(first)));
      return value;
    }
    Arguments arguments;
    while (!ends_command()) arguments.push_back(read_operand(take(), depth));
    if (!piped.empty()) arguments.push_back(piped);
    return call(first, arguments);
  }

  std::string read_operand(std::string_view word, int depth) {
    if (word == "(") {
      std::string value = read_pipeline(depth + 1);
      return with_fields(std::move(value), take().substr(1));
    }
    if (word[0] == '.') return with_fields(names_.at("."), word == "." ? "" : word);
    if (word[0] == '$') {
      const std::string_view name = word.substr(0, word.find('.'));
      if (!names_.contains(name)) refuse(format_text("the unknown variable {}", printable(name)));
      return with_fields(names_.at(name), word.substr(name.size()));
    }
    if (word[0] == '`') return jinja_literal(word.substr(1, word.size() - 2));
    if (word == "nil") return "none";
    if (is_function(word)) return call(word, {});
    const bool is_number = word != "-" && word.find_first_not_of("0123456789", word[0] == '-' ? 1 : 0) == word.npos;
    // Jinja has Go's escapes in strings.
    if (word[0] == '"' || is_number || word == "true" || word == "false") return std::string(word);
    refuse(format_text("'{}'", printable(word)));
  }

  std::span<const std::string_view> words_;
  const Names& names_;
};

}  // namespace

std::string translate_pipeline(std::span<const std::string_view> words, const Names& names) {
  if (words.size() > kMostWords) refuse("too long an action");
  return PipelineReader(words, names).read_all();
}

std::string jinja_literal(std::string_view text) {
  std::string literal = "'";
  for (const char c : text) {
    if (c == '\n' || c == '\r') {
      literal += c == '\n' ? "\\n" : "\\r";
      continue;
    }
    if (c == '\\' || c == '\'') literal += '\\';
    literal += c;
  }
  return literal + '\'';
}

}  // namespace ridge::go_template
