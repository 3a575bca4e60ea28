#include "runtime/steward.h"

#include <algorithm>
#include <utility>

#include "base/printable.h"
#include "base/resources.h"
#include "base/setting.h"
#include "engine/memory_budget.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

using Fate = Sharing::Fate;

constexpr DeviceChoice kCpu{DeviceChoice::Api::Cpu};
constexpr uint32_t kSharedContext = 32768;  // what a model keeps beside others of its size
constexpr uint64_t kLargestEmbedderForCpu = uint64_t{2} << 30;
constexpr size_t kMostKnownModels = 16;
constexpr double kLongestSleep = 3600;

// Runs the work without the lock.
template <class Work>
auto unlocked(Steward::Lock& lock, const Work& work) {
  lock.unlock();
  const std::unique_ptr<Steward::Lock, void (*)(Steward::Lock*)> relock(&lock, [](Steward::Lock* it) { it->lock(); });
  return work();
}

std::string name_of(const ModelSlot& slot) { return printable(slot.recipe->entry.name); }

// Each amount includes the driver's share, as a memory limit does. A model that is not loaded counts as it would be
// alone.
MemoryWants wants_of(const ModelSlot& slot) {
  const MemoryFootprint& alone = *slot.alone;
  const MemoryFootprint& now = slot.residence ? slot.residence->footprint : alone;
  const auto at_context = [&](uint32_t tokens) {
    return limit_for(std::min(alone.at_context(std::max(tokens, slot.needed_context)), now.firm), now.kind);
  };
  return {.bare = at_context(std::min(kSharedContext, alone.context / 2)),
          .least = at_context(kSharedContext),
          .firm = limit_for(now.firm, now.kind),
          .total = limit_for(now.total, now.kind)};
}

}  // namespace

void Steward::run() {
  Lock lock(slots_.mutex);
  while (!slots_.cancels) {
    if (unload_expired(lock) || serve_line(lock) || hand_out_spare_memory(lock) || forget_oldest()) {
      slots_.changed.notify_all();
    } else {
      sleep(lock);
    }
  }
}

void Steward::sleep(Lock& lock) {
  double seconds = kLongestSleep;
  for (const auto& [key, slot] : slots_.by_key) {
    if (slot.residence && !slot.is_busy) seconds = std::min(seconds, slot.seconds_left());
  }
  slots_.changed.wait_for(lock, std::chrono::duration<double>(seconds));
}

bool Steward::unload_expired(Lock& lock) {
  for (auto& [key, slot] : slots_.by_key) {
    slot.note_if_idle();
    if (!slot.residence || slot.is_busy || (slot.seconds_left() > 0 && !slot.has_failed)) continue;
    const std::string idle = slot.keep_alive > 0 ? format_text("after {:g} idle seconds", slot.keep_alive) : "at once";
    unload(slot, slot.has_failed ? "after its failure" : idle, lock);
    if (slot.waiting.empty()) slot.needed_context = 0;
    slot.keep_alive = slot.recipe->keep_alive;
    return true;
  }
  return false;
}

bool Steward::serve_line(Lock& lock) {
  std::erase_if(slots_.line, [](const ModelSlot* slot) { return slot->waiting.empty() && !slot->returns; });
  ModelSlot* next = slots_.line.empty() ? nullptr : slots_.line.front();
  if (survey_ && survey_->slot != next) survey_.reset();
  if (next != nullptr && !next->residence && !survey_) {
    survey(*next, lock);
    return true;
  }

  // Those that must go take no new requests, so their open ones end some time.
  const Arrangement arrangement = survey_ ? arrange(*next) : Arrangement();
  for (auto& [key, slot] : slots_.by_key) slot.is_leaving = false;
  bool is_held_up = false;
  for (const auto& [slot, share] : arrangement.moves) {
    slot->is_leaving = share.fate != Fate::Stays && slot->residence;
    is_held_up = is_held_up || (slot->is_leaving && slot->is_busy);
  }
  bool has_granted = false;
  for (auto& [key, slot] : slots_.by_key) {
    const bool outgrows = &slot == next && slot.residence &&
                          std::ranges::any_of(slot.waiting, [&](const auto* claim) { return !slot.suits(*claim); });
    slot.is_leaving = slot.is_leaving || outgrows;
    has_granted = slot.grant_waiting() || has_granted;
  }
  if (has_granted) return true;
  if (next == nullptr || is_held_up || next->is_busy) return false;
  if (!next->residence) {
    carry_out(*next, arrangement, lock);
    return true;
  }
  if (!next->is_leaving) return false;  // it has failed, and is about to say so
  unload(*next, "to give it a longer context", lock);
  return true;
}

// A model that cannot run even alone is refused here, before any other has made room for it.
void Steward::survey(ModelSlot& slot, Lock& lock) {
  const auto is_rival = [&](const auto& entry) { return entry.second.residence || entry.second.returns; };
  if (std::ranges::none_of(slots_.by_key, is_rival)) {
    survey_ = {&slot};
    return;
  }
  const SharedRecipe recipe = slot.recipe;
  try {
    slot.alone = unlocked(lock, [&] {
      return slot.model.measure(*recipe, [this](DeviceChoice device) {
        const std::lock_guard relock(slots_.mutex);
        return reclaimable_bytes(device);
      });
    });
    survey_ = {&slot, device_bytes(slot.alone->device, lock)};
  } catch (const std::exception&) {
    refuse(slot);
  }
}

Steward::Arrangement Steward::arrange(ModelSlot& slot) {
  Arrangement arrangement{{.needed_context = slot.needed_context}};
  if (survey_->device_bytes == 0) return arrangement;
  std::vector<ModelSlot*> others = models_on(slot.alone->device);
  std::erase(others, &slot);
  std::vector<MemoryWants> wants;
  wants.reserve(others.size());
  for (const ModelSlot* other : others) wants.push_back(wants_of(*other));
  constexpr MemoryWants kEverything{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  const Sharing sharing =
      share_device(survey_->device_bytes, survey_->needs_whole_device ? kEverything : wants_of(slot), wants);

  const size_t leavers = std::ranges::count(sharing.residents, Fate::Leaves, &Sharing::Share::fate);
  const bool is_small_embedder = slot.recipe->kind.value_or(ModelKind::Chat) != ModelKind::Chat &&
                                 slot.recipe->entry.bytes <= kLargestEmbedderForCpu;
  if (leavers > 0 && is_small_embedder && slot.alone->device != kCpu) return {{kCpu, UINT64_MAX}};
  if (!others.empty()) arrangement.allowance.device = slot.alone->device;
  if (leavers < others.size()) arrangement.allowance.memory_limit = sharing.newcomer;
  for (size_t i = 0; i < others.size(); ++i) arrangement.moves.push_back({others[i], sharing.residents[i]});
  return arrangement;
}

void Steward::carry_out(ModelSlot& slot, const Arrangement& arrangement, Lock& lock) {
  const auto is_pushed_out = [](const Move& move) { return move.slot->is_leaving; };
  // Nobody waits for a model that only returns, so two such cannot push each other out for ever.
  if (slot.waiting.empty() && std::ranges::any_of(arrangement.moves, is_pushed_out)) {
    slot.returns = false;
    return;
  }
  for (const auto& [other, share] : arrangement.moves) {
    if (share.fate == Fate::Stays) {
      if (other->residence && share.bytes < wants_of(*other).total) limit_memory(*other, share.bytes, lock);
      continue;
    }
    other->returns = share.fate == Fate::Shrinks;
    if (other->returns) slots_.line.insert(slots_.line.begin() + 1, other);
    if (other->residence) {
      unload(*other, format_text("to {} {}", other->returns ? "share its device with" : "make room for", name_of(slot)),
             lock);
    }
  }

  const Allowance& allowance = arrangement.allowance;
  try {
    load(slot, allowance, options_.observer, lock);
    slot.grant_waiting();
    survey_->needs_whole_device = true;  // if a request still waits, for a longer context than its share has given it
    if (slot.waiting.empty()) survey_.reset();
  } catch (const OutOfMemory&) {
    const bool shares_device = allowance.memory_limit && allowance.device == slot.alone->device;
    if (!shares_device || std::exchange(survey_->needs_whole_device, true)) refuse(slot);
  } catch (const std::exception&) {
    refuse(slot);
  }
}

// Fails the requests that wait for the model with the current exception.
void Steward::refuse(ModelSlot& slot) {
  survey_.reset();
  slot.returns = false;
  slot.keep_alive = slot.recipe->keep_alive;
  try {
    throw;
  } catch (const Interrupted&) {
    slot.fail_waiting(std::current_exception());
  } catch (const std::exception& error) {
    const Error failure("{} cannot be loaded: {}", name_of(slot), message_of(error));
    ++slots_.failed_loads;
    if (slot.waiting.empty()) options_.observer.note(failure.message());
    slot.fail_waiting(std::make_exception_ptr(failure));
  }
}

void Steward::load(ModelSlot& slot, const Allowance& allowance, Observer observer, Lock& lock) {
  observer.failed = [this, &slot] { note_failure(slot); };
  observer.idle = [this, &slot] {
    const std::lock_guard relock(slots_.mutex);
    slot.note_if_idle();
    slots_.changed.notify_all();
  };
  observer.cancelled = [this, cancelled = observer.cancelled] {
    const std::lock_guard relock(slots_.mutex);
    return slots_.cancels || cancelled();
  };
  if (models_on(kCpu).empty()) ram_without_models_ = available_memory();
  const SharedRecipe recipe = slot.recipe;
  slot.residence = unlocked(lock, [&] {
    const Stopwatch stopwatch;
    const std::string name = printable(recipe->entry.name);
    for (const std::string& line : recipe->entry.notes) observer.note(format_text("{}: {}", name, line));
    Residence residence = slot.model.load(*recipe, allowance, observer);
    observer.note(format_text("loaded {} in {:.2f} s", name, stopwatch.seconds()));
    return residence;
  });
  const MemoryFootprint& footprint = slot.residence->footprint;
  if (!allowance.memory_limit) slot.alone = footprint;
  slot.longest_context = std::max(footprint.context, slot.alone->context);
  if (!std::exchange(slot.returns, false)) slot.last_used = ModelSlot::Clock::now();
  ++slots_.loads;
}

// On the thread that the model failed on.
void Steward::note_failure(ModelSlot& slot) {
  Lock lock(slots_.mutex);
  slot.has_failed = true;
  slots_.changed.notify_all();
  if (!slot.recipe->is_essential) return;
  const Generator* generator = slot.residence ? slot.residence->generator : nullptr;
  slots_.state = Scheduler::State::Failed;
  slots_.failure = generator != nullptr ? generator->status().failure
                                        : format_text("the device of {} has failed; start again", name_of(slot));
  lock.unlock();
  options_.observer.failed();
}

void Steward::unload(ModelSlot& slot, std::string_view reason, Lock& lock) {
  slot.is_leaving = true;
  const std::string name = name_of(slot);
  const MessageSink& note = options_.observer.note;
  unlocked(lock, [&] {
    slot.model.close();
    try {
      if (const uint64_t lost = slot.model.park(); lost > 0) {
        note(Message::format("{} of the cache of {} has no room in RAM; raise {}, or give {}", format_bytes(lost), name,
                             Setting::CacheRam, Setting::StateFolder));
      }
    } catch (const std::exception& error) {
      note(Message::format("the cache of {} is lost: {}", name, message_of(error)));
    }
  });
  if (const Generator* generator = slot.residence->generator) add_work(slots_.past_work, generator->status().counts);
  slots_.past_work.running = slots_.past_work.waiting = 0;
  slot.is_closed = true;
  unlocked(lock, [&] {
    slot.model.unload();
    note(format_text("unloaded {} {}", name, reason));
  });
  slot.residence.reset();
  slot.is_leaving = slot.is_closed = slot.has_failed = false;
  if (!slot.returns && slot.waiting.empty()) slot.keep_alive = slot.recipe->keep_alive;
  has_spare_memory_ = true;
}

void Steward::limit_memory(ModelSlot& slot, uint64_t limit, Lock& lock) {
  Residence& residence = *slot.residence;
  MemoryFootprint& footprint = residence.footprint;
  if (residence.generator == nullptr) return;
  limit = usable_under(std::min(limit, slot.recipe->settings.load.memory_limit.value_or(limit)), footprint.kind);
  const std::optional<uint64_t> taken =
      unlocked(lock, [&] { return residence.generator->scheduler().limit_memory(limit); });
  if (!taken || *taken == footprint.total) return;
  const bool gives_up = *taken < footprint.total;
  options_.observer.note(format_text("{} {} {} of weights for speed", name_of(slot), gives_up ? "gave up" : "regained",
                                     format_bytes(gives_up ? footprint.total - *taken : *taken - footprint.total)));
  residence.card.loaded_bytes = footprint.total = *taken;
  footprint.firm = std::min(footprint.firm, *taken);
}

bool Steward::hand_out_spare_memory(Lock& lock) {
  if (!slots_.line.empty() || !std::exchange(has_spare_memory_, false)) return false;
  for (auto& [key, slot] : slots_.by_key) {
    if (!slot.residence || slot.residence->footprint.total >= slot.alone->total) continue;
    const DeviceChoice device = slot.residence->footprint.device;
    const uint64_t spare = device == kCpu ? 0 : spare_bytes(device, lock);
    if (spare > 0) limit_memory(slot, wants_of(slot).total + spare, lock);
  }
  return true;
}

uint64_t Steward::spare_bytes(DeviceChoice device, Lock& lock) {
  try {
    uint64_t left = device_bytes(device, lock);
    for (const ModelSlot* slot : models_on(device)) left -= std::min(left, wants_of(*slot).total);
    return left;
  } catch (const std::exception&) {
    return 0;  // the device is gone, which its models report when they are next used
  }
}

// Each known model keeps its tokenizer in RAM.
bool Steward::forget_oldest() {
  if (slots_.by_key.size() <= kMostKnownModels) return false;
  const auto rank = [this](const auto& entry) {
    const ModelSlot& slot = entry.second;
    const bool is_in_use = slot.residence || std::ranges::count(slots_.line, &slot) > 0;
    return std::tuple(is_in_use, slot.longest_context > 0, slot.last_used);
  };
  const auto oldest = std::ranges::min_element(slots_.by_key, {}, rank);
  if (std::get<0>(rank(*oldest))) return false;
  slots_.by_key.erase(oldest);
  return true;
}

// Those that are loaded there or about to return, the most recently used first.
std::vector<ModelSlot*> Steward::models_on(DeviceChoice device) {
  std::vector<ModelSlot*> models;
  for (auto& [key, slot] : slots_.by_key) {
    if (slot.residence ? slot.residence->footprint.device == device : slot.returns && slot.alone->device == device)
      models.push_back(&slot);
  }
  // One that has begun to leave stays the oldest when its requests end.
  std::ranges::sort(models, std::greater(), [](const ModelSlot* slot) {
    return std::tuple(!slot->is_leaving, slot->is_busy, slot->last_used);
  });
  return models;
}

uint64_t Steward::reclaimable_bytes(DeviceChoice device) {
  uint64_t bytes = 0;
  for (const ModelSlot* slot : models_on(device)) bytes += slot->residence ? slot->residence->footprint.total : 0;
  if (device != kCpu) return bytes;
  // The system still counts as free the KV cache that no request has touched, and weights that are only mapped.
  return std::min(bytes, ram_without_models_ - std::min(ram_without_models_, available_memory()));
}

// What all the models on the device may take, as a memory limit.
uint64_t Steward::device_bytes(DeviceChoice device, Lock& lock) {
  const uint64_t reclaimable = reclaimable_bytes(device);
  DeviceInfo info = unlocked(lock, [&] { return describe_device(device); });
  info.free_memory += reclaimable;
  return limit_for(memory_budget(info, options_.memory_limit).usable, info.kind);
}

}  // namespace ridge
