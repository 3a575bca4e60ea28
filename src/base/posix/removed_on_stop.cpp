#include "base/removed_on_stop.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

namespace ridge {
namespace {

constexpr std::array kStopSignals{SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGPIPE};
constexpr int kSignalStatus = 128;  // to which a shell adds the signal's number

std::array<char, PATH_MAX> doomed_file;
std::array<struct sigaction, NSIG> previous_actions;

void remove_and_pass_on(int number) {
  unlink(doomed_file.data());
  const struct sigaction& previous = previous_actions[number];
  sigaction(number, &previous, nullptr);
  raise(number);
  // The first process of a container survives a signal that it does not handle.
  if (previous.sa_handler == SIG_DFL) _exit(kSignalStatus + number);
}

}  // namespace

RemovedOnStop::RemovedOnStop(const std::filesystem::path& file) {
  doomed_file[file.native().copy(doomed_file.data(), doomed_file.size() - 1)] = 0;
  struct sigaction action{};
  action.sa_handler = remove_and_pass_on;
  action.sa_flags = SA_NODEFER | SA_RESTART;
  for (const int number : kStopSignals) {
    sigaction(number, nullptr, &previous_actions[number]);
    if (previous_actions[number].sa_handler != SIG_IGN) sigaction(number, &action, nullptr);
  }
}

RemovedOnStop::~RemovedOnStop() {
  for (const int number : kStopSignals) sigaction(number, &previous_actions[number], nullptr);
}

}  // namespace ridge
