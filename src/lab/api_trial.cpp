#include "lab/api_trial.h"

#include <algorithm>

#include "lab/bench.h"
#include "lab/distribution.h"
#include "lab/doctor.h"
#include "runtime/placement.h"

namespace ridge {
namespace {

// A turn in the middle of a conversation, scaled down if the context is short.
BenchSettings turn_within(uint32_t context, uint32_t repetitions) {
  const uint32_t prompt = std::min(kTurnPromptTokens, context / 4);
  return {{prompt}, {std::max(prompt / 32, 2U)}, {2 * prompt}, repetitions};
}

double mean_divergence(const ApiTrial& first, const ApiTrial& second) {
  const size_t width = first.vocabulary;
  double sum = 0;
  for (size_t start = 0; start < first.logits.size(); start += width) {
    sum += Distribution(std::span(first.logits).subspan(start, width))
               .divergence_to(Distribution(std::span(second.logits).subspan(start, width)));
  }
  return sum * width / first.logits.size();
}

}  // namespace

ApiTrial try_api(const Subject& subject, uint32_t repetitions) {
  LoadSettings load = subject.load;
  load.kv_mode.reset();  // a quantised cache would magnify the differences that are checked
  if (load.context) load.context = std::clamp(*load.context, kAgreementTokens, 4 * kTurnPromptTokens);
  const Workload workload{.context = {std::max(default_context(subject.model.trained_context), kAgreementTokens)},
                          .snapshots = 1,
                          .outputs = kAgreementOutputs};
  Placement placement(subject.model, load, workload, subject.observer);
  Engine& engine = placement.load();

  Agreement agreement = compare_prefill_with_decode(engine, placement.load_options().precision);
  if (!agreement.holds()) {
    return {{format_text("its prefill and decode differ: KL {:.3g}, and {:.3g} a step later", agreement.prompt_kl,
                         agreement.next_kl)}};
  }
  std::vector<double> speeds;
  bench(engine, turn_within(engine.capacity().context, repetitions), sampling_settings(placement.model(), {}),
        [&](const BenchResult& test) { speeds.push_back(test.tokens_per_second.median); });
  return {{.prefill_speed = speeds[0], .decode_speed = speeds[1]},
          std::move(agreement.logits),
          engine.vocabulary_size(),
          agreement.limit};
}

ApiComparison compare_trials(const ApiTrial& vulkan, const ApiTrial& hip) {
  ApiComparison comparison{vulkan.result, hip.result};
  if (!vulkan.result.fault.empty() || !hip.result.fault.empty()) return comparison;
  if (const double divergence = mean_divergence(vulkan, hip); divergence > vulkan.most_divergence)
    comparison.hip = {format_text("its results differ from Vulkan's: KL {:.3g}", divergence)};
  return comparison;
}

}  // namespace ridge
