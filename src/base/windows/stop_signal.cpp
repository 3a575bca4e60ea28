#include "base/stop_signal.h"

#include <atomic>

#include "base/windows/win32.h"

namespace ridge {
namespace {

HANDLE noted = CreateEventW(nullptr, FALSE, FALSE, nullptr);
std::atomic<StopReason> reason;
std::atomic<bool> has_signalled;

void note(StopReason given) {
  reason = given;
  SetEvent(noted);
}

// It runs on a thread of its own. Ctrl-Break is what other programs can send, so it stands for SIGTERM.
BOOL WINAPI on_event(DWORD event) {
  const bool is_key = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
  if (has_signalled.exchange(true) && is_key) return FALSE;
  note(event == CTRL_BREAK_EVENT ? StopReason::Terminate : StopReason::Interrupt);
  // The window is closing. Windows ends the process as soon as this returns, or else after five seconds.
  if (!is_key) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

StopSignal::StopSignal() {
  has_signalled = false;
  ResetEvent(noted);
  SetConsoleCtrlHandler(on_event, TRUE);
}

StopSignal::~StopSignal() { SetConsoleCtrlHandler(on_event, FALSE); }

StopReason StopSignal::wait() {
  WaitForSingleObject(noted, INFINITE);
  return reason;
}

void StopSignal::request() { note(StopReason::Requested); }

}  // namespace ridge
