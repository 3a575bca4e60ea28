#include "graph/drafting.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace ridge {
namespace {

// MurmurHash3's finaliser. It needs no 64-bit arithmetic, which some GPUs lack.
uint32_t scrambled(uint32_t bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6B;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35;
  return bits ^ bits >> 16;
}

}  // namespace

bool TokenRace::enter(uint32_t token, double weight) {
  if (weight <= 0) return false;
  uint32_t bits = token;
  for (const uint32_t part : {static_cast<uint32_t>(seed_), position_, static_cast<uint32_t>(seed_ >> 32)})
    bits = scrambled(bits + 0x9E3779B9) ^ part;
  const double uniform = (scrambled(bits) + 0.5) * 0x1p-32;
  // The noise is larger than this, so few tokens need their logarithm.
  if (uniform >= earliest_ * weight) return false;
  const double time = -std::log1p(-uniform) / weight;
  if (time >= earliest_) return false;
  earliest_ = time;
  winner_ = token;
  return true;
}

std::optional<uint32_t> draw_draft(const Output& output, uint32_t index, std::span<const Candidate> candidates,
                                   float log_sum_exp) {
  if (!std::isfinite(log_sum_exp)) return std::nullopt;
  const Drafting& rule = output.drafting;
  std::vector<Candidate> ranked(candidates.begin(), candidates.end());
  std::ranges::sort(ranked, {}, [](const Candidate& one) { return std::pair(-one.logit, one.token); });
  const double scale = output.inverse_temperature;
  const double top = ranked[0].logit;
  const auto weight_of = [&](const Candidate& one) { return std::exp((one.logit - top) * scale); };
  double total = 0;
  for (const Candidate& candidate : ranked) total += weight_of(candidate);
  if (rule.open_ended) total = std::max(total, std::exp(log_sum_exp - top * scale));

  TokenRace race(rule.seed, rule.position + index);
  double before = 0;
  for (const Candidate& candidate : ranked) {
    const double weight = weight_of(candidate);
    if (before > 0 && (before >= rule.top_p * total || weight < rule.min_p)) break;
    before += weight;
    race.enter(candidate.token, weight);
  }
  return race.winner();
}

uint32_t most_drafts(const Batch& batch) {
  uint32_t most = 0;
  for (const Output& output : batch.outputs) most = std::max(most, output.drafting.count);
  return most;
}

uint32_t end_of_span(const Batch& batch, size_t span) {
  const bool is_run = batch.pass == Pass::FirstDraft && span < batch.outputs.size();
  const uint32_t drafts = is_run ? batch.outputs[span].drafting.count : 0;
  return batch.spans[span].position + std::max(batch.spans[span].rows, drafts);
}

}  // namespace ridge
