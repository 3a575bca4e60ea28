// Sets up every program before main, so that the rest of the code may assume what Linux gives.

#include <fcntl.h>
#include <io.h>

#include <array>
#include <cstdio>

#include "base/windows/win32.h"
// These need the header above.
#include <mmsystem.h>
#include <winternl.h>

namespace ridge {
namespace {

constexpr UINT kInterruptedStatus = 130;

// The manifest asks for long paths too, but that works only if the registry allows them, which by default it does not.
// This is the flag that the two together would set. Go's runtime sets it in the same way.
void allow_long_paths() {
  constexpr BYTE kIsLongPathAwareProcess = 0x80;
  NtCurrentTeb()->ProcessEnvironmentBlock->Reserved2[0] |= kIsLongPathAwareProcess;
}

// On laptops and hybrid processors, Windows slows down a process whose window is not in front.
void keep_full_speed() {
  PROCESS_POWER_THROTTLING_STATE state{
      .Version = PROCESS_POWER_THROTTLING_CURRENT_VERSION,
      .ControlMask = PROCESS_POWER_THROTTLING_EXECUTION_SPEED | PROCESS_POWER_THROTTLING_IGNORE_TIMER_RESOLUTION};
  SetProcessInformation(GetCurrentProcess(), ProcessPowerThrottling, &state, sizeof state);
  timeBeginPeriod(1);  // or every wait would last 16 ms
}

// The last handler to be asked. Windows's own would unload the GPU's driver under running threads.
BOOL WINAPI end_at_once(DWORD /*event*/) { return TerminateProcess(GetCurrentProcess(), kInterruptedStatus); }

class Start {
 public:
  Start() {
    allow_long_paths();
    keep_full_speed();
    SetErrorMode(SEM_FAILCRITICALERRORS);  // no dialog for an empty drive
    SetConsoleCtrlHandler(end_at_once, TRUE);
    for (FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
    for (Console& console : consoles_) {
      console.is_console = GetConsoleMode(console.handle, &console.mode) != FALSE;
    }
    set_console_modes(ENABLE_PROCESSED_OUTPUT | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  ~Start() { set_console_modes(0); }
  Start(const Start&) = delete;
  Start& operator=(const Start&) = delete;

 private:
  struct Console {
    HANDLE handle;
    bool is_console = false;
    DWORD mode = 0;
  };

  void set_console_modes(DWORD added) const {
    for (const Console& console : consoles_) {
      if (console.is_console) SetConsoleMode(console.handle, console.mode | added);
    }
  }

  std::array<Console, 2> consoles_{{{GetStdHandle(STD_OUTPUT_HANDLE)}, {GetStdHandle(STD_ERROR_HANDLE)}}};
};

const Start start;

}  // namespace
}  // namespace ridge
