#include "runtime/prompt/spelling_store.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <span>
#include <string>
#include <utility>

#include "base/append_file.h"
#include "base/cache_file.h"
#include "base/error.h"

namespace ridge {
namespace {

// This bounds a lookup, which compares the prompt with every spelling of a place.
constexpr size_t kMostAtOnePlace = 64;
constexpr size_t kMostFiles = 4;
constexpr std::string_view kSuffix = ".spellings";
constexpr std::string_view kFirstReleasesName = "spellings";  // whichever model's it was
constexpr std::string_view kFormat = "spellings 1";

// The file is a row of these, each followed by its tokens.
struct Record {
  Digest place;
  uint64_t length = 0;
  uint32_t lead = 0;
  uint32_t thought = 0;
  Digest checksum;  // of the format, the model, the rest of the record and the tokens

  bool operator==(const Record&) const = default;
};
static_assert(std::has_unique_object_representations_v<Record>);

Record record_of(const Spelling& spelling, Digest identity) {
  Record record{spelling.place, spelling.tokens.size(), spelling.lead, static_cast<uint32_t>(spelling.thought)};
  record.checksum =
      identity.then(kFormat).then(std::as_bytes(std::span(&record, 1))).then(std::as_bytes(std::span(spelling.tokens)));
  return record;
}

uint64_t token_bytes(const Spelling& spelling) { return spelling.tokens.size() * sizeof(uint32_t); }
uint64_t file_bytes(const Spelling& spelling) { return sizeof(Record) + token_bytes(spelling); }

uint64_t memory_bytes(const Spelling& spelling) {
  constexpr uint64_t kBookkeeping = 256;
  return kBookkeeping + token_bytes(spelling);
}

void append_record(const Spelling& spelling, Digest identity, std::string& bytes) {
  const Record record = record_of(spelling, identity);
  bytes.append(reinterpret_cast<const char*>(&record), sizeof(record));
  bytes.append(reinterpret_cast<const char*>(spelling.tokens.data()), token_bytes(spelling));
}

}  // namespace

std::filesystem::path SpellingFile::path() const { return folder / format_text("{:016x}{}", identity.high, kSuffix); }

uint64_t spelling_files_bytes(uint64_t disk_bytes) {
  return std::min(disk_bytes / 64, kMostFiles * SpellingStore::kMostBytes);
}

SpellingFile spelling_file(std::filesystem::path folder, Digest identity, uint64_t disk_bytes) {
  return {std::move(folder), identity, spelling_files_bytes(disk_bytes) / kMostFiles};
}

SpellingStore::SpellingStore(SpellingFile file, uint64_t most_bytes) : file_(std::move(file)), most_bytes_(most_bytes) {
  if (file_.folder.empty()) return;
  std::error_code ignored;
  const bool has_file = std::filesystem::exists(file_.path(), ignored);
  const std::filesystem::path path = has_file ? file_.path() : file_.folder / kFirstReleasesName;
  read_file(path);
  if (!has_file && !entries_.empty()) std::filesystem::rename(path, file_.path(), ignored);
}

void SpellingStore::add(Spelling spelling) {
  const std::lock_guard lock(mutex_);
  if (insert(std::move(spelling)) && !file_.folder.empty())
    write_file(*by_use_.rbegin()->second->second.found.spelling);
}

std::vector<SpellingStore::Found> SpellingStore::find(Digest place) const {
  const std::lock_guard lock(mutex_);
  std::vector<Found> found;
  for (auto [entry, end] = entries_.equal_range(place); entry != end; ++entry) found.push_back(entry->second.found);
  return found;
}

void SpellingStore::note_use(const Spelling& spelling, Digest shown) {
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = entries_.equal_range(spelling.place); entry != end; ++entry) {
    if (entry->second.found.spelling.get() != &spelling) continue;
    entry->second.found.shown = shown;
    touch(entry);
  }
}

// False if it was there already, or is too large to keep.
bool SpellingStore::insert(Spelling spelling) {
  if (memory_bytes(spelling) > most_bytes_) return false;
  const auto [first, end] = entries_.equal_range(spelling.place);
  auto oldest = first;
  size_t count = 0;
  for (auto entry = first; entry != end; ++entry, ++count) {
    if (*entry->second.found.spelling == spelling) {
      touch(entry);
      return false;
    }
    if (entry->second.used < oldest->second.used) oldest = entry;
  }
  if (count == kMostAtOnePlace) erase(oldest);
  bytes_ += memory_bytes(spelling);
  while (bytes_ > most_bytes_) erase(by_use_.begin()->second);
  spelling.tokens.shrink_to_fit();
  const auto kept = std::make_shared<const Spelling>(std::move(spelling));
  touch(entries_.emplace(kept->place, Entry{{kept}}));
  return true;
}

void SpellingStore::touch(Entries::iterator entry) {
  by_use_.erase(std::exchange(entry->second.used, ++clock_));
  by_use_.emplace(clock_, entry);
}

void SpellingStore::erase(Entries::iterator entry) {
  bytes_ -= memory_bytes(*entry->second.found.spelling);
  by_use_.erase(entry->second.used);
  entries_.erase(entry);
}

void SpellingStore::read_file(const std::filesystem::path& path) {
  std::error_code error;
  uint64_t left = std::filesystem::file_size(path, error);
  if (error) return;
  const bool is_too_large = left > file_.bytes;
  std::ifstream file(path, std::ios::binary);
  for (Record record; file.read(reinterpret_cast<char*>(&record), sizeof(record));) {
    if (record.length > std::min(left, most_bytes_) / sizeof(uint32_t) || record.lead > record.length) break;
    Spelling spelling{record.place, std::vector<uint32_t>(record.length), record.lead,
                      static_cast<ThoughtStart>(record.thought)};
    file.read(reinterpret_cast<char*>(spelling.tokens.data()), static_cast<std::streamsize>(token_bytes(spelling)));
    if (!file || record != record_of(spelling, file_.identity)) break;
    left -= file_bytes(spelling);
    insert(std::move(spelling));
  }
  can_append_ = left == 0 && !is_too_large;
  if (is_too_large) std::filesystem::remove(path, error);
}

// A file that is full or torn starts again with the most recently used spellings, in half of its room.
void SpellingStore::write_file(const Spelling& latest) {
  try {
    AppendFile file(file_.path(), AppendFile::Readers::Owner);
    if (file.size() == 0) prune_cache_files(file_.folder, kSuffix, kMostFiles);
    std::string bytes;
    if (can_append_ && file.size() + file_bytes(latest) <= file_.bytes) {
      append_record(latest, file_.identity, bytes);
    } else {
      uint64_t oldest_kept = UINT64_MAX, size = 0;
      for (const auto& [used, entry] : std::views::reverse(by_use_)) {
        size += file_bytes(*entry->second.found.spelling);
        if (size > file_.bytes / 2) break;
        oldest_kept = used;
      }
      for (const auto& [place, entry] : entries_) {
        if (entry.used >= oldest_kept) append_record(*entry.found.spelling, file_.identity, bytes);
      }
      file.clear();
    }
    file.append(bytes);
    can_append_ = true;
  } catch (const InputError&) {
    can_append_ = false;  // the state folder reports a disk that fails
  }
}

}  // namespace ridge
