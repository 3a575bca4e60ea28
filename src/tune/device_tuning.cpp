#include "tune/device_tuning.h"

#include <algorithm>
#include <future>
#include <mutex>

#include "base/error.h"
#include "graph/instruments.h"
#include "tune/layer_trial.h"

namespace ridge {
namespace {

// The device opened with one option changed, and the trial loaded on it.
struct Candidate {
  const DeviceOption* option = nullptr;
  std::string value;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Program> program;
};

bool matters(const DeviceOption& option, Backend& backend, const Plan& plan, const LoadOptions& load) {
  return option.affects == DeviceOption::Affects::Decode || backend.instruments()->offloaded_share(plan, load) > 0;
}

// Opening a device and compiling for it take far longer than the benchmark, so all candidates load at once. One that
// cannot be loaded is left out.
std::vector<Candidate> load_candidates(const LayerTrial& trial, std::span<const DeviceOption> options,
                                       const DeviceSettings& forced, const OpenDevice& open_device) {
  std::mutex opening;
  const auto load = [&](const DeviceOption* option, const std::string& value) {
    DeviceSettings settings = forced;
    settings[option->name] = value;
    std::unique_lock lock(opening);
    Candidate candidate{.option = option, .value = value, .backend = open_device(settings)};
    lock.unlock();
    candidate.program = trial.load(*candidate.backend);
    return candidate;
  };
  std::vector<std::future<Candidate>> loading;
  for (const DeviceOption& option : options) {
    for (const std::string& value : std::span(option.values).subspan(1))
      loading.push_back(std::async(std::launch::async, load, &option, value));
  }
  std::vector<Candidate> candidates;
  for (std::future<Candidate>& each : loading) {
    try {
      candidates.push_back(each.get());
    } catch (const Error&) {
      continue;
    }
  }
  return candidates;
}

// The options all affect the same kind of work.
DeviceSettings find_faster_values(Backend& backend, const LayerTrial& trial, std::span<const DeviceOption> options,
                                  const DeviceSettings& forced, const OpenDevice& open_device) {
  auto loading = std::async(std::launch::async, [&] { return load_candidates(trial, options, forced, open_device); });
  const std::unique_ptr<Program> baseline = trial.load(backend);
  DeviceSettings faster;
  std::map<std::string, double> speedups;  // of those
  for (const Candidate& candidate : loading.get()) {
    const Ratio speedup = compare_times(trial.timer(backend, *baseline),
                                        trial.timer(*candidate.backend, *candidate.program), trial.rounds());
    const std::string& name = candidate.option->name;
    if (speedup.interval.low <= candidate.option->least_speedup || speedup.estimate <= speedups[name]) continue;
    if (!trial.results_agree(*baseline, *candidate.program)) continue;
    faster[name] = candidate.value;
    speedups[name] = speedup.estimate;
  }
  return faster;
}

}  // namespace

std::vector<DeviceOption> tunable_options(Backend& backend, const Plan& plan, const LoadOptions& load,
                                          const DeviceSettings& forced) {
  std::vector<DeviceOption> options = backend.instruments()->details().options;
  std::erase_if(options, [&](const DeviceOption& option) {
    return forced.contains(option.name) || !matters(option, backend, plan, load);
  });
  return options;
}

DeviceSettings benchmark_options(Backend& backend, const Plan& plan, const LoadOptions& load,
                                 std::span<const DeviceOption> options, const DeviceSettings& forced,
                                 const OpenDevice& open_device) {
  std::map<DeviceOption::Affects, std::vector<DeviceOption>> by_work;
  for (const DeviceOption& option : options) by_work[option.affects].push_back(option);
  DeviceSettings settings;
  for (const auto& [work, alike] : by_work)
    settings.merge(find_faster_values(backend, LayerTrial(plan, load, work), alike, forced, open_device));
  for (const DeviceOption& option : options) settings.try_emplace(option.name, option.values[0]);
  return settings;
}

DeviceSettings choose_device_settings(Backend& backend, const Plan& plan, const LoadOptions& load,
                                      const DeviceSettings& forced, const DeviceSettings& tuned) {
  DeviceSettings settings = forced;
  if (backend.instruments() == nullptr) return settings;
  for (const DeviceOption& option : backend.instruments()->details().options) {
    const auto stored = tuned.find(option.name);
    const std::string& value = stored != tuned.end() ? stored->second : option.untuned;
    if (!matters(option, backend, plan, load)) {
      settings.erase(option.name);
    } else if (value != option.values[0]) {
      settings.try_emplace(option.name, value);
    }
  }
  return settings;
}

}  // namespace ridge
