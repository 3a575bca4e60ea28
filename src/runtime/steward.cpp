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

DeviceChoice cpu() { return {DeviceChoice::Api::Cpu}; }

std::string name_of(const ModelSlot& slot) { return printable(slot.recipe->entry.name); }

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
  for (const auto& [slot, fate, shares] : arrangement.moves) {
    slot->is_leaving = fate != Fate::Stays && slot->residence;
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
      return slot.model.measure(*recipe, [this](const DeviceChoice& device) {
        const std::lock_guard relock(slots_.mutex);
        return reclaimable_bytes(device);
      });
    });
    Survey found{&slot};
    for (const DeviceChoice& device : slot.alone->devices())
      found.devices.push_back({device, device_bytes(device, lock)});
    survey_ = std::move(found);
  } catch (const std::exception&) {
    refuse(slot);
  }
}

Steward::Arrangement Steward::arrange(ModelSlot& slot) {
  Arrangement arrangement{{.needed_context = slot.needed_context}};
  if (survey_->devices.empty()) return arrangement;
  for (const DeviceFootprint& part : slot.alone->parts)
    arrangement.allowance.devices.push_back({part.device, part.users_limit});
  for (const DeviceBytes& room : survey_->devices) arrange_on(room, slot, arrangement);

  const bool is_small_embedder = slot.recipe->kind.value_or(ModelKind::Chat) != ModelKind::Chat &&
                                 slot.recipe->entry.bytes <= kLargestEmbedderForCpu;
  if (is_small_embedder && !slot.alone->uses(cpu()) &&
      std::ranges::count(arrangement.moves, Fate::Leaves, &Move::fate) > 0)
    return {{.devices = {{cpu(), slot.recipe->settings.load.memory_limit}}, .is_a_share = true}};
  if (arrangement.moves.empty()) arrangement.allowance.devices.clear();
  return arrangement;
}

// A model that must leave one of its devices frees the others too.
void Steward::arrange_on(const DeviceBytes& room, ModelSlot& slot, Arrangement& arrangement) {
  std::vector<Move>& moves = arrangement.moves;
  std::vector<size_t> rivals;  // indices into `moves`
  std::vector<MemoryWants> wants;
  for (ModelSlot* other : models_on(room.device)) {
    if (other == &slot) continue;
    const size_t index = std::ranges::find(moves, other, &Move::slot) - moves.begin();
    if (index == moves.size()) moves.push_back({other});
    if (moves[index].fate == Fate::Leaves) continue;
    rivals.push_back(index);
    wants.push_back(other->wants_on(room.device));
  }
  constexpr MemoryWants kEverything{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
  const Sharing sharing =
      share_device(room.bytes, survey_->needs_whole_device ? kEverything : slot.wants_on(room.device), wants);
  for (size_t i = 0; i < rivals.size(); ++i) {
    Move& move = moves[rivals[i]];
    move.fate = std::max(move.fate, sharing.residents[i].fate);
    move.shares.push_back({room.device, sharing.residents[i].bytes});
  }
  if (std::ranges::count(sharing.residents, Fate::Leaves, &Sharing::Share::fate) == std::ssize(rivals)) return;
  arrangement.allowance.is_a_share = true;
  for (const auto& [part, limit] : slot.limits_within(room.device, sharing.newcomer))
    arrangement.allowance.devices[part].memory_limit = limit;
}

void Steward::carry_out(ModelSlot& slot, const Arrangement& arrangement, Lock& lock) {
  const auto is_pushed_out = [](const Move& move) { return move.slot->is_leaving; };
  // Nobody waits for a model that only returns, so two such cannot push each other out for ever.
  if (slot.waiting.empty() && std::ranges::any_of(arrangement.moves, is_pushed_out)) {
    slot.returns = false;
    return;
  }
  for (const auto& [other, fate, shares] : arrangement.moves) {
    if (fate == Fate::Stays) {
      for (const DeviceBytes& share : shares) {
        if (other->residence && share.bytes < other->wants_on(share.device).total) limit_memory(*other, share, lock);
      }
      continue;
    }
    other->returns = fate == Fate::Shrinks;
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
    const bool shares_device = allowance.is_a_share && slot.alone->uses(allowance.devices[0].choice);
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
  if (models_on(cpu()).empty()) ram_without_models_ = available_memory();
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
  if (!allowance.is_a_share) slot.alone = footprint;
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

void Steward::limit_memory(ModelSlot& slot, const DeviceBytes& limit, Lock& lock) {
  Residence& residence = *slot.residence;
  MemoryFootprint& footprint = residence.footprint;
  if (residence.generator == nullptr) return;
  const uint64_t before = footprint.total();
  for (const auto& [index, bytes] : slot.limits_within(limit.device, limit.bytes)) {
    DeviceFootprint& part = footprint.parts[index];
    const uint64_t usable = usable_under(bytes, part.kind);
    const uint32_t later_parts = footprint.parts.size() - 1 - index;
    part.total = unlocked(lock, [&] {
                   return residence.generator->scheduler().limit_memory(usable, later_parts);
                 }).value_or(part.total);
    part.firm = std::min(part.firm, part.total);
  }
  const uint64_t after = residence.card.loaded_bytes = footprint.total();
  if (after == before) return;
  options_.observer.note(format_text("{} {} {} of weights for speed", name_of(slot),
                                     after < before ? "gave up" : "regained",
                                     format_bytes(std::max(before, after) - std::min(before, after))));
}

bool Steward::hand_out_spare_memory(Lock& lock) {
  if (!slots_.line.empty() || !std::exchange(has_spare_memory_, false)) return false;
  for (auto& [key, slot] : slots_.by_key) {
    if (!slot.residence || slot.residence->footprint.total() >= slot.alone->total()) continue;
    for (const DeviceChoice& device : slot.residence->footprint.devices()) {
      const uint64_t spare = device.api == DeviceChoice::Api::Cpu ? 0 : spare_bytes(device, lock);
      if (spare > 0) limit_memory(slot, {device, slot.wants_on(device).total + spare}, lock);
    }
  }
  return true;
}

uint64_t Steward::spare_bytes(const DeviceChoice& device, Lock& lock) {
  try {
    uint64_t left = device_bytes(device, lock);
    for (const ModelSlot* slot : models_on(device)) left -= std::min(left, slot->wants_on(device).total);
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
std::vector<ModelSlot*> Steward::models_on(const DeviceChoice& device) {
  std::vector<ModelSlot*> models;
  for (auto& [key, slot] : slots_.by_key) {
    if ((slot.residence || slot.returns) && slot.footprint().uses(device)) models.push_back(&slot);
  }
  // One that has begun to leave stays the oldest when its requests end.
  std::ranges::sort(models, std::greater(), [](const ModelSlot* slot) {
    return std::tuple(!slot->is_leaving, slot->is_busy, slot->last_used);
  });
  return models;
}

uint64_t Steward::reclaimable_bytes(const DeviceChoice& device) {
  uint64_t bytes = 0;
  for (const ModelSlot* slot : models_on(device)) {
    if (!slot->residence) continue;
    for (const DeviceFootprint& part : slot->footprint().parts)
      bytes += part.device.is_same_card(device) ? part.total : 0;
  }
  if (device.api != DeviceChoice::Api::Cpu) return bytes;
  // The system still counts as free the KV cache that no request has touched, and weights that are only mapped.
  return std::min(bytes, ram_without_models_ - std::min(ram_without_models_, available_memory()));
}

std::optional<uint64_t> Steward::users_limit(const DeviceChoice& device) const {
  std::optional<uint64_t> sum;
  for (const auto& [choice, limit] : options_.devices) {
    if (limit && (options_.devices.size() == 1 || choose_device(choice).is_same_card(device)))
      sum = sum.value_or(0) + *limit;
  }
  return sum;
}

// What all the models on the device may take, as a memory limit.
uint64_t Steward::device_bytes(const DeviceChoice& device, Lock& lock) {
  const uint64_t reclaimable = reclaimable_bytes(device);
  DeviceInfo info = unlocked(lock, [&] { return describe_device(device); });
  const std::optional<uint64_t> limit = unlocked(lock, [&] { return users_limit(device); });
  info.free_memory += reclaimable;
  return limit_for(memory_budget(info, limit).usable, info.kind);
}

}  // namespace ridge
