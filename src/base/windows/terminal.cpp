#include "base/terminal.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/windows/win32.h"

namespace ridge {
namespace {

constexpr size_t kLargestWrite = 1 << 14;
constexpr UINT kBrokenPipeStatus = 141;  // what a shell shows for SIGPIPE

std::atomic<bool> interrupt_noted;
std::atomic<bool> takes_interrupt;
int watches = 0;

HANDLE handle_of(Stream stream) { return GetStdHandle(STD_INPUT_HANDLE - static_cast<DWORD>(stream)); }

BOOL WINAPI note_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT || !takes_interrupt.exchange(false)) return FALSE;
  interrupt_noted = true;
  return TRUE;
}

// As UTF-16, because the console's code page belongs to the shell.
std::error_code write_to_console(HANDLE console, std::string_view text) {
  const std::wstring units = wide(text);
  for (std::wstring_view rest = units; !rest.empty();) {
    DWORD count = std::min(rest.size(), kLargestWrite);
    if (count < rest.size() && IS_HIGH_SURROGATE(rest[count - 1])) --count;
    if (WriteConsoleW(console, rest.data(), count, &count, nullptr) == FALSE) return last_error();
    rest.remove_prefix(count);
  }
  return {};
}

std::error_code write_to_file(HANDLE file, std::string_view text) {
  for (DWORD count = 0; !text.empty(); text.remove_prefix(count)) {
    if (WriteFile(file, text.data(), std::min(text.size(), kLargestWrite), &count, nullptr) == FALSE) {
      return last_error();
    }
  }
  return {};
}

}  // namespace

bool is_terminal(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(stream), &mode) != FALSE;
}

bool input_is_piped() {
  const DWORD type = GetFileType(handle_of(Stream::Input));
  return type == FILE_TYPE_PIPE || type == FILE_TYPE_DISK;
}

// Windows cannot wait for a pipe without reading it.
bool await_input(std::chrono::milliseconds patience) {
  constexpr DWORD kPauseMilliseconds = 10;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (DWORD bytes = 0;; Sleep(kPauseMilliseconds)) {
    if (PeekNamedPipe(handle_of(Stream::Input), nullptr, 0, nullptr, &bytes, nullptr) == FALSE || bytes > 0)
      return true;
    if (std::chrono::steady_clock::now() >= deadline) return false;
  }
}

void write_to(Stream stream, std::string_view text) {
  const std::error_code error = (is_terminal(stream) ? write_to_console : write_to_file)(handle_of(stream), text);
  if (!error || stream == Stream::Errors) return;
  if (error == windows_error(ERROR_NO_DATA) || error == windows_error(ERROR_BROKEN_PIPE)) {
    TerminateProcess(GetCurrentProcess(), kBrokenPipeStatus);
  }
  throw Error("cannot write to standard output: {}", error.message());
}

InterruptWatch::InterruptWatch() {
  takes_interrupt = true;
  if (watches++ > 0) return;
  interrupt_noted = false;
  SetConsoleCtrlHandler(note_interrupt, TRUE);
}

InterruptWatch::~InterruptWatch() {
  if (--watches == 0) SetConsoleCtrlHandler(note_interrupt, FALSE);
}

bool InterruptWatch::interrupted() const { return interrupt_noted; }

}  // namespace ridge
