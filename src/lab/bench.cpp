#include "lab/bench.h"

#include <algorithm>
#include <cmath>

#include "base/text_format.h"
#include "lab/stepping.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

class Trials {
 public:
  Trials(Engine& engine, const BenchSettings& settings, const SamplingSettings& sampling)
      : engine_(engine), settings_(settings), sampling_(sampling), filler_(engine, settings.show) {}

  // The seconds to prefill `width` random tokens and to sample `steps` more.
  double run(uint32_t depth, uint32_t width, uint32_t steps) {
    Sequence& sequence = filler_.at_depth(depth);
    Sampler sampler(sampling_, engine_.vocabulary_size());
    sampler.observe(sequence.tokens());
    std::vector<uint32_t> tokens = filler_.tokens(width);
    const Stopwatch stopwatch;
    for (uint32_t step = 0; step < steps; ++step) tokens = {*advance(engine_, sequence, sampler, tokens)};
    return stopwatch.seconds();
  }

  BenchResult measure(std::string test, uint32_t depth, uint32_t width, uint32_t steps) {
    const auto nonzero = [](const std::vector<uint32_t>& all) { return all.size() - std::ranges::count(all, 0U); };
    const size_t tests = settings_.depths.size() * (nonzero(settings_.prompts) + nonzero(settings_.generations));
    filler_.begin_test(test, depth, static_cast<double>(begun_++) / tests);
    std::optional<OffloadTraffic> traffic;  // of the last run
    std::vector<double> speeds = warm_up_.take_samples(settings_.repetitions, [&] {
      const std::optional<OffloadReport> before = engine_.offload();
      const double seconds = run(depth, width, steps);
      traffic = traffic_between(before, engine_.offload(), 1);
      return seconds;
    });
    for (double& speed : speeds) speed = (width + steps - 1) / speed;
    return {std::move(test), depth, summarise(speeds), {}, traffic};
  }

 private:
  Engine& engine_;
  const BenchSettings& settings_;
  const SamplingSettings& sampling_;
  Filler filler_;
  WarmUp warm_up_;
  size_t begun_ = 0;
};

Workload workload_for(const Subject& subject, const BenchSettings& settings) {
  require_room(subject.load, subject.model, "the longest test", settings.context());
  return {.context = {settings.context(), true}, .snapshots = settings.snapshots()};
}

}  // namespace

uint32_t BenchSettings::context() const {
  return std::ranges::max(depths) + std::max(std::ranges::max(prompts), std::ranges::max(generations));
}

uint32_t BenchSettings::snapshots() const { return std::ranges::max(depths) > 0 ? 1 : 0; }

uint64_t bytes_read_per_token(const Plan& plan, uint32_t position) {
  const StateSize state = plan.state();
  uint64_t bytes = state.paged_bytes_per_token * position + state.recurrent_bytes_per_slot;
  for (const Op& op : plan.ops) {
    bytes += std::llround(weight_work(op, 1).bytes);
    const auto* sparse = std::get_if<SparseAttention>(&op);
    if (sparse == nullptr) continue;
    const uint32_t unselected = position - std::min(position, sparse->budget * kIndexBlock);
    bytes -= state_size(sparse->attention).paged_bytes_per_token * unselected;
  }
  return bytes;
}

void bench(Engine& engine, const BenchSettings& settings, const SamplingSettings& sampling,
           const std::function<void(const BenchResult&)>& report) {
  Trials trials(engine, settings, sampling);
  for (const uint32_t depth : settings.depths) {
    for (const uint32_t length : settings.prompts) {
      if (length > 0) report(trials.measure(format_text("pp{}", length), depth, length, 1));
    }
    for (const uint32_t length : settings.generations) {
      if (length == 0) continue;
      BenchResult result = trials.measure(format_text("tg{}", length), depth, 1, length);
      const double gigabytes = 1e-9 * bytes_read_per_token(engine.plan(), depth + length / 2);
      result.gigabytes_per_second = result.tokens_per_second.median * gigabytes;
      report(result);
    }
  }
}

ModelBench::ModelBench(const Subject& subject, const BenchSettings& settings)
    : settings_(settings),
      placement_(subject.model, subject.load, workload_for(subject, settings), subject.observer),
      engine_(placement_.load()) {}

void ModelBench::run(const SamplingChoices& sampling, const std::function<void(const BenchResult&)>& report) {
  bench(engine_, settings_, sampling_settings(placement_.model(), sampling), report);
}

}  // namespace ridge
