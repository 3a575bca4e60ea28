#include "runtime/model_set.h"

#include <algorithm>
#include <utility>

namespace ridge {

ModelSet::ModelSet(ModelSetOptions options)
    : most_requests_(options.most_requests),
      cache_(std::move(options.cache)),
      steward_(slots_, std::move(options.steward)),
      thread_([this] { steward_.run(); }) {}

ModelSet::~ModelSet() { close(std::chrono::seconds(0)); }

Residence ModelSet::load_first(const SharedRecipe& recipe, const Observer& observer) {
  std::unique_lock lock(slots_.mutex);
  ModelSlot& slot = slots_.by_key.try_emplace(recipe->key, recipe).first->second;
  steward_.load(slot, {}, observer, lock);
  slots_.changed.notify_all();
  return *slot.residence;
}

uint32_t ModelSet::open_requests() const {
  uint32_t requests = slots_.bookings;
  for (const auto& [key, slot] : slots_.by_key) requests += slot.jobs();
  return requests;
}

std::shared_ptr<Booking> ModelSet::book() {
  const std::lock_guard lock(slots_.mutex);
  if (slots_.state != Scheduler::State::Serving || open_requests() >= most_requests_) return nullptr;
  return std::shared_ptr<Booking>(new Booking(slots_));
}

void ModelSet::dismiss(Digest key) {
  const std::lock_guard lock(slots_.mutex);
  const auto found = slots_.by_key.find(key);
  if (found == slots_.by_key.end()) return;
  ModelSlot& slot = found->second;
  if (slot.residence || slot.returns || !slot.waiting.empty()) slot.keep_alive = 0;
  slots_.changed.notify_all();
}

bool ModelSet::wait_for_dismissal(Digest key, std::chrono::milliseconds patience) {
  std::unique_lock lock(slots_.mutex);
  return slots_.changed.wait_for(lock, patience, [&] {
    const auto found = slots_.by_key.find(key);
    if (found == slots_.by_key.end() || slots_.cancels) return true;
    ModelSlot& slot = found->second;
    slot.note_if_idle();
    return !(slot.residence || slot.returns) || slot.is_busy || slot.keep_alive > 0;
  });
}

std::vector<ModelSet::Loaded> ModelSet::loaded() const {
  const std::lock_guard lock(slots_.mutex);
  std::multimap<ModelSlot::Clock::time_point, Loaded, std::greater<>> by_use;
  for (const auto& [key, slot] : slots_.by_key) {
    if (slot.residence) by_use.emplace(slot.last_used, Loaded{slot.recipe, slot.residence->card, slot.seconds_left()});
  }
  std::vector<Loaded> models;
  for (auto& [time, model] : by_use) models.push_back(std::move(model));
  return models;
}

std::optional<uint32_t> ModelSet::longest_context(Digest key) const {
  const std::lock_guard lock(slots_.mutex);
  const auto found = slots_.by_key.find(key);
  if (found == slots_.by_key.end() || found->second.longest_context == 0) return std::nullopt;
  return found->second.longest_context;
}

ModelSet::Status ModelSet::status() const {
  const std::lock_guard lock(slots_.mutex);
  Status status{.state = slots_.state,
                .failure = slots_.failure,
                .work = slots_.past_work,
                .loads = slots_.loads,
                .failed_loads = slots_.failed_loads};
  status.work.waiting = slots_.bookings;
  CacheBytes& cache = status.work.cache;
  cache = {.ram = cache_.ram()->bytes(), .disk = cache_.directory() ? cache_.directory()->bytes() : 0};
  for (const auto& [key, slot] : slots_.by_key) {
    if (!slot.residence) continue;
    ++status.models;
    status.models_bytes += slot.residence->card.loaded_bytes;
    if (slot.residence->embedder != nullptr) {
      status.work.running += slot.holders;
      status.work.waiting -= slot.holders;
    }
    if (slot.is_closed || slot.residence->generator == nullptr) continue;
    const WorkCounts work = slot.residence->generator->status().counts;
    add_work(status.work, work);
    cache.device += work.cache.device;
    cache.unsaved += work.cache.unsaved;
  }
  return status;
}

void ModelSet::close(std::chrono::seconds patience) {
  if (!thread_.joinable()) return;
  std::unique_lock lock(slots_.mutex);
  if (slots_.state == Scheduler::State::Serving) slots_.state = Scheduler::State::Closing;
  slots_.changed.wait_for(lock, patience, [this] { return open_requests() == 0; });
  slots_.cancels = true;
  for (auto& [key, slot] : slots_.by_key) slot.fail_waiting(std::make_exception_ptr(Interrupted()));
  slots_.changed.notify_all();
  lock.unlock();
  thread_.join();
  // No slot is added once the slots cancel. The models stay loaded, since bookings may still point to them.
  for (auto& [key, slot] : slots_.by_key) slot.model.close();
}

}  // namespace ridge
