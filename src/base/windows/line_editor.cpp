#include "base/line_editor.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "base/windows/win32.h"

namespace ridge {
namespace {

constexpr size_t kLongestLine = 1 << 15;  // the console edits a line in a buffer of the reader's size
constexpr wchar_t kControlD = 0x04;
constexpr wchar_t kControlZ = 0x1A;
constexpr DWORD kPasteGapMilliseconds = 15;

bool ends_input(std::wstring_view line) { return line.starts_with(kControlD) || line.starts_with(kControlZ); }

// Ctrl-C ends a read of Windows's console, but not of Wine's. While this lives, it also presses a key that ends both.
class ReadEnder {
 public:
  ReadEnder() {
    has_pressed = false;
    SetConsoleCtrlHandler(press_key, TRUE);
  }
  ~ReadEnder() { SetConsoleCtrlHandler(press_key, FALSE); }
  ReadEnder(const ReadEnder&) = delete;
  ReadEnder& operator=(const ReadEnder&) = delete;

  static inline std::atomic<bool> has_pressed;

 private:
  // The InterruptWatch is older, so it gets the event afterwards.
  static BOOL WINAPI press_key(DWORD event) {
    if (event != CTRL_C_EVENT) return FALSE;
    has_pressed = true;
    INPUT_RECORD key{.EventType = KEY_EVENT};
    key.Event.KeyEvent = {.bKeyDown = TRUE, .wRepeatCount = 1, .uChar = {kControlD}};
    DWORD count = 0;
    WriteConsoleInputW(GetStdHandle(STD_INPUT_HANDLE), &key, 1, &count);
    return FALSE;
  }
};

}  // namespace

// The console's own editor, which has history too.
class LineEditor::State {
 public:
  State() {
    GetConsoleMode(input_, &earlier_mode_);
    constexpr DWORD kEditing = ENABLE_LINE_INPUT | ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT;
    SetConsoleMode(input_, (earlier_mode_ | kEditing) & ~ENABLE_VIRTUAL_TERMINAL_INPUT);
  }
  ~State() { SetConsoleMode(input_, earlier_mode_); }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  // Empty after Ctrl-C, and if the console is gone.
  std::wstring read_line() const {
    std::wstring line;
    std::wstring piece(kLongestLine, 0);
    while (!line.ends_with(L'\n')) {
      CONSOLE_READCONSOLE_CONTROL control{.nLength = sizeof control, .dwCtrlWakeupMask = 1 << kControlD};
      DWORD count = 0;
      if (ReadConsoleW(input_, piece.data(), piece.size(), &count, &control) == FALSE || count == 0) return {};
      if (ReadEnder::has_pressed) return {};
      line.append(piece.data(), count);
      if (ends_input(line)) return line;
    }
    std::erase(line, L'\r');
    std::erase(line, kControlD);
    return line;
  }

  // The console does not mark a paste. But nobody types the next letter this soon after Enter.
  bool is_pasting() const {
    Sleep(kPasteGapMilliseconds);
    std::vector<INPUT_RECORD> events(64);
    DWORD count = 0;
    PeekConsoleInputW(input_, events.data(), events.size(), &count);
    events.resize(count);
    return std::ranges::any_of(events, [](const INPUT_RECORD& event) {
      const KEY_EVENT_RECORD& key = event.Event.KeyEvent;
      return event.EventType == KEY_EVENT && key.bKeyDown != FALSE && key.uChar.UnicodeChar != 0;
    });
  }

 private:
  HANDLE input_ = GetStdHandle(STD_INPUT_HANDLE);
  DWORD earlier_mode_ = 0;
};

LineEditor::LineEditor() : state_(std::make_unique<State>()) {}

LineEditor::~LineEditor() = default;

std::string LineEditor::read(const char* prompt, const InterruptWatch& watch) {
  const ReadEnder ender;
  write_to(Stream::Errors, prompt);
  std::wstring text;
  do {
    const std::wstring line = state_->read_line();
    if (ends_input(line)) return {};
    if (line.empty()) {
      // After Ctrl-C, the read may return before the handler's thread has started.
      for (int waits = 0; waits < 200 && !watch.interrupted(); ++waits) Sleep(10);
      FlushConsoleInputBuffer(GetStdHandle(STD_INPUT_HANDLE));  // the key that ends the read may be left
      return {};
    }
    text += line;
  } while (state_->is_pasting());
  return narrow(text);
}

}  // namespace ridge
