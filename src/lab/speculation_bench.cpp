#include "lab/speculation_bench.h"

#include <algorithm>

#include "base/text_format.h"
#include "engine/speculation/speculator.h"
#include "lab/filler.h"
#include "lab/stepping.h"
#include "measure/stopwatch.h"

namespace ridge {
namespace {

class Trials {
 public:
  Trials(Engine& engine, Speculation speculation, const SamplingSettings& sampling, const ShowProgress& show)
      : engine_(engine), speculator_(engine, speculation), sampling_(sampling), filler_(engine, show) {}

  std::vector<uint32_t> random_tokens(uint32_t count) { return filler_.tokens(count); }

  void measure(SpeculationResult& result, std::span<const uint32_t> prompt, uint32_t repetitions,
               double share_finished) {
    filler_.begin_test(format_text("pp{}+tg{}", result.prompt, result.reply), result.depth, share_finished);
    warm_up_.settle([&] {
      const Run first = run(result, prompt);
      return first.prefill_seconds + first.decode_seconds;
    });
    std::vector<double> prefill;
    std::vector<double> decode;
    for (uint32_t i = 0; i < repetitions; ++i) {
      const Run timed = run(result, prompt);
      prefill.push_back(prompt.size() / timed.prefill_seconds);
      decode.push_back(result.reply / timed.decode_seconds);
      result.counts += timed.counts;
    }
    result.prefill = summarise(prefill);
    if (result.reply > 0) result.decode = summarise(decode);
  }

 private:
  struct Run {
    double prefill_seconds = 0;
    double decode_seconds = 0;
    DraftCounts counts;
  };

  Run run(const SpeculationResult& test, std::span<const uint32_t> prompt) {
    Sequence& sequence = filler_.at_depth(test.depth);
    Sampler sampler(sampling_, engine_.vocabulary_size());
    sampler.observe(sequence.tokens());
    Stopwatch stopwatch;
    const uint32_t first = *advance(engine_, sequence, sampler, prompt);
    Run result{.prefill_seconds = stopwatch.lap()};
    if (uint32_t left = test.reply; left > 0) {
      result.counts = write_tokens(speculator_, sequence, sampler, first, [&](uint32_t) { return --left > 0; });
    }
    result.decode_seconds = stopwatch.lap();
    return result;
  }

  Engine& engine_;
  Speculator speculator_;
  const SamplingSettings& sampling_;
  Filler filler_;
  WarmUp warm_up_;
};

std::string describe_tally(std::string_view source, DraftCounts::Tally tally) {
  return format_text("{} drafted {} tokens, of which {} were accepted", source, tally.drafted, tally.accepted);
}

double plain_pass_seconds(const DraftCounts& counts) {
  return counts.passes == counts.verifications ? 0 : counts.plain_seconds / (counts.passes - counts.verifications);
}

uint32_t context_with_replies(const BenchSettings& settings) {
  return std::ranges::max(settings.depths) + std::max(std::ranges::max(settings.prompts), 1U) +
         std::ranges::max(settings.generations);
}

std::vector<SpeculationResult> bench_speculation(Engine& engine, Speculation speculation, const BenchSettings& settings,
                                                 std::span<const uint32_t> text, const SamplingSettings& sampling) {
  Trials trials(engine, speculation, sampling, settings.show);
  const double tests = settings.depths.size() * settings.prompts.size() * settings.generations.size();
  std::vector<SpeculationResult> results;
  for (const uint32_t depth : settings.depths) {
    for (const uint32_t prompt : settings.prompts) {
      const uint32_t length = std::max(prompt, 1U);
      const std::vector<uint32_t> random = trials.random_tokens(length);
      for (const uint32_t reply : settings.generations) {
        if (prompt == 0 && reply == 0) continue;
        results.push_back(
            {speculation, !engine.plan().draft.empty(), !engine.plan().block.empty(), depth, prompt, reply});
        trials.measure(results.back(), text.empty() ? random : text.first(length), settings.repetitions,
                       (results.size() - 1) / tests);
      }
    }
  }
  return results;
}

}  // namespace

// Plain decoding gets a load of its own, since a drafter takes part in every pass.
SpeculationComparison compare_speculations(const Subject& subject, const SpeculationTests& tests,
                                           const BenchSettings& settings, const SamplingChoices& sampling) {
  const Workload workload{.context = {context_with_replies(settings), true}, .snapshots = settings.snapshots()};
  require_room(subject.load, subject.model, "the longest test", workload.context.size);
  const SamplingSettings same_sampling = sampling_settings(subject.model, sampling);

  SpeculationComparison comparison;
  std::vector<SpeculationResult>& results = comparison.results;
  for (const bool drafts : {true, false}) {
    std::vector<Speculation> group = tests.speculations;
    std::erase_if(group, [&](Speculation speculation) { return (speculation.drafts > 0) != drafts; });
    if (group.empty()) continue;
    DraftSettings widest = tests.drafts;
    widest.speculation = std::ranges::max(group, {}, &Speculation::drafts);
    Placement placement(subject.checkpoint, subject.model, subject.load, widest, workload, subject.observer);
    Engine& engine = placement.load();
    comparison.device = placement.device_name();
    for (const Speculation speculation : group) {
      const std::vector<SpeculationResult> more =
          bench_speculation(engine, speculation, settings, tests.text, same_sampling);
      results.insert(drafts ? results.end() : results.begin(), more.begin(), more.end());
    }
    if (settings.show) settings.show({}, 1);
  }
  return comparison;
}

std::vector<std::string> explain(const SpeculationResult& result, const SpeculationResult* plain) {
  std::vector<std::string> lines;
  const DraftCounts& counts = result.counts;
  if (result.prompt > 0) {
    if (result.has_drafter) lines.emplace_back("prefill also fills the drafter's keys and values");
    if (result.has_head) lines.emplace_back("prefill also fills the MTP head's keys and values");
    if (lines.empty()) lines.emplace_back("prefill does the same work, since there is no drafter or MTP head");
  }
  if (result.reply == 0) return lines;
  for (const DraftSourceInfo& info : kDraftSources) {
    const DraftCounts::Tally tally = counts.tallies[info.source];
    if (tally.drafted > 0) lines.push_back(describe_tally(info.phrase, tally));
  }
  if (counts.verifications < counts.passes) {
    lines.push_back(
        format_text("{} of {} passes had no drafts, since {}", counts.passes - counts.verifications, counts.passes,
                    result.speculation.adapts ? "none promised to repay its cost" : "there were none to be had"));
  }
  if (counts.verifications == 0) return lines;
  const double verify = counts.verify_seconds / counts.verifications;
  const double draft = counts.draft_seconds / counts.verifications;
  std::string line =
      format_text("verifying {:.1f} tokens took {:.2f} ms, and drafting {:.2f} ms more",
                  1 + static_cast<double>(counts.drafted()) / counts.verifications, 1e3 * verify, 1e3 * draft);
  if (const double step = plain_pass_seconds((plain == nullptr ? result : *plain).counts); step > 0) {
    line += format_text(": {:.2f} and {:.2f} plain passes of {:.2f} ms", verify / step, draft / step, 1e3 * step);
  }
  lines.push_back(std::move(line));
  return lines;
}

}  // namespace ridge
