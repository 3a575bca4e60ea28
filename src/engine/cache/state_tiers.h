#pragma once

// Moves cached pages and snapshots between the device, RAM and disk.

#include <array>
#include <cstdint>
#include <map>
#include <optional>

#include "engine/cache/ranks.h"
#include "engine/cache/state_folder.h"
#include "engine/cache/state_key.h"
#include "engine/sequence.h"

namespace ridge {

struct ParkedCache;

struct CacheLimits {
  uint64_t ram_bytes = 0;
  uint64_t disk_bytes = 0;
  StateFolder* folder = nullptr;         // must outlive the cache
  bool keeps_state = true;               // false leaves every page and slot to the running sequences
  std::shared_ptr<CacheRam> shared_ram;  // with other models, in place of `ram_bytes` of its own
  ParkedCache* parked = nullptr;         // which the cache takes over; it must be the same model's, and folder's
  DraftStateFormat drafts;
};

struct CacheBytes {
  uint64_t device = 0;
  uint64_t ram = 0;
  uint64_t disk = 0;
  uint64_t unsaved = 0;
};

// Keeps pages and snapshots on the device, in RAM and on disk, each within its limit. The least recently used moves
// down first, and never displaces one that was used later. An entry is erased when its last copy goes.
class StateTiers {
 public:
  struct Piece {
    uint64_t used = 0;               // its rank
    std::optional<uint32_t> device;  // a page or a slot, which it holds once
    std::shared_ptr<CacheRam::Copy> ram;
    bool on_disk = false;
    bool refused_by_disk = false;  // until it is next used
    uint32_t resumes = 0;
    Worth worth = Worth::Conversation;  // a completion's state is never saved to disk
  };
  using Pieces = std::map<StateKey, Piece>;
  using Entry = Pieces::iterator;

  StateTiers(StateStore& store, const CacheLimits& limits);
  ~StateTiers();
  StateTiers(const StateTiers&) = delete;
  StateTiers& operator=(const StateTiers&) = delete;

  Pieces& pieces() { return pieces_; }
  CacheBytes bytes() const;

  // Takes over one hold of the page or slot, unless the key already has one.
  Entry add(const StateKey& key, uint32_t index, Worth worth = Worth::Conversation);
  // Whatever its worth, it ranks as just used until `settle`.
  void touch(Entry entry, Worth worth = Worth::Conversation);
  void settle(Entry entry);
  // Puts it before all that were touched.
  void demote(Entry entry);
  void erase(Entry entry);

  // Frees pages or slots until `count` are, but none that was used as late as `spared`. False if it cannot.
  // Nothing that ranks as high as `kept` may leave the cache for it.
  bool make_room(StatePart part, uint32_t count, uint64_t spared = UINT64_MAX, uint64_t kept = UINT64_MAX);

  // Copies it to the device. If it turns out damaged, it is erased and the result is false.
  bool load(Entry entry, uint32_t index);

  // Does one piece of what can wait: saving, and copying out the snapshots that will be displaced next. It is done only
  // when every write has ended.
  enum class Chores { Done, More, Blocked };
  Chores tidy();

  // Moves all that is on the device to RAM, as far as that has room, and gives up every piece.
  ParkedCache park();

 private:
  enum List { kDevicePages, kDeviceSlots, kRam, kDisk, kUnsaved, kLists };
  struct Queue {
    std::map<uint64_t, Entry> by_use;
    uint64_t bytes = 0;

    Entry oldest() const { return by_use.begin()->second; }
    bool has_older(uint64_t used) const { return !by_use.empty() && by_use.begin()->first < used; }
    uint64_t first_use(uint64_t latest) const { return has_older(latest) ? by_use.begin()->first : latest; }
  };

  Pool& pool(StatePart part) const { return part == StatePart::Page ? store_.pages : store_.slots; }
  uint64_t size(Entry entry) const { return sizes_[static_cast<size_t>(entry->first.part)]; }
  uint64_t size_on_disk(Entry entry) const;
  void relist(Entry entry, bool listed);
  template <class Change>
  void change(Entry entry, const Change& apply);

  void take_over(ParkedCache parked);
  void adapt_to_drafters(Entry entry, const DraftStateFormat& earlier);
  StateBytes contents(Entry entry);
  void drop_from_device(Entry entry);
  void drop_from_disk(Entry entry);
  bool keep_in_ram(Entry entry, uint64_t spared = UINT64_MAX);
  bool make_room_on_disk(uint64_t bytes, uint64_t spared);
  void save(Entry entry);
  void take_back_failed_saves();
  void retire_shorter_pages(Entry entry);

  StateStore& store_;
  CacheLimits limits_;
  std::shared_ptr<CacheRam> ram_;
  uint64_t disk_room_;  // the limit, or less while the disk is full
  std::array<uint64_t, 2> sizes_;
  Pieces pieces_;
  std::array<Queue, kLists> lists_;
};

// The cache of a model that is not loaded. Other models may still displace its pieces.
struct ParkedCache {
  StateTiers::Pieces pieces;
  uint64_t lost_bytes = 0;  // for which neither RAM nor the disk had room
  DraftStateFormat drafts;  // of the pieces in RAM
};

}  // namespace ridge
