#include "engine/turns.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"

namespace ridge {
namespace {

// A reply that was slow to resume gets a longer turn, so that switching takes only a small part of the time.
constexpr double kTurnPerResumeSecond = 4;
// For a reply that would lose its state, and have to read its whole conversation again.
constexpr double kTurnsBeforeALoss = 6;

}  // namespace

Turns::Turns(Engine& engine, const CacheLimits& limits, double seconds)
    : capacity_(engine.capacity()),
      seconds_(seconds),
      page_bytes_(engine.store().program.state_bytes(StatePart::Page)),
      bytes_off_device_(std::max(limits.ram_bytes, limits.folder == nullptr ? 0 : limits.disk_bytes)) {}

void Turns::begin(Task& task) const {
  const double resuming = task.replying ? task.since_move.seconds() : 0;
  task.turn = {.seconds = std::max(seconds_, kTurnPerResumeSecond * resuming)};
}

bool Turns::gives_way(const Task& other, const Task& task, bool pool_is_full) const {
  const bool loses_state = pool_is_full && other.sequence->pages().size() * page_bytes_ > bytes_off_device_;
  if (task.is_urgent() && !other.is_urgent() && other.has_stepped && !loses_state) return true;
  const bool has_borrowed = other.is_urgent() && !task.is_urgent() && task.since_move.seconds() < seconds_;
  if (other.ticket > task.ticket) return !has_borrowed;
  // A paused task sits out a turn. Otherwise one newcomer would make every long reply displace the next.
  if (!other.turn || (task.started && task.since_move.seconds() < seconds_)) return false;
  return other.turn->stopwatch.seconds() >=
         std::max(other.turn->seconds, loses_state ? kTurnsBeforeALoss * seconds_ : 0);
}

// Replies may be of any length, so each is promised only a page; the batcher pauses those that outgrow the pool.
bool Turns::has_room(const Task& task, std::span<const uint32_t> cached, const Chosen& staying) const {
  if (staying.empty()) return true;
  std::vector<bool> is_held(capacity_.pages);
  size_t pages = ceil_div(task.prompt.tokens.size(), kPageTokens) + 1;
  for (const auto other : staying) {
    pages += other->sequence->pages_needed(other->unread().size()) + 1;
    for (const uint32_t page : other->sequence->pages()) is_held[page] = true;
  }
  for (const uint32_t page : cached) is_held[page] = false;  // counted with the task's own
  return pages + std::ranges::count(is_held, true) <= capacity_.pages;
}

bool Turns::may_start(const Task& task, const Tasks& running) const {
  return running.size() < capacity_.spans ||
         std::ranges::any_of(running, [&](const Task& other) { return gives_way(other, task, false); });
}

std::optional<Turns::Chosen> Turns::make_way(const Task& task, std::span<const uint32_t> cached, Tasks& running) const {
  Chosen staying, leaving;
  for (auto other = running.begin(); other != running.end(); ++other) staying.push_back(other);
  const bool pool_is_full = !has_room(task, cached, staying);
  const auto fits = [&] { return staying.size() < capacity_.spans && has_room(task, cached, staying); };

  // Those that passed it go first, from the back of the line; then the others, from its front.
  Chosen candidates = staying;
  std::ranges::reverse(std::ranges::find_if(candidates, [&](auto other) { return other->ticket > task.ticket; }),
                       candidates.end());
  std::ranges::stable_partition(candidates, [&](auto other) { return other->ticket > task.ticket; });
  for (const auto other : candidates) {
    if (!gives_way(*other, task, pool_is_full)) continue;
    if (fits()) return leaving;
    std::erase(staying, other);
    leaving.push_back(other);
  }
  return fits() ? std::optional(std::move(leaving)) : std::nullopt;
}

}  // namespace ridge
