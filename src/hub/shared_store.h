// huggingface_hub's store of the files that repositories share:
//   blobs/.huggingface-shared-blobs    the layout's version
//   blobs/XX/HASH                      a file by its Xet hash, to which a repository's own blob links
//   blobs/XX/HASH.refs                 those links, one a line
//   blobs/XX/HASH.lock
// Ridge adds no file to it, but uses those that are there and frees those that it leaves unused.

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "hub/repository.h"

namespace ridge::hub {

class SharedStore {
 public:
  explicit SharedStore(std::filesystem::path cache_root);

  bool holds(const RemoteFile& file) const;
  std::filesystem::path path_of(std::string_view hash) const { return root_ / "blobs" / hash.substr(0, 2) / hash; }

  // Makes a repository's blob a link to the store's copy, if there is one with the right checksum.
  bool link(const RemoteFile& file, const std::filesystem::path& blob) const;

  // The store's file that a repository's blob links to.
  std::optional<std::filesystem::path> target_of(const std::filesystem::path& blob) const;

  // Removes such a file unless a repository still links to it. Returns the bytes freed.
  uint64_t release(const std::filesystem::path& stored) const;

 private:
  bool may_be_linked(const std::filesystem::path& stored) const;

  std::filesystem::path root_;
  bool exists_ = false;
};

}  // namespace ridge::hub
