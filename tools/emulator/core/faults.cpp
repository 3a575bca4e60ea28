#include "core/faults.h"

#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstdio>
#include <set>

#include "core/wave.h"

namespace emulator {
namespace {

constexpr std::array<std::string_view, 4> kHazardNames{"unwritten", "race", "barrier", "wait"};

std::array<bool, kHazardNames.size()> tolerated;
thread_local const RunningKernel* running = nullptr;
struct sigaction programs_own_handler;

void print(std::string_view cause) {
  std::string line = "emulator: " + std::string(cause);
  if (running != nullptr) {
    line += "; in " + std::string(running->name);
    if (running->wave != nullptr && running->wave->current != nullptr) line += ", at " + running->wave->current->text;
  }
  std::fprintf(stderr, "%s\n", line.c_str());
}

void on_stray_address(int /*signal*/) {
  if (running != nullptr) stop("page fault: the address lies in no buffer");
  // The access is repeated on return, and then reaches the program's own handler.
  sigaction(SIGSEGV, &programs_own_handler, nullptr);
}

}  // namespace

void stop(std::string_view cause) {
  print(cause);
  _exit(kFaultStatus);
}

void report(Hazard hazard, std::string_view cause) {
  const auto kind = static_cast<size_t>(hazard);
  const auto line = [&] { return std::string(kHazardNames[kind]) + ": " + std::string(cause); };
  if (!tolerated[kind]) stop(line());
  static std::set<std::pair<Hazard, std::string>> warned;
  if (warned.emplace(hazard, running->name).second) print(line());
}

void tolerate(std::string_view hazards) {
  for (size_t kind = 0; kind < kHazardNames.size(); ++kind)
    tolerated[kind] = hazards.find(kHazardNames[kind]) != std::string_view::npos;
}

RunningKernel::RunningKernel(std::string_view kernel_name) : name(kernel_name) {
  [[maybe_unused]] static const int installed = [] {
    struct sigaction action = {};
    action.sa_handler = on_stray_address;
    return sigaction(SIGSEGV, &action, &programs_own_handler);
  }();
  running = this;
}

RunningKernel::~RunningKernel() { running = nullptr; }

std::string hex(uint64_t number) {
  std::array<char, 16> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), number, 16).ptr);
}

}  // namespace emulator
