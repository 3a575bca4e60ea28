#include "lab/model_tuning.h"

#include <algorithm>
#include <iterator>

#include "base/error.h"
#include "lab/api_trial.h"
#include "model/model_kind.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

using Api = DeviceChoice::Api;
using NamedDevices = std::vector<NamedDevice>;

constexpr uint32_t kTimedTurns = 5;

Placement place_for_tuning(const Subject& subject, const Observer& observer) {
  return {subject.model, subject.load, {.context = {default_context(subject.model.trained_context)}}, observer};
}

std::vector<Tuning> tune_devices(const Subject& subject, const TuningTask& task) {
  Placement placement = place_for_tuning(subject, subject.observer);
  if (placement.backend().instruments() == nullptr) {
    throw InputError(
        "the model would run on the CPU, which has nothing to tune; `ridge doctor` says whether there is a usable GPU");
  }
  std::vector<Tuning> tunings;
  tunings.reserve(placement.devices().size());
  for (size_t device = 0; device < placement.devices().size(); ++device)
    tunings.push_back(placement.tune(device, task));
  return tunings;
}

// A forced variant, option or limit would hold only one API back.
bool leaves_api_open(const Subject& subject) {
  const DeviceSetup& device = subject.load.device;
  return device.choice.api == Api::Auto && subject.load.kernels.empty() && device.settings.empty() &&
         device.most_shared_bytes == UINT64_MAX && model_kind(subject.checkpoint) == ModelKind::Chat;
}

// The cards that `auto` takes for the model, through each API. Nothing unless both reach all of them.
std::map<Api, NamedDevices> cards_by_api(const Subject& subject) {
  const std::optional<DeviceChoice> first = best_vulkan_gpu();
  if (!first || !through_other_api(*first)) return {};
  std::map<Api, NamedDevices> cards;
  const Placement placement = place_for_tuning(subject, {});
  for (const GroupMember& member : placement.devices()) {
    const DeviceChoice& device = member.device.setup().choice;
    const std::optional<DeviceChoice> other = through_other_api(device);
    if (!other) return {};
    for (const DeviceChoice& each : {device, *other}) cards[each.api].push_back({each, member.users_limit});
  }
  return cards;
}

// An API that fails only loses the comparison.
ApiTrial tune_and_try(const Subject& subject, const NamedDevices& cards, const TuningTask& task,
                      std::vector<Tuning>& tunings) {
  LoadSettings load = subject.load;
  load.name_devices(cards);
  const Subject through_one{subject.checkpoint, subject.model, load, subject.observer};
  try {
    std::ranges::move(tune_devices(through_one, task), std::back_inserter(tunings));
    subject.observer.note(format_text("checking and timing the whole model on {}", device_label(cards.back().choice)));
    return try_api(through_one, kTimedTurns);
  } catch (const Error& error) {
    // Otherwise a passing lack of memory would give the model to HIP for good, without a comparison.
    if (cards.back().choice.api == Api::Vulkan && dynamic_cast<const OutOfMemory*>(&error) != nullptr) throw;
    return {{error.message().cause().text(plain_name)}};
  }
}

}  // namespace

ModelTuning tune_model(const Subject& subject, const TuningTask& task) {
  if (!leaves_api_open(subject)) return {tune_devices(subject, task)};
  const ApiRecord record(subject.model.plan, subject.load.precision, {});
  if (task.scope == TuneSettings::Scope::Nothing) return {tune_devices(subject, task), record.read()};
  record.forget();
  const std::map<Api, NamedDevices> cards = cards_by_api(subject);
  if (cards.empty()) return {tune_devices(subject, task)};

  ModelTuning found;
  const ApiTrial vulkan = tune_and_try(subject, cards.at(Api::Vulkan), task, found.tunings);
  const ApiTrial hip = tune_and_try(subject, cards.at(Api::Hip), task, found.tunings);
  found.apis = compare_trials(vulkan, hip);
  if (!record.write(*found.apis)) subject.observer.note("the cache cannot be written, so the comparison is not kept");
  if (!vulkan.result.fault.empty() && !hip.result.fault.empty()) {
    throw Error("the model fails through Vulkan ({}) and through HIP ({}); `ridge doctor` may say why",
                vulkan.result.fault, hip.result.fault);
  }
  return found;
}

}  // namespace ridge
