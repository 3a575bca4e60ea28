#include "engine/speculation/policy.h"

#include <algorithm>
#include <array>
#include <functional>

namespace ridge {
namespace {

// Each batch size has its own timings and recorded commands, so only a few draft lengths are tried.
constexpr std::array<uint32_t, 6> kLengths{1, 2, 3, 5, 7, kMostDrafts};

// Estimates are noisy, and a tie should go to the plain pass.
constexpr double kLeastGain = 1.03;

struct Offer {
  size_t reply = 0;
  DraftOrder order;
  double expected = 0;
};

// The most promising first.
std::vector<Offer> offers(std::span<const DraftChance> replies, bool with_head, uint32_t length) {
  std::vector<Offer> all;
  for (size_t i = 0; i < replies.size(); ++i) {
    const Drafter& drafter = replies[i].drafter;
    const uint32_t count = std::min(length, replies[i].room);
    const bool by_head =
        with_head && drafter.expected(DraftSource::Head, count) >= drafter.expected(DraftSource::Lookup, count);
    if (count == 0 || (!by_head && !drafter.has_match())) continue;
    const DraftSource source = by_head ? DraftSource::Head : DraftSource::Lookup;
    all.push_back({i, {source, count}, drafter.expected(source, count)});
  }
  std::ranges::stable_sort(all, std::greater(), &Offer::expected);
  return all;
}

std::vector<DraftOrder> orders_of(std::span<const Offer> taken, size_t replies) {
  std::vector<DraftOrder> orders(replies);
  for (const Offer& offer : taken) orders[offer.reply] = offer.order;
  return orders;
}

}  // namespace

std::vector<DraftOrder> fixed_orders(std::span<const DraftChance> replies, bool has_head, uint32_t count) {
  return orders_of(offers(replies, has_head, count), replies.size());
}

std::vector<DraftOrder> best_orders(std::span<const DraftChance> replies, bool has_head, uint32_t total,
                                    const Costs& costs) {
  std::vector<DraftOrder> best(replies.size());
  if (!costs.knows_plain()) return best;
  double best_speed = kLeastGain * replies.size() / costs.pass(0);

  const auto consider = [&](std::span<const Offer> all) {
    double tokens = replies.size();
    uint32_t drafts = 0;
    uint32_t head_steps = 0;
    for (size_t taken = 1; taken <= all.size(); ++taken) {
      const Offer& offer = all[taken - 1];
      tokens += offer.expected;
      drafts += offer.order.count;
      if (drafts > total) return;
      if (offer.order.source == DraftSource::Head) head_steps = std::max(head_steps, offer.order.count);
      const double speed = tokens / (costs.pass(drafts) + head_steps * costs.draft());
      if (speed <= best_speed) continue;
      best_speed = speed;
      best = orders_of(all.first(taken), replies.size());
    }
  };
  for (const uint32_t length : kLengths) {
    consider(offers(replies, false, length));
    if (has_head) consider(offers(replies, true, length));
  }
  return best;
}

}  // namespace ridge
