#pragma once

// Finds the cached state of a prompt's longest known prefix.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/state_tiers.h"
#include "engine/engine.h"

namespace ridge {

// Remembers what sequences have read, so that another that starts alike need not. Pages serve up to any token, but
// recurrent state only where a sequence was stored. State is shared only under the same salt, and past an image
// only if that is the same. The engine must outlive it.
class PrefixCache {
 public:
  using Tokens = std::span<const uint32_t>;

  PrefixCache(Engine& engine, const CacheLimits& limits)
      : store_(engine.store()), tiers_(store_, limits), keeps_state_(limits.keeps_state) {}

  bool keeps_state() const { return keeps_state_; }

  struct Match {
    uint32_t length = 0;          // where `resume` would start
    uint32_t paged_length = 0;    // how far the pages alone go
    std::vector<uint32_t> pages;  // the whole ones within `length` that are on the device
  };
  Match match(Tokens tokens, Digest salt, const SequenceImages& images = {});

  // A new sequence that has read as many of the tokens as the cache knows. Fetching them may take more than `seconds`;
  // there is then no result, and the next call goes on.
  // For a guess there is also none if room could be made only by losing fresh state.
  std::optional<Sequence> resume(Tokens tokens, Digest salt, double seconds, Worth worth = Worth::Conversation,
                                 const SequenceImages& images = {});

  // Only a conversation's snapshot may cost fresh state its place in the cache.
  void store(const Sequence& sequence, Worth worth = Worth::Conversation) { keep(sequence, worth, false); }
  // For a sequence that will not change again. Its own slot becomes the snapshot, so no other is needed.
  void retire(const Sequence& sequence, Worth worth = Worth::Conversation) { keep(sequence, worth, true); }
  // Takes no snapshot.
  void store_pages(const Sequence& sequence, Worth worth);

  // Ends the use of a completion or a guess: what lies along its tokens and serves no conversation goes before those.
  void settle(Tokens tokens, Digest salt, const SequenceImages& images = {});

  // Ranks the snapshots along the sequence. Those at `lasting` lengths, the last few and those at which several
  // sequences have branched are kept longest; the rest serve only if old history is edited, and go first.
  void rank(const Sequence& sequence, std::span<const uint32_t> lasting);

  // Erases all that lies along the sequence.
  void forget(const Sequence& sequence);

  bool free_pages(uint32_t count, Worth worth = Worth::Conversation);
  StateTiers::Chores tidy() { return tiers_.tidy(); }
  ParkedCache park() { return tiers_.park(); }
  CacheBytes bytes() const { return tiers_.bytes(); }

 private:
  using Entry = StateTiers::Entry;

  struct Path {
    std::vector<Entry> pages;
    std::vector<Entry> snapshots;  // by rising length
    uint32_t paged_length = 0;
    uint32_t length = 0;
  };
  enum class Fetch { Done, Damaged, Unfinished };

  void keep(const Sequence& sequence, Worth worth, bool is_final);
  Path follow(Tokens tokens, Digest salt, const SequenceImages& images);
  Path follow(const Sequence& sequence) { return follow(sequence.tokens(), sequence.salt_, sequence.images()); }
  std::pair<Entry, size_t> closest_page(const StateKey& key);
  void find_snapshots(StateKey key, std::vector<Entry>& found);
  void touch(std::span<const Entry> pages, Worth worth);
  Fetch fetch(std::span<const Entry> pages, uint64_t spared, Worth worth, const std::function<bool()>& has_time);

  StateStore& store_;
  StateTiers tiers_;
  bool keeps_state_;
};

}  // namespace ridge
