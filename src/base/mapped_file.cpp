#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <map>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/printable.h"

namespace ridge {
namespace {

thread_local uint64_t threads_group = 0;

struct Mapping {
  std::filesystem::path path;
  int descriptor = -1;
  struct stat status{};
  Digest sample;
  uint64_t group = threads_group;
  bool has_faulted = false;
};

// The fault handler may take the mutex, because no thread reads mapped bytes while it holds the mutex.
std::mutex mutex;
std::map<void*, Mapping> mappings;
struct sigaction earlier_handler;

void on_bus_error(int number, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR) {
    const std::lock_guard lock(mutex);
    if (const auto after = mappings.upper_bound(info->si_addr); after != mappings.begin()) {
      auto& [start, mapping] = *std::prev(after);
      const off_t size = mapping.status.st_size;
      if (static_cast<char*>(info->si_addr) - static_cast<char*>(start) < size) {
        mapping.has_faulted = true;
        if (::mmap(start, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
      }
    }
  }
  ::sigaction(number, &earlier_handler, nullptr);
  ::raise(number);
}

void catch_bus_errors() {
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  ::sigaction(SIGBUS, &action, &earlier_handler);
}

// A hash of a few pieces spread over the file.
Digest sample_of(int descriptor, off_t size) {
  constexpr off_t kPieces = 16;
  Digest digest;
  for (off_t i = 0; i < kPieces; ++i) {
    std::array<std::byte, 4096> piece{};
    if (::pread(descriptor, piece.data(), piece.size(), size * i / kPieces) > 0) digest = digest.then(piece);
  }
  return digest;
}

bool is_same_time(const timespec& one, const timespec& other) {
  return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

// The kernel sets a file's times before it changes its bytes.
bool is_unchanged(Mapping& mapping) {
  struct stat now{};
  if (::fstat(mapping.descriptor, &now) != 0 || now.st_size != mapping.status.st_size ||
      !is_same_time(now.st_mtim, mapping.status.st_mtim)) {
    return false;
  }
  // This time changes on a harmless rename or new link, but also on a copy that restores the old modification time.
  if (is_same_time(now.st_ctim, mapping.status.st_ctim)) return true;
  if (sample_of(mapping.descriptor, now.st_size) != mapping.sample) return false;
  mapping.status = now;
  return true;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    const int error = errno;
    if (error == ENOENT) throw InputError("{} does not exist; check the path", printable_path(path));
    throw InputError("cannot open {}: {}; check the path and its permissions", printable_path(path),
                     std::generic_category().message(error));
  }
  struct stat status{};
  const bool regular = ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_ = regular ? status.st_size : 0;
  if (size_ > 0) address_ = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  if (address_ == nullptr || address_ == MAP_FAILED) ::close(descriptor);
  if (!regular) throw InputError("{} is not a regular file; give the path of one", printable_path(path));
  if (address_ == MAP_FAILED) {
    throw InputError("cannot map {}: {}; move it to a local disk, or raise the limit on address space",
                     printable_path(path), std::generic_category().message(error));
  }
  if (address_ == nullptr) return;

  static std::once_flag installed;
  std::call_once(installed, catch_bus_errors);
  Mapping mapping{path, descriptor, status, sample_of(descriptor, status.st_size)};
  const std::lock_guard lock(mutex);
  mappings.emplace(address_, std::move(mapping));
}

MappedFile::~MappedFile() {
  if (address_ == nullptr) return;
  {
    const std::lock_guard lock(mutex);
    ::close(mappings.extract(address_).mapped().descriptor);
  }
  ::munmap(address_, size_);
}

FileGroup FileGroup::make() {
  static std::atomic<uint64_t> groups = 0;
  return FileGroup(++groups);
}

std::thread FileGroup::start_thread(std::function<void()> work) {
  return std::thread([group = threads_group, work = std::move(work)] {
    threads_group = group;
    work();
  });
}

Digest FileGroup::stamp() const {
  const std::lock_guard lock(mutex);
  std::set<Digest> files;
  for (const auto& [start, mapping] : mappings) {
    const struct stat& file = mapping.status;
    if (mapping.group != number_) continue;
    files.insert(mapping.sample.then(format_text("{} {} {} {}.{}", file.st_dev, file.st_ino, file.st_size,
                                                 file.st_mtim.tv_sec, file.st_mtim.tv_nsec)));
  }
  Digest all;
  for (const Digest& file : files) all = all.then(std::as_bytes(std::span(&file, 1)));
  return all;
}

FileGroup::Scope::Scope(FileGroup group) : earlier_(std::exchange(threads_group, group.number_)) {}

FileGroup::Scope::~Scope() { threads_group = earlier_; }

void require_unchanged_files() {
  const std::lock_guard lock(mutex);
  for (auto& [start, mapping] : mappings) {
    if (mapping.group != threads_group) continue;
    if (!is_unchanged(mapping)) {
      throw Error(
          "{} was changed while in use; start again once it is whole, and replace a loaded file with mv, not cp",
          printable_path(mapping.path));
    }
    if (mapping.has_faulted) {
      throw Error("{} can no longer be read; check its disk, and start again", printable_path(mapping.path));
    }
  }
}

}  // namespace ridge
