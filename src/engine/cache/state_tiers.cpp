#include "engine/cache/state_tiers.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace ridge {
namespace {

// About as many slots as one turn takes.
constexpr uint32_t kSlotsKeptReady = 4;

}  // namespace

StateTiers::StateTiers(StateStore& store, const CacheLimits& limits)
    : store_(store),
      limits_(limits),
      ram_(limits.shared_ram ? limits.shared_ram : std::make_shared<CacheRam>(limits.ram_bytes)),
      disk_room_(limits.disk_bytes),
      sizes_{store.program.state_bytes(StatePart::Page), store.program.state_bytes(StatePart::Slot)} {
  if (limits.parked != nullptr) take_over(std::exchange(*limits.parked, {}));
  if (limits.folder == nullptr) return;
  for (StateKey& key : limits.folder->take_inventory()) {
    relist(pieces_.emplace(std::move(key), Piece{.used = rank_of_find(), .on_disk = true}).first, true);
  }
  make_room_on_disk(0, UINT64_MAX);
}

StateTiers::~StateTiers() {
  for (const auto& [key, piece] : pieces_) {
    if (piece.device) pool(key.part).release(*piece.device);
  }
}

void StateTiers::take_over(ParkedCache parked) {
  pieces_ = std::move(parked.pieces);
  for (auto entry = pieces_.begin(); entry != pieces_.end(); ++entry) {
    adapt_to_drafters(entry, parked.drafts);
    Piece& piece = entry->second;
    if (piece.ram && !piece.ram->bytes()) piece.ram = nullptr;
    piece.on_disk = piece.on_disk && limits_.folder->holds(entry->first);
  }
  std::erase_if(pieces_, [](const auto& entry) { return !entry.second.ram && !entry.second.on_disk; });
  for (auto entry = pieces_.begin(); entry != pieces_.end(); ++entry) relist(entry, true);
}

// A head or a drafter may have fitted in only one of two loads.
void StateTiers::adapt_to_drafters(Entry entry, const DraftStateFormat& earlier) {
  Piece& piece = entry->second;
  const StateBytes kept = piece.ram ? piece.ram->bytes() : nullptr;
  if (!kept || (kept->size() == size(entry) && earlier == limits_.drafts)) return;
  const auto state = std::make_shared<std::vector<std::byte>>(earlier.with_trailer(entry->first.part, *kept));
  limits_.drafts.adapt(entry->first.part, *state, size(entry));
  piece.ram = nullptr;  // whose room the new copy can then take
  piece.ram = ram_->reserve(size(entry), piece.used, piece.used);
  if (piece.ram) piece.ram->fill(state);
}

uint64_t StateTiers::size_on_disk(Entry entry) const {
  return StateFolder::file_bytes(size(entry) + limits_.drafts.trailer_bytes(entry->first.part));
}

ParkedCache StateTiers::park() {
  std::map<uint64_t, Entry> on_device = lists_[kDevicePages].by_use;
  on_device.insert(lists_[kDeviceSlots].by_use.begin(), lists_[kDeviceSlots].by_use.end());
  uint64_t lost_bytes = 0;
  for (const auto& [used, entry] : std::views::reverse(on_device)) {
    const bool is_kept = entry->second.worth != Worth::Completion && keep_in_ram(entry);
    if (!is_kept && !entry->second.on_disk && !is_demoted(used)) lost_bytes += size(entry);
    drop_from_device(entry);
  }
  lists_ = {};
  return {std::exchange(pieces_, {}), lost_bytes, limits_.drafts};
}

CacheBytes StateTiers::bytes() const {
  return {.device = lists_[kDevicePages].bytes + lists_[kDeviceSlots].bytes,
          .ram = ram_->bytes(),
          .disk = limits_.folder == nullptr ? 0 : limits_.folder->directory().bytes(),
          .unsaved = lists_[kUnsaved].bytes + (limits_.folder == nullptr ? 0 : limits_.folder->unsettled_bytes())};
}

void StateTiers::relist(Entry entry, bool listed) {
  const Piece& piece = entry->second;
  const auto update = [&](List list, uint64_t bytes) {
    Queue& queue = lists_[list];
    if (listed) {
      queue.by_use.emplace(piece.used, entry);
      queue.bytes += bytes;
    } else {
      queue.by_use.erase(piece.used);
      queue.bytes -= bytes;
    }
  };
  if (piece.device) update(entry->first.part == StatePart::Page ? kDevicePages : kDeviceSlots, size(entry));
  if (piece.ram) update(kRam, size(entry));
  if (piece.on_disk) update(kDisk, size_on_disk(entry));
  const bool wants_saving = !piece.on_disk && !piece.refused_by_disk && piece.worth != Worth::Completion;
  if (limits_.folder != nullptr && wants_saving) update(kUnsaved, size(entry));
  if (listed && piece.ram) piece.ram->rank(piece.used);
  if (listed && piece.on_disk) limits_.folder->rank(entry->first, piece.used);
}

// Every change to a piece goes through here, which keeps the lists true.
template <class Change>
void StateTiers::change(Entry entry, const Change& apply) {
  Piece& piece = entry->second;
  relist(entry, false);
  apply(piece);
  if (piece.device || piece.ram || piece.on_disk) {
    relist(entry, true);
  } else {
    pieces_.erase(entry);
  }
}

StateTiers::Entry StateTiers::add(const StateKey& key, uint32_t index, Worth worth) {
  const auto [entry, is_new] = pieces_.try_emplace(key, Piece{.used = rank_of_use(), .device = index, .worth = worth});
  if (is_new) {
    relist(entry, true);
    retire_shorter_pages(entry);
  } else if (entry->second.device) {
    pool(key.part).release(index);
  } else {
    change(entry, [&](Piece& piece) {
      piece.device = index;
      piece.ram = nullptr;
    });
  }
  return entry;
}

void StateTiers::touch(Entry entry, Worth worth) {
  change(entry, [&](Piece& piece) {
    // If another model has deleted its file, it is saved again.
    if (piece.on_disk && piece.device) piece.on_disk = limits_.folder->holds(entry->first);
    piece.used = rank_of_use();
    piece.refused_by_disk = false;
    piece.worth = std::max(piece.worth, worth);
  });
}

void StateTiers::settle(Entry entry) {
  if (entry->second.worth == Worth::Conversation) return;
  change(entry,
         [](Piece& piece) { piece.used = piece.worth == Worth::Guess ? rank_of_guess() : rank_of_completion(); });
}

void StateTiers::demote(Entry entry) {
  if (!is_demoted(entry->second.used)) change(entry, [](Piece& piece) { piece.used = rank_of_demotion(); });
}

void StateTiers::erase(Entry entry) {
  relist(entry, false);
  if (entry->second.device) pool(entry->first.part).release(*entry->second.device);
  if (entry->second.on_disk) limits_.folder->remove(entry->first);
  pieces_.erase(entry);
}

// A page also serves for any page whose tokens it starts with. On disk, the shorter stays until the longer is there.
void StateTiers::retire_shorter_pages(Entry entry) {
  if (entry->first.part != StatePart::Page) return;
  for (Entry later = entry; later != pieces_.begin();) {
    const auto shorter = std::prev(later);
    if (shorter->first.shared_with(entry->first) != shorter->first.tokens.size()) break;
    if (shorter->second.worth > entry->second.worth) touch(entry, shorter->second.worth);
    if (entry->second.on_disk || !shorter->second.on_disk) {
      erase(shorter);
      continue;
    }
    change(shorter, [](Piece& piece) { piece.ram = nullptr; });
    if (shorter->second.device) drop_from_device(shorter);
    later = shorter;
  }
}

bool StateTiers::make_room(StatePart part, uint32_t count, uint64_t spared, uint64_t kept) {
  const std::map<uint64_t, Entry>& held = lists_[part == StatePart::Page ? kDevicePages : kDeviceSlots].by_use;
  for (uint64_t passed = 0; pool(part).available() < count;) {
    const auto next = held.upper_bound(passed);
    if (next == held.end() || next->first >= spared) return false;
    passed = next->first;
    const Entry entry = next->second;
    if (pool(part).shared(*entry->second.device)) continue;
    if (!keep_in_ram(entry, kept)) {
      if (passed >= kept && !entry->second.on_disk) return false;
      save(entry);
    }
    drop_from_device(entry);
  }
  return true;
}

bool StateTiers::load(Entry entry, uint32_t index) {
  const StatePart part = entry->first.part;
  if (entry->second.device && part == StatePart::Slot) {
    store_.program.copy_slot(*entry->second.device, index);
    return true;
  }
  const StateBytes bytes = contents(entry);
  if (bytes) {
    store_.program.write_state(part, index, bytes->data());
  } else {
    erase(entry);
  }
  return bytes != nullptr;
}

// Null if it is damaged, or another model has displaced its last copy.
StateBytes StateTiers::contents(Entry entry) {
  const Piece& piece = entry->second;
  if (const StateBytes kept = piece.ram ? piece.ram->bytes() : nullptr) return kept;
  if (!piece.device) return piece.on_disk ? limits_.folder->read(entry->first, size(entry), limits_.drafts) : nullptr;
  const auto bytes = std::make_shared<std::vector<std::byte>>(size(entry));
  store_.program.read_state(entry->first.part, *piece.device, bytes->data());
  return bytes;
}

void StateTiers::drop_from_device(Entry entry) {
  pool(entry->first.part).release(*entry->second.device);
  change(entry, [](Piece& piece) { piece.device.reset(); });
}

void StateTiers::drop_from_disk(Entry entry) {
  limits_.folder->remove(entry->first);
  change(entry, [](Piece& piece) {
    piece.on_disk = false;
    piece.refused_by_disk = true;
  });
}

// Other models' pieces make room if they are older than all of this one's.
bool StateTiers::keep_in_ram(Entry entry, uint64_t spared) {
  if (entry->second.ram && entry->second.ram->bytes()) return true;
  if (size(entry) > ram_->limit()) return false;
  const Queue& ram = lists_[kRam];
  const uint64_t used = entry->second.used;
  spared = std::min(spared, used);
  std::shared_ptr<CacheRam::Copy> copy;
  while (!(copy = ram_->reserve(size(entry), used, ram.first_use(spared)))) {
    if (!ram.has_older(spared)) return false;
    const auto oldest = ram.oldest();
    if (!oldest->second.device) save(oldest);
    change(oldest, [](Piece& piece) { piece.ram = nullptr; });
  }
  copy->fill(contents(entry));
  change(entry, [&](Piece& piece) { piece.ram = copy; });
  return true;
}

bool StateTiers::make_room_on_disk(uint64_t wanted, uint64_t spared) {
  if (wanted > disk_room_) return false;
  const Queue& disk = lists_[kDisk];
  while (bytes().disk + wanted > disk_room_) {
    if (limits_.folder->directory().remove_oldest(disk.first_use(spared))) continue;
    if (!disk.has_older(spared)) return false;
    drop_from_disk(disk.oldest());
  }
  return true;
}

void StateTiers::save(Entry entry) {
  if (!lists_[kUnsaved].by_use.contains(entry->second.used)) return;
  const bool fits = make_room_on_disk(size_on_disk(entry), entry->second.used);
  const StateBytes bytes = fits ? contents(entry) : nullptr;
  if (bytes) limits_.folder->write(entry->first, bytes, limits_.drafts);
  change(entry, [&](Piece& piece) { (bytes ? piece.on_disk : piece.refused_by_disk) = true; });
}

// After a full disk, the room is set below what the failed writes needed, so saving them again displaces older state.
void StateTiers::take_back_failed_saves() {
  std::optional<uint64_t> least_refused;
  for (const auto& [key, failure] : limits_.folder->take_failures()) {
    const auto entry = pieces_.find(key);
    if (entry == pieces_.end() || !entry->second.on_disk) continue;
    const bool is_full = failure == StateFolder::Failure::DiskFull;
    if (is_full) least_refused = std::min(least_refused.value_or(UINT64_MAX), size(entry));
    change(entry, [is_full](Piece& piece) {
      piece.on_disk = false;
      piece.refused_by_disk = !is_full;
    });
  }
  if (!least_refused) return;
  disk_room_ = std::min(disk_room_, bytes().disk + std::min(limits_.folder->free_bytes(), *least_refused));
}

StateTiers::Chores StateTiers::tidy() {
  // Asked first, so that no write can fail unseen between the two questions.
  const bool is_writing = limits_.folder != nullptr && limits_.folder->is_writing();
  if (limits_.folder != nullptr && limits_.folder->has_failures()) {
    if (is_writing) return Chores::Blocked;
    take_back_failed_saves();
    return Chores::More;
  }
  // The latest first: a page is used later than all that builds on it, so a save that is cut short is still of use.
  if (const auto& unsaved = lists_[kUnsaved].by_use; !unsaved.empty()) {
    if (limits_.folder->busy()) return Chores::Blocked;
    const Entry entry = unsaved.rbegin()->second;
    save(entry);
    retire_shorter_pages(entry);
    return Chores::More;
  }
  uint32_t ready = store_.slots.available();
  for (const auto& [used, entry] : lists_[kDeviceSlots].by_use) {
    if (ready++ >= kSlotsKeptReady) break;
    if (!entry->second.ram && keep_in_ram(Entry(entry))) return Chores::More;
  }
  if (is_writing) return Chores::Blocked;
  disk_room_ = limits_.disk_bytes;  // other programs may have made room since
  return Chores::Done;
}

}  // namespace ridge
