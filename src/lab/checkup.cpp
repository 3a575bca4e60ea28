#include "lab/checkup.h"

#include <algorithm>

#include "base/cache_file.h"
#include "graph/kv_modes.h"
#include "runtime/api_record.h"
#include "runtime/placement.h"
#include "runtime/tuning.h"

namespace ridge {
namespace {

std::vector<Agreement> check_model(const Model& model, LoadSettings load, const Observer& observer) {
  require_room(load, model, "the check", kAgreementTokens);
  const std::optional<KvMode> asked = load.kv_mode;
  std::vector<Agreement> agreements;
  for (const KvModeInfo& mode : kv_modes()) {
    if (asked ? mode.mode != asked && mode.mode != KvMode::F16 : !allows_kv_mode(model.plan, mode.mode)) continue;
    load.kv_mode = mode.mode;
    Placement placement(model, load, {.context = {kAgreementTokens, true}, .outputs = kAgreementOutputs}, observer);
    Engine& engine = placement.load();
    agreements.push_back(compare_prefill_with_decode(engine, placement.load_options().precision,
                                                     agreements.empty() ? nullptr : agreements.data()));
  }
  return agreements;
}

// Otherwise there is no choice of API to show.
std::vector<ListedGpu> gpus_if_hip_reaches_any() {
  std::vector<ListedGpu> gpus = list_all_gpus();
  const auto has_hip = [](const ListedGpu& gpu) { return gpu.ways.back().api == DeviceChoice::Api::Hip; };
  if (std::ranges::none_of(gpus, has_hip)) gpus.clear();
  return gpus;
}

// Its tuning has a folder of its own, so that the choices for the user's models stay as they are.
DeviceReport report_on(const ChosenDevice& device, Backend& backend, std::optional<uint64_t> memory_limit,
                       const ShowProgress& show, const Observer& observer) {
  const auto tune = [&](const Plan& plan, const LoadOptions& options) {
    if (show) show({}, 1);
    const TuningTask task{.scope = TuneSettings::Scope::Everything, .folder = cache_subfolder("report")};
    return tune_on(device, backend, plan, options, task, observer);
  };
  return make_device_report(backend, {memory_limit, tune, show});
}

}  // namespace

Checkup check_up(LoadSettings load, const CheckupSettings& settings, const Observer& observer) {
  // Naming another API keeps a faulty HIP runtime from being opened.
  const DeviceChoice::Api named = load.device.choice.api;
  const bool asks_hip = named == DeviceChoice::Api::Auto || named == DeviceChoice::Api::Hip;
  if (settings.model)
    load.device.choice = ApiRecord(settings.model->plan, load.precision, {}).follow(load.device.choice);
  const ChosenDevice device(load.device, observer.note);
  load.device = device.setup();
  std::vector<Agreement> agreements;
  if (settings.model) agreements = check_model(*settings.model, load, observer);

  const std::unique_ptr<Backend> backend = device.open();
  Checkup checkup{diagnose(*backend, "/", tuning_folder())};
  Findings& findings = checkup.diagnosis.findings;
  const auto add = [&](const Findings& more) { findings.insert(findings.end(), more.begin(), more.end()); };
  if (asks_hip) checkup.diagnosis.gpus = gpus_if_hip_reaches_any();
  if (checkup.diagnosis.gpus.empty()) add(examine_offer(list_gpus(DeviceChoice::Api::Vulkan), "/"));
  for (const Agreement& agreement : agreements) add(examine_agreement(agreement));
  checkup.diagnosis.agreements = std::move(agreements);
  if (settings.makes_report) {
    checkup.report = report_on(device, *backend, load.memory_limit, settings.show, observer);
    add(checkup.report->findings);
  }
  return checkup;
}

}  // namespace ridge
