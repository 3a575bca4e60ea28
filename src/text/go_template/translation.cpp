#include "text/go_template/translation.h"

#include <algorithm>
#include <cctype>
#include <span>
#include <vector>

#include "base/text_format.h"
#include "text/go_template/expressions.h"
#include "text/go_template/pieces.h"

namespace ridge::go_template {
namespace {

using Words = std::span<const std::string_view>;

constexpr size_t kLongestSource = 1 << 16;
constexpr size_t kDeepestBlocks = 32;
constexpr size_t kNone = std::string_view::npos;

// The translation becomes the macro `body`. Go's variables can be set inside a loop, so they live in a namespace.
// Ollama joins neighbouring messages of one role, and prints tools and arguments as JSON.
constexpr std::string_view kOpening = R"({%- set ns = namespace(messages=[], system='', prompt='', response='') -%}
{%- for message in messages -%}
  {%- set last = ns.messages[-1] if ns.messages -%}
  {%- if last and last.role == message.role and message.role != 'tool' and not message.tool_calls -%}
    {%- set ns.messages = ns.messages[:-1] + [dict(last, content=last.content ~ '\n\n' ~ message.content)] -%}
  {%- else -%}
    {%- set ns.messages = ns.messages + [message] -%}
  {%- endif -%}
{%- endfor -%}
{%- set modes = {'think': enable_thinking | default(true), 'is_think_set': true, 'effort': reasoning_effort | default('')} -%}
{%- macro show(value) -%}
  {{- value | tojson(separators=(',', ':')) if value is not string and value is defined else value -}}
{%- endmacro -%}
{%- macro body(root, is_open) -%})";

constexpr std::string_view kWholeConversation = R"({%- endmacro -%}
{%- set system = messages | selectattr('role', 'eq', 'system') | map(attribute='content') | join('\n\n') -%}
{{- body(dict(modes, system=system, messages=ns.messages, tools=tools or []), false) -}})";

// A template without .Messages is run for each turn. The last turn is open: it ends with its response.
constexpr std::string_view kTurnByTurn = R"({%- endmacro -%}
{%- macro turn(is_open) -%}
  {{- body(dict(modes, system=ns.system, prompt=ns.prompt, response=ns.response), is_open) -}}
  {%- set ns.system = '' -%}{%- set ns.prompt = '' -%}{%- set ns.response = '' -%}
{%- endmacro -%}
{%- for message in ns.messages -%}
  {%- if message.role == 'system' -%}
    {{- turn(false) if ns.prompt or ns.response -}}{%- set ns.system = message.content -%}
  {%- elif message.role == 'user' -%}
    {{- turn(false) if ns.response -}}{%- set ns.prompt = message.content -%}
  {%- elif message.role == 'assistant' -%}
    {%- set ns.response = message.content -%}
  {%- endif -%}
{%- endfor -%}
{{- turn(add_generation_prompt or not ns.response) -}})";

bool mentions(Words words, std::string_view field) {
  return std::ranges::any_of(
      words, [&](std::string_view word) { return (word[0] == '.' || word[0] == '$') && word.find(field) != kNone; });
}

bool mentions(const std::vector<Piece>& pieces, std::string_view field) {
  return std::ranges::any_of(pieces, [&](const Piece& piece) { return mentions(piece.words, field); });
}

class Translator {
 public:
  std::string translate(const std::vector<Piece>& pieces) && {
    for (const Piece& piece : pieces) piece.words.empty() ? print(jinja_literal(piece.text)) : add_action(piece.words);
    if (!blocks_.empty()) refuse("a block that does not end");
    const bool has_messages = mentions(pieces, ".Messages");
    if (!has_messages && !mentions(pieces, ".Response")) print("root.response");
    return format_text("{}{}{}", kOpening, jinja_, has_messages ? kWholeConversation : kTurnByTurn);
  }

 private:
  struct Block {
    std::string_view closing;
    Names outside;
    bool ends_with_parent = false;  // as after "else if"
  };

  void tag(std::string_view statement) { jinja_ += format_text("{{% {} %}}", statement); }

  void print(std::string_view value) {
    jinja_ += format_text("{{{{ {}{} }}}}", value, is_past_response_ ? " if not is_open" : "");
  }

  // Puts a value into a variable of its own.
  std::string keep(std::string_view value) {
    std::string name = format_text("ns.v{}", variables_++);
    tag(format_text("set {} = {}", name, value));
    return name;
  }

  void add_action(Words words) {
    const std::string_view first = words[0];
    if (first == "if" || first == "with" || first == "range") return open_block(words, false);
    if (first == "else") return add_else(words.subspan(1));
    if (first == "end") return close_block();
    if (first == "break" || first == "continue") return tag(first);
    if (words.size() > 1 && words[1] == "=") {
      return tag(format_text("set {} = {}", translate_pipeline(words.first(1), names_),
                             translate_pipeline(words.subspan(2), names_)));
    }
    const bool declares = !declared_in(words).empty();
    const std::string value = evaluate(words);
    if (!declares) print(format_text("show({})", value));
    is_past_response_ = is_past_response_ || mentions(words, ".Response");
  }

  // The words before ":=".
  static Words declared_in(Words words) {
    const auto sign = std::ranges::find(words, ":=");
    return words.first(sign == words.end() ? 0 : sign - words.begin());
  }

  // Of a pipeline, which may declare a variable.
  std::string evaluate(Words words) {
    const Words declared = declared_in(words);
    if (declared.empty()) return translate_pipeline(words, names_);
    if (declared.size() > 1) refuse("several variables for one value");
    std::string variable = keep(translate_pipeline(words.subspan(2), names_));
    return declare(declared[0], std::move(variable));
  }

  const std::string& declare(std::string_view name, std::string variable) {
    if (name[0] != '$') refuse("a variable without $");
    return names_[name] = std::move(variable);
  }

  void open_block(Words words, bool ends_with_parent) {
    if (blocks_.size() == kDeepestBlocks) refuse("too many nested blocks");
    blocks_.push_back({words[0] == "range" ? "endfor" : "endif", names_, ends_with_parent});
    if (words[0] == "range") return open_loop(words.subspan(1));
    std::string value = evaluate(words.subspan(1));
    if (words[0] == "with") names_["."] = value = keep(value);
    tag("if " + value);
  }

  // range [[$key,] $item :=] PIPELINE. A map is walked in the order of its keys.
  void open_loop(Words words) {
    const Words declared = declared_in(words);
    const std::string all = keep(translate_pipeline(words.subspan(declared.empty() ? 0 : declared.size() + 1), names_));
    tag(format_text("for key in ({0} | sort(case_sensitive=true) if {0} is mapping else range({0} | length))", all));
    if (declared.size() > 1) declare(declared.front(), keep("key"));
    names_["."] = keep(all + "[key]");
    if (!declared.empty()) declare(declared.back(), keep(names_["."]));
  }

  void add_else(Words words) {
    if (blocks_.empty()) refuse("an else outside a block");
    names_["."] = blocks_.back().outside["."];
    tag("else");
    if (words.empty()) return;
    if (words[0] != "if" && words[0] != "with") refuse("words after an else");
    open_block(words, true);
  }

  void close_block() {
    if (blocks_.empty()) refuse("an end outside a block");
    for (bool goes_on = true; goes_on; blocks_.pop_back()) {
      tag(blocks_.back().closing);
      names_ = std::move(blocks_.back().outside);
      goes_on = blocks_.back().ends_with_parent;
    }
  }

  std::string jinja_;
  Names names_{{".", "root"}, {"$", "root"}};
  std::vector<Block> blocks_;
  size_t variables_ = 0;
  bool is_past_response_ = false;
};

bool has_word_beyond(std::string_view text, std::string_view known) {
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || std::isalnum(byte) != 0; };
  for (auto start = text.begin(); (start = std::find_if(start, text.end(), is_letter)) != text.end();) {
    const std::string_view word(start, std::find_if_not(start, text.end(), is_letter));
    // A Jinja template prints the roles' names without holding them.
    if (known.find(word) == kNone && word != "system" && word != "user" && word != "assistant") return true;
    start += std::ssize(word);
  }
  return false;
}

std::vector<Piece> pieces_of(std::string_view source) {
  if (source.size() > kLongestSource) refuse(format_text("more than {} of text", format_bytes(kLongestSource)));
  return cut_into_pieces(source);
}

}  // namespace

bool is_go(std::string_view source) {
  if (source.find("{%") != kNone) return false;
  for (const std::string_view field : {".Prompt", ".Messages"}) {
    const size_t place = source.find(field);
    if (place != kNone && source.rfind("{{", place) != kNone) return true;
  }
  return false;
}

std::string to_jinja(std::string_view source) { return Translator().translate(pieces_of(source)); }

bool is_preferred(std::string_view source, std::string_view own_jinja) {
  if (!is_go(source)) return false;
  if (own_jinja.empty()) return true;
  const std::vector<Piece> pieces = pieces_of(source);
  return !mentions(pieces, ".Tools") &&
         std::ranges::any_of(pieces, [&](const Piece& piece) { return has_word_beyond(piece.text, own_jinja); });
}

}  // namespace ridge::go_template
