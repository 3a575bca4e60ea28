#include "base/mapped_file.h"

#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/file_view.h"
#include "base/open_file.h"
#include "base/printable.h"

namespace ridge {
namespace {

thread_local uint64_t threads_group = 0;

struct Mapping {
  std::filesystem::path path;
  std::unique_ptr<OpenFile> file;
  FileStatus status;
  Digest sample;
  uint64_t group = threads_group;
  bool has_faulted = false;
};

// The fault handler may take the mutex, because no thread reads mapped bytes while it holds the mutex.
std::mutex mutex;
std::map<void*, Mapping> mappings;

bool show_zeros_around(void* address) {
  const std::lock_guard lock(mutex);
  const auto after = mappings.upper_bound(address);
  if (after == mappings.begin()) return false;
  auto& [start, mapping] = *std::prev(after);
  if (static_cast<char*>(address) >= static_cast<char*>(start) + mapping.status.size) return false;
  if (!mapping.has_faulted) mapping.has_faulted = replace_view_with_zeros(start, mapping.status.size);
  return mapping.has_faulted;
}

// A hash of a few pieces spread over the file.
Digest sample_of(const OpenFile& file, uint64_t size) {
  constexpr uint64_t kPieces = 16;
  Digest digest;
  for (uint64_t i = 0; i < kPieces; ++i) {
    std::array<std::byte, 4096> piece{};
    if (file.read_at(size * i / kPieces, piece) > 0) digest = digest.then(piece);
  }
  return digest;
}

// The kernel sets a file's times before it changes its bytes.
bool is_unchanged(Mapping& mapping) {
  FileStatus now;
  if (mapping.file->get_status(now) || now.size != mapping.status.size || now.modified != mapping.status.modified) {
    return false;
  }
  // This time changes on a harmless rename or new link, but also on a copy that restores the old modification time.
  if (now.changed == mapping.status.changed) return true;
  if (sample_of(*mapping.file, now.size) != mapping.sample) return false;
  mapping.status = now;
  return true;
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  auto file = std::make_unique<OpenFile>();
  std::error_code error = file->open(path, OpenFile::Use::Read);
  if (error == std::errc::no_such_file_or_directory) {
    throw InputError("{} does not exist; check the path", printable_path(path));
  }
  if (error) {
    throw InputError("cannot open {}: {}; check the path and its permissions", printable_path(path), error.message());
  }
  FileStatus status;
  if (file->get_status(status) || !status.is_regular) {
    throw InputError("{} is not a regular file; give the path of one", printable_path(path));
  }
  size_ = status.size;
  if (size_ == 0) return;
  address_ = map_view(*file, size_, error);
  if (address_ == nullptr) {
    throw InputError("cannot map {}: {}; move it to a local disk, or raise the limit on address space",
                     printable_path(path), error.message());
  }

  static std::once_flag installed;
  std::call_once(installed, catch_unreadable_pages, show_zeros_around);
  const Digest sample = sample_of(*file, size_);
  const std::lock_guard lock(mutex);
  mappings.emplace(address_, Mapping{path, std::move(file), status, sample});
}

MappedFile::~MappedFile() {
  if (address_ == nullptr) return;
  {
    const std::lock_guard lock(mutex);
    mappings.erase(address_);
  }
  unmap_view(address_, size_);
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
    const FileStatus& file = mapping.status;
    if (mapping.group != number_) continue;
    const auto [seconds, nanoseconds] = std::lldiv(file.modified.count(), std::nano::den);
    files.insert(
        mapping.sample.then(format_text("{} {} {} {}.{}", file.device, file.number, file.size, seconds, nanoseconds)));
  }
  Digest all;
  for (const Digest& file : files) all = all.then(std::as_bytes(std::span(&file, 1)));
  return all;
}

FileGroup::Scope::Scope(FileGroup group) : earlier_(std::exchange(threads_group, group.number_)) {}

FileGroup::Scope::~Scope() { threads_group = earlier_; }

void release_file_pages() {
  const std::lock_guard lock(mutex);
  for (const auto& [start, mapping] : mappings) {
    if (mapping.group == threads_group) release_view_pages(start, mapping.status.size);
  }
}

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
