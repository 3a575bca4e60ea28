#include "base/removed_on_stop.h"

#include <mutex>

#include "base/windows/win32.h"

namespace ridge {
namespace {

std::mutex mutex;
std::filesystem::path doomed_file;

BOOL WINAPI remove_and_pass_on(DWORD /*event*/) {
  const std::lock_guard lock(mutex);
  DeleteFileW(doomed_file.c_str());
  return FALSE;
}

}  // namespace

RemovedOnStop::RemovedOnStop(const std::filesystem::path& file) {
  {
    const std::lock_guard lock(mutex);
    doomed_file = file;
  }
  SetConsoleCtrlHandler(remove_and_pass_on, TRUE);
}

RemovedOnStop::~RemovedOnStop() { SetConsoleCtrlHandler(remove_and_pass_on, FALSE); }

}  // namespace ridge
