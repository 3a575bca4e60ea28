#pragma once

// Keeps the tokens of recent replies, within a limit, in memory and in the state folder.

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/digest.h"
#include "text/reply/reply_rules.h"

namespace ridge {

// A reply in the model's own tokens, and where it stood. conversation_start.cpp keeps its times in these too.
struct Spelling {
  Digest place;                  // of the client's salt, and of the prompt up to its last control token
  std::vector<uint32_t> tokens;  // the rest of the prompt, then the reply
  uint32_t lead = 0;             // how many of those are the prompt's
  ThoughtStart thought = ThoughtStart::Never;

  bool operator==(const Spelling&) const = default;
};

struct SpellingFile {
  std::filesystem::path folder;  // which this server has locked; empty keeps nothing on disk
  Digest identity;               // of the model
  uint64_t bytes = 0;            // the most that it may take

  std::filesystem::path path() const;
};

// The part of the state folder's limit that goes to the files of all models, and one model's file within that.
uint64_t spelling_files_bytes(uint64_t disk_bytes);
SpellingFile spelling_file(std::filesystem::path folder, Digest identity, uint64_t disk_bytes);

// The least recently used spelling goes first. Any number of threads may use it at once.
class SpellingStore {
 public:
  static constexpr uint64_t kMostBytes = uint64_t{32} << 20;

  struct Found {
    std::shared_ptr<const Spelling> spelling;
    Digest shown;  // as `note_use` last had it
  };

  // A file that is damaged or another model's counts as empty from there on, and one that cannot be written is left.
  explicit SpellingStore(SpellingFile file, uint64_t most_bytes = kMostBytes);

  void add(Spelling spelling);
  // The oldest first.
  std::vector<Found> find(Digest place) const;
  // `shown` is the digest of the tokens that it has taken the place of.
  void note_use(const Spelling& spelling, Digest shown);

 private:
  struct Entry {
    Found found;
    uint64_t used = 0;
  };
  using Entries = std::multimap<Digest, Entry>;

  bool insert(Spelling spelling);
  void touch(Entries::iterator entry);
  void erase(Entries::iterator entry);
  void read_file(const std::filesystem::path& path);
  void write_file(const Spelling& latest);

  SpellingFile file_;
  uint64_t most_bytes_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::map<uint64_t, Entries::iterator> by_use_;
  uint64_t clock_ = 0;
  uint64_t bytes_ = 0;
  bool can_append_ = false;  // the file ends with a whole record
};

}  // namespace ridge
