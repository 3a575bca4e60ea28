#pragma once

#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/lock_file.h"
#include "format/hub.h"
#include "format/hub/repository.h"

namespace ridge::hub {

// One repository's part of the cache, in huggingface_hub's layout:
//   models--OWNER--REPO/blobs/HASH                a file's bytes; HASH.incomplete while they arrive
//                      /snapshots/COMMIT/PATH     a link to its blob
//                      /.no_exist/COMMIT/PATH     an empty file: the commit has no such path
//                      /refs/main                 the commit that the branch was last seen at
//   .locks/models--OWNER--REPO/HASH.lock
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repository);

  // As owner/repo.
  static std::vector<std::string> repositories(const std::filesystem::path& root);
  bool exists() const;

  std::filesystem::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  std::vector<std::string> files(std::string_view commit) const;
  bool known_absent(std::string_view commit, std::string_view path) const;

  std::optional<std::string> main_commit() const;

  // The main branch's commit, then those that no other branch or tag claims, newest first.
  std::vector<std::string> main_history() const;

  // Refuses a download for which the disk has no room, before it starts.
  void require_room(std::string_view commit, const std::vector<RemoteFile>& files) const;

  // Puts the file into the snapshot, downloading what the cache lacks. A file appears only once its checksum is right.
  void store(const Repository& repository, std::string_view commit, const RemoteFile& file,
             const ProgressCallback& progress) const;
  void store_absence(std::string_view commit, std::string_view path) const;
  void store_main_commit(std::string_view commit) const;

  // The blobs that have not arrived whole.
  std::vector<std::filesystem::path> unfinished() const;

  // Takes files of snapshots, and unfinished blobs. What nothing else then refers to goes too. Both return the bytes
  // freed, and throw InputError before removing anything if one of the files is being downloaded.
  uint64_t remove(const std::vector<std::filesystem::path>& files) const;
  uint64_t remove_all() const;

 private:
  std::list<LockFile> lock_unfinished(const std::vector<std::filesystem::path>& files) const;
  void drop_empty_snapshots() const;
  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.hash; }
  std::filesystem::path partial(const RemoteFile& file) const { return blob(file) += ".incomplete"; }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace ridge::hub
