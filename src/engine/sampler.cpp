#include "engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "base/error.h"
#include "base/setting.h"
#include "model/model.h"

namespace ridge {
namespace {

// Selection on the device costs more with each candidate, and a trained model seldom draws past this many.
constexpr uint32_t kOpenEndedCandidates = 32;

// Beyond twice those that a draw needs, for penalties and masks to remove.
constexpr uint32_t kSpareCandidates = 6;

// Below this, scaled logits outgrow f32's precision and the draw is all but certain.
constexpr float kLowestTemperature = 1e-4F;

// A batch has limited room for penalties and biases. A reply with more than this applies them on the host.
constexpr size_t kMostAdjustmentsOnDevice = 4096;
static_assert(kMostAdjustmentsOnDevice <= kMaxAdjustments);

// Listing more than this takes longer than another submission to a GPU.
constexpr size_t kMostQuickAdjustments = 1024;

// Finite, so that a grammar that allows nothing else still gets its token.
constexpr float kSuppressingBias = -1e4F;

// In a race, all tokens that are not among the candidates.
constexpr uint32_t kOtherTokens = UINT32_MAX;

// Far from any difference between seeds that people choose.
constexpr uint64_t kSeedStep = 0x9E3779B97F4A7C15;

// A token's probability relative to the likeliest token's.
struct Weighted {
  uint32_t token = 0;
  double weight = 0;
};

bool likelier(const Weighted& a, const Weighted& b) {
  return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
}

double mass(std::span<const Weighted> tokens) {
  double sum = 0;
  for (const Weighted& entry : tokens) sum += entry.weight;
  return sum;
}

// The leading tokens that top-p and min-p keep, if those that top-k kept weigh `total`.
std::span<const Weighted> kept(std::span<const Weighted> tokens, double total, const SamplingSettings& settings) {
  size_t count = 1;
  double sum = tokens[0].weight;
  while (count < tokens.size() && (settings.top_p >= 1 || sum < settings.top_p * total) &&
         tokens[count].weight >= settings.min_p) {
    sum += tokens[count++].weight;
  }
  return tokens.first(count);
}

std::pair<float, uint32_t> rank_of(const Candidate& candidate) { return {-candidate.logit, candidate.token}; }

float adjusted(float logit, const Adjustment& change) {
  return (logit > 0 ? logit / change.penalty : logit * change.penalty) + change.bias;
}

bool is_allowed(uint32_t token, std::span<const uint32_t> mask) {
  return mask.empty() || (token / 32 < mask.size() && (mask[token / 32] >> token % 32 & 1) != 0);
}

// Returns the place of the token that leads the race afterwards.
size_t enter_all(TokenRace& race, std::span<const Weighted> tokens) {
  size_t leader = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (race.enter(tokens[i].token, tokens[i].weight)) leader = i;
  }
  return leader;
}

}  // namespace

Candidates candidates_in(std::span<const float> logits, const Output& wanted) {
  const auto candidate = [&](uint32_t token) { return Candidate{token, logits[token]}; };
  Candidates found{std::vector<Candidate>(wanted.candidates)};
  const auto all = std::views::iota(0U, static_cast<uint32_t>(logits.size())) | std::views::transform(candidate);
  std::ranges::partial_sort_copy(all, found.best, {}, rank_of, rank_of);
  const float top = found.best[0].logit;
  double sum = 0;
  for (const float logit : logits) sum += std::exp((logit - top) * wanted.inverse_temperature);
  found.log_sum_exp = static_cast<float>(top * wanted.inverse_temperature + std::log(sum));
  return found;
}

SamplingSettings with_values(SamplingSettings settings, const SamplingDefaults& given) {
  settings.temperature = given.temperature.value_or(settings.temperature);
  settings.top_k = given.top_k.value_or(settings.top_k);
  settings.top_p = given.top_p.value_or(settings.top_p);
  settings.min_p = given.min_p.value_or(settings.min_p);
  settings.repeat_penalty = given.repeat_penalty.value_or(settings.repeat_penalty);
  settings.presence_penalty = given.presence_penalty.value_or(settings.presence_penalty);
  settings.frequency_penalty = given.frequency_penalty.value_or(settings.frequency_penalty);
  return settings;
}

Sampler::Sampler(const SamplingSettings& settings, uint32_t vocabulary_size)
    : settings_(settings),
      vocabulary_size_(vocabulary_size),
      top_k_(settings.top_k == 0 ? vocabulary_size : std::min(settings.top_k, vocabulary_size)) {
  if (settings.repeat_penalty == 1) settings_.penalty_window = 0;
  for (const auto& [token, bias] : settings.logit_bias) marks_[token].bias = bias;
  for (const uint32_t token : settings.suppressed_tokens) marks_[token].bias = kSuppressingBias;
}

bool Sampler::adjusts_on_host() const { return marks_.size() > kMostAdjustmentsOnDevice; }

bool Sampler::greedy() const { return settings_.temperature < kLowestTemperature || top_k_ == 1; }

void Sampler::observe(std::span<const uint32_t> tokens) {
  position_ += tokens.size();
  if (!tokens.empty()) draws_ = 0;
  if (is_replying_ && (settings_.presence_penalty != 0 || settings_.frequency_penalty != 0)) {
    for (const uint32_t token : tokens) ++marks_[token].in_reply;
  }
  for (const uint32_t token : tokens.last(std::min<size_t>(tokens.size(), settings_.penalty_window))) {
    window_.push_back(token);
    ++marks_[token].in_window;
    if (window_.size() <= settings_.penalty_window) continue;
    Marks& oldest = marks_[window_.front()];
    if (--oldest.in_window == 0 && oldest.in_reply == 0 && oldest.bias == 0) marks_.erase(window_.front());
    window_.pop_front();
  }
}

Adjustment Sampler::adjustment(uint32_t token, const Marks& marks) const {
  const float presence = marks.in_reply > 0 ? settings_.presence_penalty : 0;
  return {token, marks.in_window > 0 ? settings_.repeat_penalty : 1,
          marks.bias - presence - settings_.frequency_penalty * marks.in_reply};
}

Output Sampler::plain_request(uint32_t row) const {
  Output output{.row = row};
  if (!greedy()) {
    output.candidates = is_open_ended() ? kOpenEndedCandidates : top_k_;
    output.inverse_temperature = 1 / settings_.temperature;
  }
  return output;
}

bool Sampler::has_long_request() const { return marks_.size() > kMostQuickAdjustments && !adjusts_on_host(); }

Output Sampler::request(uint32_t row) const {
  Output output = plain_request(row);
  if (adjusts_on_host()) return output;
  output.adjustments.reserve(marks_.size());
  for (const auto& [token, marks] : marks_) output.adjustments.push_back(adjustment(token, marks));
  return output;
}

Output Sampler::draft_request(uint32_t count) const {
  Output output = request(0);
  output.drafting = {.count = count,
                     .seed = settings_.seed,
                     .position = position_,
                     .top_p = settings_.top_p,
                     .min_p = settings_.min_p,
                     .open_ended = is_open_ended()};
  return output;
}

uint32_t Sampler::candidates_to_sift() const {
  const uint32_t wanted = plain_request(0).candidates;
  return is_open_ended() ? wanted : std::min({2 * wanted + kSpareCandidates, kMaxCandidates, vocabulary_size_});
}

// An open-ended draw needs the sum over all tokens. Any other only asks whether that is finite.
std::optional<Candidates> Sampler::sift(const Candidates& plain, const Output& wanted) const {
  const auto raises = [](const Adjustment& change) { return change.bias > 0 || change.penalty < 1; };
  if (is_open_ended() || !std::isfinite(plain.log_sum_exp) || std::ranges::any_of(wanted.adjustments, raises))
    return std::nullopt;
  Candidates found{.log_sum_exp = plain.log_sum_exp};
  for (Candidate candidate : plain.best) {
    const auto change = std::ranges::lower_bound(wanted.adjustments, candidate.token, {}, &Adjustment::token);
    if (change != wanted.adjustments.end() && change->token == candidate.token)
      candidate.logit = adjusted(candidate.logit, *change);
    if (is_allowed(candidate.token, wanted.mask) && rank_of(candidate) <= rank_of(plain.best.back()))
      found.best.push_back(candidate);
  }
  if (found.best.size() < wanted.candidates) return std::nullopt;
  std::ranges::sort(found.best, {}, rank_of);
  found.best.resize(wanted.candidates);
  return found;
}

std::vector<float> Sampler::adjusted_row(const ReadLogits& read_logits) const {
  std::vector<float> logits(vocabulary_size_);
  read_logits(logits);
  if (!adjusts_on_host()) return logits;
  for (const auto& [token, marks] : marks_) logits[token] = adjusted(logits[token], adjustment(token, marks));
  return logits;
}

uint32_t Sampler::draw(const Candidates& candidates, const ReadLogits& read_logits) {
  if (!std::isfinite(candidates.log_sum_exp)) {
    throw Error("the model's logits are not finite; check that its file is whole, or try {} exact", Setting::Precision);
  }
  is_replying_ = true;
  if (!adjusts_on_host()) return choose(candidates, read_logits);
  return draw_other({}, read_logits).value_or(candidates.best[0].token);
}

std::optional<uint32_t> Sampler::draw_other(std::span<const uint32_t> barred, const ReadLogits& read_logits) {
  std::vector<float> logits = adjusted_row(read_logits);
  for (const uint32_t token : barred) {
    if (token < logits.size()) logits[token] = -INFINITY;
  }
  const Candidates found = candidates_in(logits, plain_request(0));
  if (!std::isfinite(found.log_sum_exp)) return std::nullopt;
  return choose(found, [&](std::span<float> row) { std::ranges::copy(logits, row.begin()); });
}

// The candidates race one by one, and all other tokens as one entrant with their joint weight. If that wins, they race
// among themselves, so each token's chance is in proportion to its weight. The whole row is not needed if the winner is
// sure to be kept, and beats the most that the others can weigh.
uint32_t Sampler::choose(const Candidates& candidates, const ReadLogits& read_logits) {
  if (greedy()) return candidates.best[0].token;

  const double scale = 1 / settings_.temperature;
  const double top = candidates.best[0].logit;
  std::vector<Weighted> known;
  known.reserve(candidates.best.size());
  for (const Candidate& candidate : candidates.best) {
    known.push_back({candidate.token, std::exp((candidate.logit - top) * scale)});
  }

  // Bounds on the mass that top-k keeps: no unknown token outweighs the last known one.
  const double last = known.back().weight;
  const double least = mass(known);
  const double all = std::max(least, std::exp(candidates.log_sum_exp - top * scale));
  const double most = top_k_ == known.size() ? least : std::min(all, least + last * (top_k_ - known.size()));

  const std::span<const Weighted> sure = kept(known, top_k_ == vocabulary_size_ ? most : least, settings_);
  const std::span<const Weighted> possible = kept(known, most, settings_);
  const bool closed = possible.size() < known.size() || least >= settings_.top_p * most;
  const double others = closed ? 0 : std::min(most, settings_.top_p * most + last) - least;

  // A second draw at one position must not depend on the first.
  const TokenRace start(settings_.seed + kSeedStep * draws_++, position_);
  TokenRace race = start;
  if (enter_all(race, possible) < sure.size() && !race.enter(kOtherTokens, others)) return race.winner();

  std::vector<float> logits(vocabulary_size_);
  read_logits(logits);
  return draw_from_row(logits, known.size(), start);
}

uint32_t Sampler::draw_from_row(std::span<const float> logits, size_t leading, const TokenRace& start) const {
  const double scale = 1 / settings_.temperature;
  const double top = std::ranges::max(logits);
  std::vector<Weighted> tokens(logits.size());
  for (uint32_t i = 0; i < tokens.size(); ++i) tokens[i] = {i, std::exp((logits[i] - top) * scale)};
  std::ranges::nth_element(tokens, tokens.begin() + top_k_, likelier);
  tokens.resize(top_k_);

  // Sorting is the cost here. Tokens this light together weigh less than top-p drops, and without top-p only those that
  // the device found need their places.
  const double total = mass(tokens);
  const double lightest = std::max<double>(settings_.min_p, (1 - settings_.top_p) * total / top_k_);
  std::erase_if(tokens, [&](const Weighted& entry) { return entry.weight < std::min(lightest, 1.0); });
  if (settings_.top_p < 1) {
    std::ranges::sort(tokens, likelier);
  } else {
    std::ranges::partial_sort(tokens, tokens.begin() + std::min(leading, tokens.size()), likelier);
  }

  const std::span<const Weighted> choices = kept(tokens, total, settings_);
  const std::span<const Weighted> others = choices.subspan(std::min(leading, choices.size()));
  TokenRace race = start;
  enter_all(race, choices.first(choices.size() - others.size()));
  if (!race.enter(kOtherTokens, mass(others))) return race.winner();
  race = start;
  enter_all(race, others);
  return race.winner();
}

}  // namespace ridge
