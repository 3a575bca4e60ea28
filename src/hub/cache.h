// The cache of downloaded files.

#pragma once

#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/lock_file.h"
#include "hub/hub.h"
#include "hub/repository.h"
#include "hub/shared_store.h"

namespace ridge::hub {

// One repository's part of the cache, in huggingface_hub's layout:
//   models--OWNER--REPO/blobs/HASH                a file's bytes; HASH.incomplete while they arrive
//                                                 or a link into the shared store
//                      /snapshots/COMMIT/PATH     a link to its blob
//                      /.no_exist/COMMIT/PATH     an empty file: the commit has no such path
//                      /refs/BRANCH               the commit that the branch was last seen at
//   .locks/models--OWNER--REPO/HASH.lock
// Without symbolic links, as on Windows, a finished file lies in its snapshot instead. Commits that have the same file
// then share it through a hard link.
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repository);

  // As owner/repo.
  static std::vector<std::string> repositories(const std::filesystem::path& root);
  bool exists() const;

  std::filesystem::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  std::vector<std::string> files(std::string_view commit) const;
  bool known_absent(std::string_view commit, std::string_view path) const;

  // Where a branch or a tag was last seen. A commit stands for itself.
  std::optional<std::string> commit_of(std::string_view revision) const;

  // The revision's commit. For the main branch, those that no other branch or tag claims follow, newest first.
  std::vector<std::string> history(std::string_view revision) const;

  uint64_t missing_bytes(std::string_view commit, const std::vector<RemoteFile>& files) const;

  // Refuses a download for which the disk has no room, before it starts.
  void require_room(std::string_view commit, std::vector<RemoteFile> files) const;

  // Puts the file into the snapshot, downloading what the cache lacks. A file appears only once its checksum is right.
  void store(const Repository& repository, std::string_view commit, const RemoteFile& file,
             const ProgressCallback& progress) const;
  void store_absence(std::string_view commit, std::string_view path) const;
  void store_commit(std::string_view revision, std::string_view commit) const;

  // The blobs that have not arrived whole.
  std::vector<std::filesystem::path> unfinished() const;

  // Takes files of snapshots, and unfinished blobs. What nothing else then refers to goes too. Both return the bytes
  // freed, and throw InputError before removing anything if one of the files is being downloaded.
  uint64_t remove(const std::vector<std::filesystem::path>& files) const;
  uint64_t remove_all() const;

 private:
  std::optional<std::filesystem::path> find_copy(const RemoteFile& file) const;
  std::vector<std::filesystem::path> snapshot_files() const;
  std::list<LockFile> lock_unfinished(const std::vector<std::filesystem::path>& files) const;
  uint64_t erase_blobs(const std::vector<std::filesystem::path>& blobs) const;
  void drop_empty_snapshots() const;
  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.hash; }
  std::filesystem::path partial(const RemoteFile& file) const { return blob(file) += ".incomplete"; }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
  SharedStore shared_;
};

}  // namespace ridge::hub
