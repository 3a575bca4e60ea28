#include "hub/shared_store.h"

#include <utility>

#include "base/append_file.h"
#include "base/links.h"
#include "base/lock_file.h"
#include "base/mapped_file.h"
#include "hub/ascii.h"
#include "hub/checksum.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

fs::path beside(fs::path stored, const char* ending) { return stored += ending; }

bool is_plain_file(const fs::path& path) { return file_identity(path) && !is_link(path); }

}  // namespace

SharedStore::SharedStore(fs::path cache_root) : root_(std::move(cache_root)) {
  const fs::path marker = root_ / "blobs" / ".huggingface-shared-blobs";
  try {
    exists_ = is_plain_file(marker) && trimmed(MappedFile(marker).text()) == "1";
  } catch (const InputError&) {
    exists_ = false;  // another user's store
  }
}

bool SharedStore::holds(const RemoteFile& file) const {
  if (!exists_ || file.shared_hash.empty()) return false;
  const fs::path stored = path_of(file.shared_hash);
  std::error_code ignored;
  return is_plain_file(stored) && fs::file_size(stored, ignored) == file.size;
}

bool SharedStore::link(const RemoteFile& file, const fs::path& blob) const {
  if (!holds(file)) return false;
  const fs::path stored = path_of(file.shared_hash);
  try {
    const LockFile lock(beside(stored, ".lock"), [] {});
    if (!has_checksum(stored, file)) return false;
    // Before the link exists, since huggingface_hub removes a file to which this list names no link.
    AppendFile(beside(stored, ".refs")).append(blob.lexically_relative(root_).generic_string() + '\n');
    std::error_code error;
    fs::remove(blob, error);
    fs::create_symlink(stored.lexically_relative(blob.parent_path()), blob, error);
    return !error;
  } catch (const InputError&) {
    return false;  // the store is not ours to write, so the file is downloaded
  }
}

std::optional<fs::path> SharedStore::target_of(const fs::path& blob) const {
  if (!exists_ || !is_link(blob)) return std::nullopt;
  const std::string hash = without_links(blob).filename().string();
  if (!is_hash(hash, 64) || file_identity(blob) != file_identity(path_of(hash))) return std::nullopt;
  return path_of(hash);
}

uint64_t SharedStore::release(const fs::path& stored) const {
  const LockFile lock(beside(stored, ".lock"), [] {});
  if (!is_plain_file(stored) || may_be_linked(stored)) return 0;
  const uint64_t bytes = remove_name(stored);
  std::error_code ignored;
  fs::remove(beside(stored, ".refs"), ignored);
  return bytes;
}

// The list of links may be stale or missing, so the repositories themselves are searched, data sets included.
bool SharedStore::may_be_linked(const fs::path& stored) const {
  const std::optional<FileIdentity> identity = file_identity(stored);
  try {
    for (const fs::path& repository : fs::directory_iterator(root_)) {
      if (repository.filename().string().find("--") == std::string::npos || !fs::exists(repository / "blobs")) continue;
      for (const fs::directory_entry& blob : fs::directory_iterator(repository / "blobs")) {
        if (file_identity(blob) == identity) return true;
      }
    }
    return false;
  } catch (const fs::filesystem_error&) {
    return true;
  }
}

}  // namespace ridge::hub
