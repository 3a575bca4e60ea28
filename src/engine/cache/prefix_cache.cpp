#include "engine/cache/prefix_cache.h"

#include <ranges>
#include <utility>

#include "base/arithmetic.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

// A turn leaves up to three: before the user's message, before the reply and after it.
constexpr size_t kLatestSnapshots = 4;

uint32_t length_of(const StateKey& key) { return key.page * kPageTokens + key.tokens.size(); }

// A request must run, so it may displace anything. A guess need not.
uint64_t kept_from(Worth worth) { return worth == Worth::Guess ? lowest_fresh_rank() : UINT64_MAX; }

std::vector<StateKey> page_keys(std::span<const uint32_t> tokens, Digest salt) {
  std::vector<StateKey> keys;
  for (uint32_t page = 0; !tokens.empty(); ++page) {
    const auto own = tokens.first(std::min<size_t>(tokens.size(), kPageTokens));
    keys.push_back({page == 0 ? salt : keys.back().after(), StatePart::Page, {own.begin(), own.end()}, page});
    tokens = tokens.subspan(own.size());
  }
  return keys;
}

}  // namespace

// Of sorted keys, the one that shares most with another is one of its two neighbours.
std::pair<PrefixCache::Entry, size_t> PrefixCache::closest_page(const StateKey& key) {
  StateTiers::Pieces& pieces = tiers_.pieces();
  auto entry = pieces.lower_bound(key);
  size_t shared = entry == pieces.end() ? 0 : entry->first.shared_with(key);
  if (entry != pieces.begin() && std::prev(entry)->first.shared_with(key) > shared) {
    shared = (--entry)->first.shared_with(key);
  }
  // A longer page may have taken this one's place on the device.
  for (auto other = entry; shared > 0 && other != pieces.end() && other->first.shared_with(key) == shared; ++other) {
    if (other->second.device) return {other, shared};
  }
  return {entry, shared};
}

void PrefixCache::find_snapshots(StateKey key, std::vector<Entry>& found) {
  StateTiers::Pieces& pieces = tiers_.pieces();
  key.part = StatePart::Slot;
  for (const uint32_t token : std::exchange(key.tokens, {})) {
    key.tokens.push_back(token);
    const auto entry = pieces.lower_bound(key);
    if (entry == pieces.end() || entry->first.shared_with(key) < key.tokens.size()) return;
    if (entry->first == key) found.push_back(entry);
  }
}

PrefixCache::Path PrefixCache::follow(Tokens tokens, Digest salt, const SequenceImages& images) {
  Path path;
  for (StateKey& key : page_keys(images.keys(tokens), salt)) {
    const auto [entry, shared] = closest_page(key);
    if (shared == 0) break;
    path.pages.push_back(entry);
    path.paged_length += shared;
    key.tokens.resize(shared);
    if (store_.recurrent) find_snapshots(std::move(key), path.snapshots);
    if (shared < kPageTokens) break;
  }
  path.paged_length = images.shareable(path.paged_length);
  std::erase_if(path.snapshots,
                [&](Entry entry) { return images.shareable(length_of(entry->first)) < length_of(entry->first); });
  if (!store_.recurrent) path.length = path.paged_length;
  if (!path.snapshots.empty()) path.length = length_of(path.snapshots.back()->first);
  return path;
}

// The first page last, so that the tree is given up from its leaves.
void PrefixCache::touch(std::span<const Entry> pages, Worth worth) {
  for (const Entry entry : std::views::reverse(pages)) tiers_.touch(entry, worth);
}

PrefixCache::Match PrefixCache::match(Tokens tokens, Digest salt, const SequenceImages& images) {
  const Path path = follow(tokens, salt, images);
  Match match{path.length, path.paged_length};
  for (const Entry page : std::span(path.pages).first(path.length / kPageTokens)) {
    if (page->second.device) match.pages.push_back(*page->second.device);
  }
  return match;
}

PrefixCache::Fetch PrefixCache::fetch(std::span<const Entry> pages, uint64_t spared, Worth worth,
                                      const std::function<bool()>& has_time) {
  for (const Entry page : pages) {
    if (page->second.device) continue;
    if (!tiers_.make_room(StatePart::Page, 1, spared, kept_from(worth))) return Fetch::Unfinished;
    const uint32_t index = store_.pages.take();
    if (!tiers_.load(page, index)) {
      store_.pages.release(index);
      return Fetch::Damaged;
    }
    tiers_.add(page->first, index, worth);
    if (!has_time()) return Fetch::Unfinished;
  }
  return Fetch::Done;
}

std::optional<Sequence> PrefixCache::resume(Tokens tokens, Digest salt, double seconds, Worth worth,
                                            const SequenceImages& images) {
  const Stopwatch stopwatch;
  for (;;) {
    Path path = follow(tokens, salt, images);
    path.pages.resize(ceil_div(path.length, kPageTokens));
    const bool has_snapshot = !path.snapshots.empty();
    // A completion's first snapshot follows the editor's other files, which outlast the code around the cursor.
    if (has_snapshot && worth == Worth::Completion) tiers_.touch(path.snapshots.front(), worth);
    if (has_snapshot) tiers_.touch(path.snapshots.back(), worth);
    touch(path.pages, worth);
    uint64_t spared = UINT64_MAX;
    if (path.length > 0) spared = (has_snapshot ? path.snapshots : path.pages).back()->second.used;

    const Fetch fetched = fetch(path.pages, spared, worth, [&] { return stopwatch.seconds() < seconds; });
    if (fetched == Fetch::Damaged) continue;
    if (fetched == Fetch::Unfinished || !tiers_.make_room(StatePart::Slot, 1, spared, kept_from(worth)))
      return std::nullopt;

    Sequence sequence(store_);
    if (has_snapshot) {
      if (!tiers_.load(path.snapshots.back(), sequence.slot_)) continue;
      if (worth == Worth::Conversation) ++path.snapshots.back()->second.resumes;
    }
    sequence.salt_ = salt;
    sequence.set_images(images);
    sequence.tokens_.assign(tokens.begin(), tokens.begin() + path.length);
    for (const Entry page : path.pages) store_.pages.share(sequence.pages_.emplace_back(*page->second.device));
    // The sequence will go on in a copy of this page, and so not pass it when it ends.
    if (path.length % kPageTokens != 0) tiers_.settle(path.pages.back());
    return sequence;
  }
}

bool PrefixCache::free_pages(uint32_t count, Worth worth) {
  return tiers_.make_room(StatePart::Page, count, UINT64_MAX, kept_from(worth));
}

void PrefixCache::keep(const Sequence& sequence, Worth worth, bool is_final) {
  if (keeps_state_ && store_.recurrent && sequence.length() > 0) {
    StateKey key = page_keys(sequence.images().keys(sequence.tokens()), sequence.salt_).back();
    const uint64_t kept = worth == Worth::Conversation ? UINT64_MAX : lowest_fresh_rank();
    key.part = StatePart::Slot;
    if (const auto known = tiers_.pieces().find(key); known != tiers_.pieces().end()) {
      tiers_.touch(known, worth);
    } else if (is_final) {
      store_.slots.share(sequence.slot_);
      tiers_.add(key, sequence.slot_, worth);
    } else if (tiers_.make_room(StatePart::Slot, 1, UINT64_MAX, kept)) {
      const uint32_t slot = store_.slots.take();
      store_.program.copy_slot(sequence.slot_, slot);
      tiers_.add(key, slot, worth);
    }
  }
  store_pages(sequence, worth);
}

void PrefixCache::store_pages(const Sequence& sequence, Worth worth) {
  if (!keeps_state_) return;
  const std::vector<StateKey> keys = page_keys(sequence.images().keys(sequence.tokens()), sequence.salt_);
  for (const StateKey& key : std::views::reverse(keys)) {
    auto [entry, shared] = closest_page(key);
    if (shared < key.tokens.size() || !entry->second.device) {
      store_.pages.share(sequence.pages_[key.page]);
      entry = tiers_.add(key, sequence.pages_[key.page], worth);
    }
    tiers_.touch(entry, worth);
  }
}

void PrefixCache::settle(Tokens tokens, Digest salt, const SequenceImages& images) {
  const Path path = follow(tokens, salt, images);
  for (const Entry entry : std::views::reverse(path.snapshots)) tiers_.settle(entry);
  for (const Entry entry : std::views::reverse(path.pages)) tiers_.settle(entry);
}

void PrefixCache::rank(const Sequence& sequence, std::span<const uint32_t> lasting) {
  if (!store_.recurrent) return;
  const Path path = follow(sequence);
  for (size_t i = 0; i < path.snapshots.size(); ++i) {
    const Entry entry = path.snapshots[i];
    if (i + kLatestSnapshots >= path.snapshots.size() || std::ranges::count(lasting, length_of(entry->first)) > 0) {
      tiers_.touch(entry);
    } else if (entry->second.resumes < 2) {
      tiers_.demote(entry);
    }
  }
  touch(path.pages, Worth::Conversation);
}

void PrefixCache::forget(const Sequence& sequence) {
  const Path path = follow(sequence);
  for (const Entry entry : path.snapshots) tiers_.erase(entry);
  for (const Entry entry : path.pages) tiers_.erase(entry);
}

}  // namespace ridge
