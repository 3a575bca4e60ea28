#include "runtime/booking.h"

#include <algorithm>
#include <utility>

namespace ridge {

Booking::~Booking() {
  const std::lock_guard lock(slots_.mutex);
  if (is_counted_) --slots_.bookings;
  let_go();
}

void Booking::ask_for(SharedRecipe recipe, std::optional<double> keep_alive) {
  const std::lock_guard lock(slots_.mutex);
  if (slots_.cancels) throw Interrupted();
  recipe_ = std::move(recipe);
  claim_.keep_alive = keep_alive;
  slot_ = &slots_.by_key.try_emplace(recipe_->key, recipe_).first->second;
  slot_->recipe = recipe_;
  join_line();
}

void Booking::join_line() {
  slot_->waiting.push_back(&claim_);
  slot_->grant_waiting();
  if (claim_.is_granted) return;
  if (std::ranges::count(slots_.line, slot_) == 0) slots_.line.push_back(slot_);
  slots_.changed.notify_all();
}

void Booking::let_go() {
  if (std::exchange(claim_.is_granted, false)) {
    --slot_->holders;
    slot_->note_if_idle();
  } else if (slot_ != nullptr && !claim_.failure) {
    std::erase(slot_->waiting, &claim_);
  }
  slots_.changed.notify_all();
}

bool Booking::wait(std::chrono::milliseconds patience) {
  std::unique_lock lock(slots_.mutex);
  slots_.changed.wait_for(lock, patience, [this] { return claim_.is_granted || claim_.failure; });
  if (claim_.failure) std::rethrow_exception(claim_.failure);
  return claim_.is_granted;
}

Generator& Booking::generator() const {
  require_kind(recipe_->entry.name, slot_->residence->kind, ModelKind::Chat);
  return *slot_->residence->generator;
}

Embedder& Booking::embedder(ModelKind kind) const {
  require_kind(recipe_->entry.name, slot_->residence->kind, kind);
  return *slot_->residence->embedder;
}

// A model that shares its device may have less than its longest context. A reply then gets a quarter of that at least.
bool Booking::waits_for_context(uint64_t prompt_tokens, uint32_t max_tokens) {
  const std::lock_guard lock(slots_.mutex);
  const uint32_t context = slot_->residence->card.context;
  const uint64_t longest = slot_->longest_context;
  if (prompt_tokens > longest) throw PromptTooLong(prompt_tokens, longest);
  const uint64_t needed = std::min(prompt_tokens + std::min(max_tokens, context / 4), longest);
  const bool waits = needed > context && claim_.context == 0;
  // With room to grow, so that the next turns need no reload.
  slot_->needed_context = std::max<uint64_t>(slot_->needed_context, waits ? std::min(needed * 3 / 2, longest) : needed);
  if (!waits) return false;
  if (slots_.cancels) throw Interrupted();
  let_go();
  claim_.context = needed;
  join_line();
  return true;
}

std::unique_ptr<Reply> Booking::generate(const Request& request) {
  Generator& model = generator();
  Prepared prepared;
  try {
    prepared = model.prepare(request);
  } catch (const PromptTooLong& error) {
    if (waits_for_context(error.tokens, request.max_tokens)) return nullptr;
    throw;
  }
  if (waits_for_context(prepared.prompt.tokens.size(), prepared.max_tokens)) return nullptr;

  std::unique_lock lock(slots_.mutex);
  const std::shared_ptr<QueuePlace> place = model.reserve();
  if (place && std::exchange(is_counted_, false)) --slots_.bookings;
  lock.unlock();
  std::unique_ptr<Reply> reply = place ? model.generate(request, std::move(prepared), *place) : nullptr;
  if (!reply) {
    if (const Message failure = model.status().failure; !failure.empty()) throw Error("{}", failure);
    throw Interrupted();
  }
  lock.lock();
  let_go();
  slot_ = nullptr;
  return reply;
}

}  // namespace ridge
