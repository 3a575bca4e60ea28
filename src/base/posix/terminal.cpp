#include "base/terminal.h"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "base/error.h"

namespace ridge {
namespace {

std::atomic<bool> interrupt_noted;
int watches = 0;

}  // namespace

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) == 1; }

bool input_is_piped() {
  struct stat status{};
  if (fstat(STDIN_FILENO, &status) != 0) return false;
  return S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || S_ISREG(status.st_mode);
}

bool await_input(std::chrono::milliseconds patience) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, static_cast<int>(patience.count())) != 0;
}

void write_to(Stream stream, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(static_cast<int>(stream), text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno != EINTR) {
      if (stream == Stream::Errors) return;
      throw Error("cannot write to standard output: {}", std::generic_category().message(errno));
    }
  }
}

InterruptWatch::InterruptWatch() {
  if (watches++ == 0) interrupt_noted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { interrupt_noted = true; };
  action.sa_flags = SA_RESETHAND;  // and no SA_RESTART: a read from the terminal should return
  struct sigaction previous{};
  sigaction(SIGINT, &action, &previous);
  previous_ = previous.sa_handler;
}

InterruptWatch::~InterruptWatch() {
  if (--watches == 0) std::signal(SIGINT, previous_);
}

bool InterruptWatch::interrupted() const { return interrupt_noted; }

}  // namespace ridge
