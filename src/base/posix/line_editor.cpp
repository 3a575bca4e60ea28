#include "base/line_editor.h"

#include <dlfcn.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>

#include "base/environment.h"
#include "base/terminal.h"

namespace ridge {
namespace {

// In bracketed paste mode, a terminal sends what is pasted between two marks.
constexpr std::string_view kBracketsOn = "\x1b[?2004h";
constexpr std::string_view kBracketsOff = "\x1b[?2004l";
constexpr std::string_view kPasteStart = "\x1b[200~";
constexpr std::string_view kPasteEnd = "\x1b[201~";

// Global, because libedit's callbacks take no context argument.
const char* shown_prompt = "";
int (*insert_text)(void*, const char*) = nullptr;

// Written to the input terminal, even if the output is redirected.
void set_terminal_mode(std::string_view sequence) {
  if (environment_variable("TERM") == "dumb") return;
  [[maybe_unused]] const ssize_t written = write(STDIN_FILENO, sequence.data(), sequence.size());
}

// Terminals send a line's end as CR, LF or both, and libedit has the two swapped.
std::string with_line_feeds(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool ends_line = text[i] == '\r' || text[i] == '\n';
    result += ends_line ? '\n' : text[i];
    if (text.substr(i, 2) == "\r\n" || text.substr(i, 2) == "\n\r") ++i;
  }
  return result;
}

// Bound to the mark that starts a paste, so that its tabs and line ends are text and not keys.
unsigned char insert_paste(void* editor, int /*key*/) {
  constexpr unsigned char kRedraw = 4;
  constexpr unsigned char kBeep = 6;
  std::string text;
  for (char byte = 0; !text.ends_with(kPasteEnd); text += byte) {
    if (read(STDIN_FILENO, &byte, 1) != 1) return kBeep;
  }
  text.resize(text.size() - kPasteEnd.size());
  return insert_text(editor, with_line_feeds(text).c_str()) == 0 ? kRedraw : kBeep;
}

// Without libedit the marks arrive as text, and the line goes on until the paste has ended.
std::string with_rest_of_paste(std::string text, const InterruptWatch& watch) {
  for (size_t start = 0; (start = text.find(kPasteStart, start)) != std::string::npos;) {
    text.erase(start, kPasteStart.size());
    while ((start = text.find(kPasteEnd, start)) == std::string::npos) {
      start = text.size();
      const std::string more = watch.interrupted() ? "" : read_plain_line();
      if (more.empty()) return text;
      text += more;
    }
    text.erase(start, kPasteEnd.size());
  }
  return text;
}

}  // namespace

// libedit, opened at run time so that the binary does not need it. The numbers are those of <histedit.h>.
class LineEditor::State {
 public:
  explicit State(void* library) : library_(library) {
    // libedit drops what is not ASCII unless the locale is UTF-8, which is what models read.
    if (std::setlocale(LC_CTYPE, "C.UTF-8") == nullptr) std::setlocale(LC_CTYPE, "");
    editor_ = function<void*(const char*, FILE*, FILE*, FILE*)>("el_init")("ridge", stdin, stderr, stderr);
    history_ = function<void*()>("history_init")();
    use_history(kHistorySetSize, 1000);
    auto* set = function<int(void*, int, ...)>("el_set");
    set(editor_, kSetPrompt, +[](void*) { return shown_prompt; });
    set(editor_, kSetKeys, "emacs");
    set(editor_, kSetHistory, dlsym(library_, "history"), history_);
    insert_text = function<int(void*, const char*)>("el_insertstr");
    set(editor_, kAddFunction, "insert-paste", "Insert pasted text", insert_paste);
    set(editor_, kBind, std::string(kPasteStart).c_str(), "insert-paste", nullptr);
  }

  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    function<void(void*)>("el_end")(editor_);
    function<void(void*)>("history_end")(history_);
  }

  std::string read(const char* prompt) {
    shown_prompt = prompt;
    int length = 0;
    const char* line = function<const char*(void*, int*)>("el_gets")(editor_, &length);
    if (line == nullptr) return {};
    std::string text = line;
    if (length > 1) use_history(kHistoryEnter, text.substr(0, text.size() - (text.ends_with('\n') ? 1 : 0)).c_str());
    return text;
  }

 private:
  static constexpr int kSetPrompt = 0;
  static constexpr int kSetKeys = 2;
  static constexpr int kBind = 4;
  static constexpr int kAddFunction = 9;
  static constexpr int kSetHistory = 10;
  static constexpr int kHistorySetSize = 1;
  static constexpr int kHistoryEnter = 10;

  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(dlsym(library_, name));
  }

  template <class T>
  void use_history(int action, T argument) {
    struct {
      int number;
      const char* text;
    } event{};
    function<int(void*, void*, int, ...)>("history")(history_, &event, action, argument);
  }

  void* library_;
  void* editor_ = nullptr;
  void* history_ = nullptr;
};

LineEditor::LineEditor() {
  if (!is_terminal(Stream::Errors)) return;
  for (const char* name : {"libedit.so.2", "libedit.so.0"}) {
    void* library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) continue;
    state_ = std::make_unique<State>(library);
    return;
  }
}

LineEditor::~LineEditor() { set_terminal_mode(kBracketsOff); }

std::string LineEditor::read(const char* prompt, const InterruptWatch& watch) {
  // Bracketed paste stays on during replies, since the user may paste then. A shell switches it off if Ridge is
  // suspended.
  set_terminal_mode(kBracketsOn);
  if (!state_) write_to(Stream::Errors, prompt);
  return with_rest_of_paste(state_ ? state_->read(prompt) : read_plain_line(), watch);
}

}  // namespace ridge
