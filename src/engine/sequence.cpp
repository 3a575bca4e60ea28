#include "engine/sequence.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge {

size_t common_prefix(std::span<const uint32_t> a, std::span<const uint32_t> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Sequence::Sequence(StateStore& store) : store_(&store) {
  if (store.slots.available() == 0) throw Error("every slot for a sequence or a snapshot is in use");
  slot_ = store.slots.take();
}

Sequence::Sequence(Sequence&& other) noexcept
    : store_(std::exchange(other.store_, nullptr)),
      slot_(other.slot_),
      tokens_(std::move(other.tokens_)),
      pages_(std::move(other.pages_)),
      images_(std::move(other.images_)),
      salt_(other.salt_) {}

Sequence::~Sequence() {
  if (store_ == nullptr) return;
  for (const uint32_t page : pages_) store_->pages.release(page);
  store_->slots.release(slot_);
}

bool Sequence::can_truncate(uint32_t new_length) const {
  return new_length == 0 || new_length == length() || (new_length < length() && !store_->recurrent);
}

void Sequence::truncate(uint32_t new_length) {
  if (!can_truncate(new_length)) throw Error("a sequence of {} tokens cannot go back to {}", length(), new_length);
  shorten(new_length);
}

void Sequence::shorten(uint32_t new_length) {
  tokens_.resize(new_length);
  for (; pages_.size() > ceil_div(new_length, kPageTokens); pages_.pop_back()) store_->pages.release(pages_.back());
}

Snapshot Sequence::snapshot() const {
  Snapshot result(*store_);
  result.state_.copy_from(*this);
  return result;
}

void Sequence::restore(const Snapshot& snapshot) { copy_from(snapshot.state_); }

void Sequence::copy_from(const Sequence& source) {
  truncate(0);
  if (store_->recurrent && source.length() > 0) store_->program.copy_slot(source.slot_, slot_);
  tokens_ = source.tokens_;
  pages_ = source.pages_;
  images_ = source.images_;
  salt_ = source.salt_;
  for (const uint32_t page : pages_) store_->pages.share(page);
}

bool Sequence::ends_in_shared_page() const {
  return length() % kPageTokens != 0 && store_->pages.shared(pages_.back());
}

uint32_t Sequence::pages_needed(uint32_t rows) const {
  return ceil_div(length() + rows, kPageTokens) - pages_.size() + (ends_in_shared_page() ? 1 : 0);
}

Span Sequence::append(std::span<const uint32_t> tokens) {
  if (ends_in_shared_page()) {
    const uint32_t original = std::exchange(pages_.back(), store_->pages.take());
    store_->pages.release(original);
    store_->program.copy_page(original, pages_.back());
  }
  const uint32_t position = length();
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  while (pages_.size() < ceil_div(length(), kPageTokens)) pages_.push_back(store_->pages.take());
  return {.rows = static_cast<uint32_t>(tokens.size()),
          .position = position,
          .slot = slot_,
          .pages = pages_,
          .images = images_.runs()};
}

}  // namespace ridge
