#include "base/file_view.h"

#include <sys/mman.h>

#include <cerrno>
#include <csignal>

namespace ridge {
namespace {

bool (*recover_at)(void* address);
struct sigaction earlier_handler;

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR && recover_at(info->si_addr)) return;
  ::sigaction(number, &earlier_handler, nullptr);
  ::raise(number);
}

}  // namespace

void* map_view(const OpenFile& file, size_t bytes, std::error_code& error) {
  void* start = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.handle(), 0);
  if (start != MAP_FAILED) return start;
  error = {errno, std::generic_category()};
  return nullptr;
}

void unmap_view(void* start, size_t bytes) { ::munmap(start, bytes); }

void release_view_pages(void* start, size_t bytes) {
  constexpr int kCold = 20;  // MADV_COLD, which is newer than the toolchain's headers
  ::madvise(start, bytes, kCold);
  ::madvise(start, bytes, MADV_DONTNEED);
}

void catch_unreadable_pages(bool (*recover)(void* address)) {
  recover_at = recover;
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, &earlier_handler);
}

bool replace_view_with_zeros(void* start, size_t bytes) {
  return ::mmap(start, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
}

}  // namespace ridge
