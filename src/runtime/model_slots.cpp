#include "runtime/model_slots.h"

#include <algorithm>
#include <utility>

#include "engine/memory_budget.h"

namespace ridge {
namespace {

constexpr uint32_t kSharedContext = 32768;  // what a model keeps beside others of its size

MemoryWants wants_of_part(const ModelSlot& slot, size_t index) {
  const DeviceFootprint& now = slot.footprint().parts[index];
  // With less memory, a model may have left one of its devices out.
  const MemoryFootprint& alone =
      slot.alone->parts.size() == slot.footprint().parts.size() ? *slot.alone : slot.footprint();
  const auto at_context = [&](uint32_t tokens) {
    return limit_for(std::min(alone.at_context(index, std::max(tokens, slot.needed_context)), now.firm), now.kind);
  };
  return {.bare = at_context(std::min(kSharedContext, alone.context / 2)),
          .least = at_context(kSharedContext),
          .firm = limit_for(now.firm, now.kind),
          .total = limit_for(now.total, now.kind)};
}

}  // namespace

uint32_t ModelSlot::jobs() const {
  if (!residence || is_closed || has_failed || residence->generator == nullptr) return 0;
  const WorkCounts counts = residence->generator->status().counts;
  return counts.running + counts.waiting;
}

double ModelSlot::seconds_left() const {
  return is_busy ? keep_alive : keep_alive - std::chrono::duration<double>(Clock::now() - last_used).count();
}

void ModelSlot::note_if_idle() {
  if (!is_busy || holders > 0 || jobs() > 0) return;
  is_busy = false;
  last_used = Clock::now();
}

bool ModelSlot::suits(const ModelClaim& claim) const {
  return residence->card.context >= std::min(claim.context, longest_context);
}

bool ModelSlot::grant_waiting() {
  // A client may hear of a failure, and try again, before the slot does.
  if (waiting.empty() || !residence || is_leaving || residence->has_failed()) return false;
  for (ModelClaim* claim : waiting) {
    if (!suits(*claim)) continue;
    claim->is_granted = is_busy = true;
    ++holders;
    keep_alive = claim->keep_alive.value_or(keep_alive);
    last_used = Clock::now();
  }
  return std::erase_if(waiting, [](const ModelClaim* claim) { return claim->is_granted; }) > 0;
}

void ModelSlot::fail_waiting(const std::exception_ptr& failure) {
  for (ModelClaim* claim : std::exchange(waiting, {})) claim->failure = failure;
}

MemoryWants ModelSlot::wants_on(const DeviceChoice& device) const {
  MemoryWants sum;
  for (size_t i = 0; i < footprint().parts.size(); ++i) {
    if (!footprint().parts[i].device.is_same_card(device)) continue;
    const MemoryWants part = wants_of_part(*this, i);
    sum = {sum.bare + part.bare, sum.least + part.least, sum.firm + part.firm, sum.total + part.total};
  }
  return sum;
}

std::map<size_t, uint64_t> ModelSlot::limits_within(const DeviceChoice& device, uint64_t bytes) const {
  const double firm = wants_on(device).firm;
  std::map<size_t, uint64_t> limits;
  for (size_t i = 0; i < footprint().parts.size(); ++i) {
    const DeviceFootprint& part = footprint().parts[i];
    if (!part.device.is_same_card(device)) continue;
    const auto share = static_cast<uint64_t>(bytes * (wants_of_part(*this, i).firm / firm));
    limits[i] = std::min(share, part.users_limit.value_or(share));
  }
  return limits;
}

void add_work(WorkCounts& sum, const WorkCounts& more) {
  sum.running += more.running;
  sum.waiting += more.waiting;
  sum.cached_tokens += more.cached_tokens;
  sum.computed_tokens += more.computed_tokens;
  sum.generated_tokens += more.generated_tokens;
  sum.read_ahead_tokens += more.read_ahead_tokens;
  sum.pauses += more.pauses;
  sum.encoded_images += more.encoded_images;
  sum.encoding_seconds += more.encoding_seconds;
  sum.prefill_seconds += more.prefill_seconds;
  sum.decode_seconds += more.decode_seconds;
  sum.drafts += more.drafts;
}

}  // namespace ridge
