#pragma once

// Sequences and snapshots: tokens, with the pages and the slot that hold their state.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "engine/pool.h"
#include "engine/sequence_images.h"
#include "graph/backend.h"

namespace ridge {

// A program's state, as the pages and slots that sequences hold.
struct StateStore {
  Program& program;
  bool recurrent = false;  // whether a slot holds anything, be it only a window of keys and values
  Pool pages;
  Pool slots;
};

size_t common_prefix(std::span<const uint32_t> a, std::span<const uint32_t> b);

class Snapshot;

// The tokens that a program has read, with the pages and the slot that remember them. It must not outlive its store.
class Sequence {
 public:
  explicit Sequence(StateStore& store);
  Sequence(Sequence&& other) noexcept;
  Sequence& operator=(Sequence&&) = delete;
  ~Sequence();

  std::span<const uint32_t> tokens() const { return tokens_; }
  uint32_t length() const { return tokens_.size(); }
  std::span<const uint32_t> pages() const { return pages_; }

  // The images among its tokens and those to come. Those that it has read must stay as they are.
  const SequenceImages& images() const { return images_; }
  void set_images(SequenceImages images) { images_ = std::move(images); }

  // Recurrent state cannot be wound back: it can only start again, or be restored from a snapshot.
  bool can_truncate(uint32_t new_length) const;
  void truncate(uint32_t new_length);

  // A snapshot takes a slot and shares the pages. Any sequence of the store may restore it, any number of times.
  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot);

  // How many pages that many more tokens would take from the pool.
  uint32_t pages_needed(uint32_t rows) const;

 private:
  friend class Engine;
  friend class PrefixCache;

  // Takes on the tokens and returns the span that must now run. It is valid until the sequence next changes.
  Span append(std::span<const uint32_t> tokens);

  // Leaves the slot as it is.
  void shorten(uint32_t new_length);

  bool ends_in_shared_page() const;
  void copy_from(const Sequence& source);

  StateStore* store_;  // null once moved from
  uint32_t slot_ = 0;
  std::vector<uint32_t> tokens_;
  std::vector<uint32_t> pages_;
  SequenceImages images_;
  Digest salt_;  // under which the cache files it
};

// A sequence that no longer changes.
class Snapshot {
 public:
  std::span<const uint32_t> tokens() const { return state_.tokens(); }
  uint32_t length() const { return state_.length(); }

 private:
  friend class Sequence;
  explicit Snapshot(StateStore& store) : state_(store) {}

  Sequence state_;
};

}  // namespace ridge
