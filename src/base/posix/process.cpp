#include "base/process.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "base/error.h"

namespace ridge {
namespace {

constexpr int kSignalled = 128;
constexpr off_t kMostOutput = off_t{16} << 20;

// Unlike a pipe, it never blocks the child.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view content = {}) : descriptor_(::memfd_create("ridge", MFD_CLOEXEC)) {
    if (descriptor_ < 0 || ::pwrite(descriptor_, content.data(), content.size(), 0) < 0) {
      throw Error("cannot make a temporary file: {}", std::strerror(errno));
    }
  }
  ~MemoryFile() { ::close(descriptor_); }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }

  std::string tail() const {
    const off_t size = std::max<off_t>(::lseek(descriptor_, 0, SEEK_END), 0);
    std::string text(std::min(size, kMostOutput), '\0');
    text.resize(std::max<ssize_t>(::pread(descriptor_, text.data(), text.size(), size - text.size()), 0));
    return text;
  }

 private:
  int descriptor_;
};

int shell_status(int status) { return WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status); }

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return status;
}

// The child gets the signal when this process dies.
pid_t fork_dependant(int signal) {
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start a process: {}", std::strerror(errno));
  if (child == 0 && (::prctl(PR_SET_PDEATHSIG, signal) != 0 || ::getppid() != parent)) ::_exit(1);
  return child;
}

// Leads a new process group, and takes it down if the parent dies.
[[noreturn]] void guard(char* const* arguments, const char* folder) {
  if (::setsid() < 0) ::_exit(126);
  std::signal(SIGTERM, [](int) { ::kill(0, SIGKILL); });
  const pid_t child = ::fork();
  if (child != 0) ::_exit(child < 0 ? 126 : shell_status(wait_for(child)));
  if (*folder == '\0' || ::chdir(folder) == 0) ::execvp(arguments[0], arguments);
  std::perror(arguments[0]);
  ::_exit(127);
}

volatile std::sig_atomic_t supervised = 0;
volatile std::sig_atomic_t stop_signal = 0;

void stop_supervised(int signal) {
  stop_signal = signal;
  if (supervised > 0) ::kill(supervised, SIGKILL);
}

void handle_stop_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, handler);
}

}  // namespace

ProcessResult run_process(const CommandLine& command, const ProcessSettings& settings) {
  CommandLine words = command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const MemoryFile input(settings.input);
  const MemoryFile output;
  const MemoryFile errors;
  const pid_t child = fork_dependant(SIGTERM);
  if (child == 0) {
    int target = 0;
    for (const MemoryFile* file : {&input, &output, &errors}) ::dup2(file->descriptor(), target++);
    guard(arguments.data(), settings.folder.c_str());
  }

  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(settings.most_seconds);
  ProcessResult result;
  // The child stays unreaped, so that its group's id cannot pass to a stranger before the kill.
  for (siginfo_t ended{}; ended.si_pid == 0 && !result.timed_out;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    if (::waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 && errno != EINTR) break;
    result.timed_out = ended.si_pid == 0 && std::chrono::steady_clock::now() > deadline;
  }
  ::kill(-child, SIGKILL);
  result.status = shell_status(wait_for(child));
  result.output = output.tail();
  result.errors = errors.tail();
  return result;
}

int supervise(const std::function<int()>& work, int restarts) {
  handle_stop_signals(stop_supervised);
  int status = 0;
  do {
    const pid_t child = fork_dependant(SIGKILL);
    if (child == 0) {
      handle_stop_signals(SIG_DFL);
      ::_exit(work());
    }
    supervised = child;
    if (stop_signal != 0) ::kill(child, SIGKILL);
    status = wait_for(child);
    supervised = 0;
  } while (WIFSIGNALED(status) && stop_signal == 0 && restarts-- > 0);
  return stop_signal != 0 ? kSignalled + stop_signal : shell_status(status);
}

std::filesystem::path own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace ridge
