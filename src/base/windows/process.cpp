#include "base/process.h"

#include <algorithm>

#include "base/append_file.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "base/temporary_folder.h"
#include "base/windows/win32.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

constexpr int kNotFound = 127;
constexpr int kKilled = 137;
constexpr size_t kMostOutput = size_t{16} << 20;

// As the C library splits it again: backslashes are doubled only before a quote.
std::wstring quoted(const std::wstring& word) {
  std::wstring text = L"\"";
  size_t backslashes = 0;
  for (const wchar_t letter : word) {
    if (letter == L'"') text.append(backslashes + 1, L'\\');
    text += letter;
    backslashes = letter == L'\\' ? backslashes + 1 : 0;
  }
  return text.append(backslashes, L'\\') + L'"';
}

// Unlike a pipe, a file never blocks the child.
OwnedHandle inheritable_file(const fs::path& path) {
  SECURITY_ATTRIBUTES inherited{.nLength = sizeof inherited, .bInheritHandle = TRUE};
  return OwnedHandle(CreateFileW(path.c_str(), GENERIC_READ | GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                 &inherited, OPEN_ALWAYS, FILE_ATTRIBUTE_TEMPORARY, nullptr));
}

std::string tail_of(const fs::path& path) {
  const MappedFile file(path);
  return std::string(file.text().substr(file.text().size() - std::min(file.text().size(), kMostOutput)));
}

// Its processes end when its handle is closed, even by this process's death.
OwnedHandle dependent_job() {
  OwnedHandle job(CreateJobObjectW(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
  if (const std::error_code error =
          outcome(SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits))) {
    throw Error("cannot start a process: {}", error.message());
  }
  return job;
}

}  // namespace

ProcessResult run_process(const CommandLine& command, const ProcessSettings& settings) {
  std::wstring line;
  for (const std::string& word : command) line += (line.empty() ? L"" : L" ") + quoted(wide(word));
  const TemporaryFolder folder;
  AppendFile(folder.path() / "input").append(settings.input);
  const OwnedHandle input = inheritable_file(folder.path() / "input");
  const OwnedHandle output = inheritable_file(folder.path() / "output");
  const OwnedHandle errors = inheritable_file(folder.path() / "errors");
  const OwnedHandle job = dependent_job();

  STARTUPINFOW start{.cb = sizeof start,
                     .dwFlags = STARTF_USESTDHANDLES,
                     .hStdInput = input.get(),
                     .hStdOutput = output.get(),
                     .hStdError = errors.get()};
  PROCESS_INFORMATION child{};
  if (const std::error_code error =
          outcome(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, CREATE_SUSPENDED, nullptr,
                                 settings.folder.empty() ? nullptr : settings.folder.c_str(), &start, &child))) {
    return {.status = kNotFound, .errors = format_text("{}: {}\n", command.front(), error.message())};
  }
  const OwnedHandle process(child.hProcess);
  const OwnedHandle thread(child.hThread);
  AssignProcessToJobObject(job.get(), process.get());
  ResumeThread(thread.get());

  const auto patience = static_cast<DWORD>(std::clamp<double>(settings.most_seconds * 1000, 0, INFINITE));
  const bool timed_out = WaitForSingleObject(process.get(), patience) == WAIT_TIMEOUT;
  TerminateJobObject(job.get(), kKilled);
  WaitForSingleObject(process.get(), INFINITE);
  DWORD status = 0;
  GetExitCodeProcess(process.get(), &status);
  return {static_cast<int>(status), timed_out, tail_of(folder.path() / "output"), tail_of(folder.path() / "errors")};
}

// Windows cannot fork.
int supervise(const std::function<int()>& /*work*/, int /*restarts*/) {
  throw InputError("this command needs Linux; run it there");
}

fs::path own_program() {
  constexpr size_t kLongestPath = 32768;
  std::wstring path(kLongestPath, 0);
  path.resize(GetModuleFileNameW(nullptr, path.data(), path.size()));
  return path;
}

}  // namespace ridge
