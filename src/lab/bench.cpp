#include "lab/bench.h"

#include <algorithm>
#include <cmath>

#include "base/text_format.h"
#include "engine/generation.h"
#include "lab/filler.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

class Trials {
 public:
  Trials(Engine& engine, const SamplingSettings& sampling) : engine_(engine), sampling_(sampling), filler_(engine) {}

  // The seconds for `steps` draws: the first after `width` random tokens, each later one after the token drawn.
  double run(uint32_t depth, uint32_t width, uint32_t steps) {
    Sequence& sequence = filler_.at_depth(depth);
    Sampler sampler(sampling_, engine_.vocabulary_size());
    sampler.observe(sequence.tokens());
    std::vector<uint32_t> tokens = filler_.tokens(width);
    const Stopwatch stopwatch;
    for (uint32_t step = 0; step < steps; ++step) tokens = {*advance(engine_, sequence, sampler, tokens)};
    return stopwatch.seconds();
  }

  // In tokens a second.
  Summary measure(uint32_t repetitions, uint32_t depth, uint32_t width, uint32_t steps) {
    filler_.at_depth(depth);  // so that filling does not pass for the warm-up
    std::vector<double> speeds = warm_up_.take_samples(repetitions, [&] {
      const std::optional<OffloadReport> before = engine_.offload();
      const double seconds = run(depth, width, steps);
      traffic_ = traffic_between(before, engine_.offload(), 1);
      return seconds;
    });
    for (double& speed : speeds) speed = (width + steps - 1) / speed;
    return summarise(speeds);
  }

  // Of the last run.
  const std::optional<OffloadTraffic>& traffic() const { return traffic_; }

 private:
  Engine& engine_;
  const SamplingSettings& sampling_;
  Filler filler_;
  WarmUp warm_up_;
  std::optional<OffloadTraffic> traffic_;
};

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
  Trials trials(engine, sampling);
  for (const uint32_t depth : settings.depths) {
    for (const uint32_t length : settings.prompts) {
      if (length == 0) continue;
      const Summary speed = trials.measure(settings.repetitions, depth, length, 1);
      report({format_text("pp{}", length), depth, speed, {}, trials.traffic()});
    }
    for (const uint32_t length : settings.generations) {
      if (length == 0) continue;
      const Summary speed = trials.measure(settings.repetitions, depth, 1, length);
      const double gigabytes = 1e-9 * bytes_read_per_token(engine.plan(), depth + length / 2);
      report({format_text("tg{}", length), depth, speed, speed.median * gigabytes, trials.traffic()});
    }
  }
}

}  // namespace ridge
