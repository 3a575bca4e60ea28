// Finds an output's best candidates and its log-sum-exp: parts of the logits are ranked, and the rankings merged.

#include "backend/gpu/params/pick.h"
#include "backend/hip/kernels/common/activations.h"
#include "backend/hip/kernels/common/reduce.h"
#include "backend/hip/kernels/pick/drafting.h"
#include "backend/hip/kernels/pick/ranking.h"

namespace ridge::hip {

using params::kMaxCandidates;
using params::kPickParts;

inline constexpr float kLowest = -3e38F;
inline constexpr float kBarred = -__builtin_inff();

// One part of an output's logits, of which a thread holds up to kOwn.
template <uint kOwn>
class Part {
 public:
  DEVICE Part(const Call<params::PickParts>& call, uint row)
      : first_(group_x() * kPickThreads * call.constants.own),
        count_(min(kPickThreads * call.constants.own, call.arguments.vocabulary - first_)),
        logits_(array_of<float>(call.buffers.logits).from(row_start(call.arguments.source, row) + first_)) {
    load();
  }

  DEVICE void cap(float limit) {
    for_each([&](uint i, uint at) INLINED { logits_[at] = own_[i] = soft_cap(own_[i], limit); });
  }

  DEVICE void adjust(Array<const params::Adjustment> adjustments, uint count) {
    memory_barrier();
    for (uint i = thread_index(); i < count; i += kPickThreads) {
      const params::Adjustment change = adjustments[i];
      if (change.token - first_ >= count_) continue;
      float& logit = logits_[change.token - first_];
      logit = (logit > 0 ? logit / change.penalty : logit * change.penalty) + change.bias;
    }
    memory_barrier();
    load();
  }

  DEVICE void mask(Array<const uint> allowed, uint words) {
    uint own_words[kOwn]{};
    for_each([&](uint i, uint at) INLINED {
      if ((first_ + at) / 32 < words) own_words[i] = allowed[(first_ + at) / 32];
    });
    for_each([&](uint i, uint at) INLINED {
      if ((own_words[i] >> lane_index() & 1) == 0) logits_[at] = own_[i] = kBarred;
    });
  }

  // The peak, and the sum of exponentials relative to it.
  DEVICE Float2 mass(float inverse_temperature) const {
    float peak = kLowest;
    UNROLL(i, kOwn) peak = max(peak, own_[i]);
    peak = workgroup_max(peak, kPickThreads);
    float sum = 0;
    for_each([&](uint i, uint) INLINED { sum += exp((own_[i] - peak) * inverse_temperature); });
    return {peak, workgroup_sum(sum, kPickThreads)};
  }

  DEVICE Rank leader(uint wanted) const {
    SHARED Contest<kOwn> contest;
    Rank ranks[kOwn]{};
    for_each([&](uint i, uint at) INLINED { ranks[i] = rank_of(own_[i], first_ + at); });
    return contest.run(ranks, wanted);
  }

 private:
  template <class Visit>
  DEVICE void for_each(Visit visit) const {
    const uint count = opaque(count_);  // or all the lanes' masks would be kept in scalar registers
    UNROLL(i, kOwn) {
      if (const uint at = i * kPickThreads + thread_index(); at < count) visit(i, at);
    }
  }

  DEVICE void load() {
    UNROLL(i, kOwn) own_[i] = kBarred;
    for_each([&](uint i, uint at) INLINED { own_[i] = logits_[at]; });
  }

  uint first_;
  uint count_;
  Array<float> logits_;
  float own_[kOwn];
};

// [output][place][part], so that the merge reads neighbouring parts together.
DEVICE uint leader_index(uint output, uint place, uint part, uint parts) {
  return (output * kMaxCandidates + place) * parts + part;
}

template <uint kOwn>
DEVICE void rank_part(const Call<params::PickParts>& call) {
  const auto& buffers = call.buffers;
  const uint output = group_y();
  const params::Output wanted = constants_of<params::Output>(buffers.outputs)[output];
  Part<kOwn> part(call, call.arguments.names_row ? wanted.row : output);
  if (call.constants.cap > 0) part.cap(call.constants.cap);
  if (wanted.adjustments > 0)
    part.adjust(array_of<params::Adjustment>(buffers.adjustments).from(wanted.first_adjustment), wanted.adjustments);
  if (wanted.mask_words > 0)
    part.mask(array_of<uint>(buffers.masks).from(output * ceil_div(call.arguments.vocabulary, 32)), wanted.mask_words);

  const Float2 mass = part.mass(wanted.inverse_temperature);
  if (thread_index() == 0) array_of<Float2>(buffers.masses)[output * call.groups_x + group_x()] = mass;
  const Rank leader = part.leader(wanted.candidates);
  if (thread_index() < wanted.candidates)
    array_of<Rank>(buffers.leaders)[leader_index(output, thread_index(), group_x(), call.groups_x)] = leader;
}

KERNEL(kPickThreads) void pick_parts_8(Call<params::PickParts> call) { rank_part<8>(call); }
KERNEL(kPickThreads) void pick_parts_32(Call<params::PickParts> call) { rank_part<32>(call); }

struct Merged {
  params::Candidate candidate;  // in the place of the thread's number
  float log_sum_exp;
};

DEVICE Merged merge_parts(const Call<params::PickMerge>& call, const params::Output& wanted) {
  constexpr uint kOwn = kMaxCandidates * kPickParts / kPickThreads;
  SHARED Contest<kOwn> contest;
  const uint parts = call.arguments.parts;
  const uint thread = thread_index();
  Float2 mass{kLowest, 0};
  if (thread < parts) mass = array_of<Float2>(call.buffers.masses)[group_x() * parts + thread];
  // Neither one part's leaders nor those of one place share a thread, so few but the winners reach the bar.
  Rank ranks[kOwn]{};
  UNROLL(i, kOwn) {
    const uint place = (i * kPickThreads + thread) / kPickParts;
    const uint part = (thread + i) % kPickParts;
    if (place < wanted.candidates && part < parts)
      ranks[i] = array_of<Rank>(call.buffers.leaders)[leader_index(group_x(), place, part, parts)];
  }
  const float peak = workgroup_max(mass.x, kPickThreads);
  const float sum = workgroup_sum(mass.y * exp((mass.x - peak) * wanted.inverse_temperature), kPickThreads);
  const Rank winner = contest.run(ranks, wanted.candidates);
  return {{token_of(winner), logit_of(winner)}, peak * wanted.inverse_temperature + log(sum)};
}

KERNEL(kPickThreads) void pick_merge(Call<params::PickMerge> call) {
  const params::Output wanted = constants_of<params::Output>(call.buffers.outputs)[group_x()];
  const Merged merged = merge_parts(call, wanted);
  params::Candidates& result = array_of<params::Candidates>(call.buffers.results)[group_x()];
  if (thread_index() == 0) result.log_sum_exp = merged.log_sum_exp;
  if (thread_index() < wanted.candidates) result.best[thread_index()] = merged.candidate;
}

// As DraftColumns::token_in.
DEVICE uint token_in(const Call<params::PickMerge>& call, const params::Output& wanted, uint column) {
  const uint fixed = call.arguments.fixed_columns;
  if (fixed == 0) return column;
  if (column < fixed) return uint(array_of<float>(call.buffers.fixed_tokens)[column]);
  if (column - fixed >= wanted.listed) return 0;
  return array_of<uint>(call.buffers.listed)[group_x() * params::kMaxListed + column - fixed];
}

// Output i has row i and span i. A span that has all its drafts stays where it is, so it needs no further page.
KERNEL(kPickThreads) void pick_draft(Call<params::PickMerge> call) {
  const uint own = group_x();
  const uint draft = call.arguments.draft;
  const params::Output wanted = constants_of<params::Output>(call.buffers.outputs)[own];
  auto [candidate, log_sum_exp] = merge_parts(call, wanted);
  candidate.token = token_in(call, wanted, candidate.token);
  const uint drawn = draw_draft(wanted, draft, candidate, log_sum_exp);
  if (thread_index() != 0 || draft >= wanted.drafting.count) return;

  params::Row& row = array_of<params::Row>(call.buffers.rows)[own];
  const uint token = __builtin_isfinite(log_sum_exp) ? drawn : row.token;
  array_of<params::Candidates>(call.buffers.results)[own].drafts[draft] = token;
  if (draft + 1 == wanted.drafting.count) return;
  row.token = token;
  array_of<params::Span>(call.buffers.spans)[own].position += 1;
}

}  // namespace ridge::hip
