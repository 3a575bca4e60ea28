#include "base/stop_signal.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>

namespace ridge {
namespace {

sem_t noted;
std::atomic<StopReason> reason;

void handle_both(void (*handler)(int)) {
  std::signal(SIGTERM, handler);
  std::signal(SIGINT, handler);
}

void note(StopReason given) {
  reason = given;
  sem_post(&noted);
}

}  // namespace

StopSignal::StopSignal() {
  sem_init(&noted, 0, 0);
  handle_both([](int number) {
    handle_both(SIG_DFL);
    note(number == SIGTERM ? StopReason::Terminate : StopReason::Interrupt);
  });
}

StopSignal::~StopSignal() { handle_both(SIG_DFL); }

StopReason StopSignal::wait() {
  while (sem_wait(&noted) != 0) continue;
  return reason;
}

void StopSignal::request() { note(StopReason::Requested); }

}  // namespace ridge
