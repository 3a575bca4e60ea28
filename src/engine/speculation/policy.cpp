#include "engine/speculation/policy.h"

#include <algorithm>
#include <array>
#include <functional>

namespace ridge {
namespace {

using Orders = std::vector<DraftOrder>;

// Each batch size has its own timings and recorded commands, so only a few draft lengths are tried.
constexpr std::array<uint32_t, 6> kLengths{1, 2, 3, 5, 7, kMostDrafts};

// Estimates are noisy, and a tie should go to the plain pass.
constexpr double kLeastGain = 1.03;

// Below this, the model keeps spelling forced text in its own way.
constexpr double kLeastForcedChance = 0.4;

DraftOrder order_of(const Proposer* proposer, const Chances& chances, uint32_t most) {
  DraftOrder order{proposer, std::min<uint32_t>(most, chances.size())};
  double reached = 1;
  for (uint32_t i = 0; i < order.count; ++i) {
    reached *= chances[i];
    order.expected += reached;
  }
  return order;
}

template <class Test>
DraftOrder most_promising(const Prospects& reply, uint32_t length, const Test& may_draft) {
  DraftOrder best;
  for (const auto& [proposer, chances] : reply.outlooks) {
    const DraftOrder order = order_of(proposer, chances, std::min(length, reply.room));
    if (order.count > 0 && may_draft(proposer) && (best.count == 0 || order.expected > best.expected)) best = order;
  }
  return best;
}

uint32_t drafts_in(std::span<const DraftOrder> orders) {
  uint32_t drafts = 0;
  for (const DraftOrder& order : orders) drafts += order.count;
  return drafts;
}

// Tokens a second. At most one of the orders' proposers may use the device.
double speed_of(std::span<const DraftOrder> orders, const Costs& costs) {
  double tokens = orders.size();
  uint32_t passes = 0;
  uint32_t served = 0;
  DraftSource source = DraftSource::Lookup;
  for (const DraftOrder& order : orders) {
    tokens += order.expected;
    const uint32_t own = order.proposer == nullptr ? 0 : order.proposer->passes(order.count);
    if (own == 0) continue;
    passes = std::max(passes, own);
    source = order.proposer->source();
    ++served;
  }
  return tokens / (costs.pass(drafts_in(orders)) + passes * costs.draft(source, served));
}

Orders forced_orders(std::span<const Prospects> replies, uint32_t total) {
  Orders orders(replies.size());
  for (size_t i = 0; i < replies.size(); ++i) {
    for (const auto& [proposer, chances] : replies[i].outlooks) {
      if (proposer->source() != DraftSource::Grammar) continue;
      const auto doubtful = std::ranges::find_if(chances, [](double chance) { return chance < kLeastForcedChance; });
      const uint32_t count = std::min({static_cast<uint32_t>(doubtful - chances.begin()), replies[i].room, total});
      if (count > 0) orders[i] = order_of(proposer, chances, count);
      total -= count;
    }
  }
  return orders;
}

struct Offer {
  size_t reply = 0;
  DraftOrder order;
  double gain = 0;  // in accepted drafts
};

// What `rival` and the proposers that cost no pass could add to the orders, the largest gain first.
std::vector<Offer> offers(std::span<const Prospects> replies, const Orders& orders, const Proposer* rival,
                          uint32_t length) {
  const auto may_draft = [rival](const Proposer* proposer) { return proposer == rival || proposer->passes(1) == 0; };
  std::vector<Offer> all;
  for (size_t i = 0; i < replies.size(); ++i) {
    const DraftOrder order = most_promising(replies[i], length, may_draft);
    if (order.expected > orders[i].expected) all.push_back({i, order, order.expected - orders[i].expected});
  }
  std::ranges::stable_sort(all, std::greater(), &Offer::gain);
  return all;
}

}  // namespace

uint32_t Prospects::most_from(const Proposer& proposer) const {
  return std::min<uint32_t>(room, std::ranges::find(outlooks, &proposer, &Outlook::proposer)->chances.size());
}

Orders fixed_orders(std::span<const Prospects> replies, uint32_t count) {
  Orders orders;
  for (const Prospects& reply : replies)
    orders.push_back(most_promising(reply, count, [](const Proposer*) { return true; }));
  return orders;
}

Orders best_orders(std::span<const Prospects> replies, uint32_t total, const Costs& costs) {
  const Orders forced = forced_orders(replies, total);
  Orders best = forced;
  if (!costs.knows_plain()) return best;
  double best_speed = kLeastGain * speed_of(best, costs);

  // Two proposers on the device would both have to be paid for, so each is weighed without the others.
  std::vector<const Proposer*> rivals{nullptr};
  for (const Prospects::Outlook& outlook : replies.front().outlooks) {
    if (outlook.proposer->passes(1) > 0) rivals.push_back(outlook.proposer);
  }
  for (const uint32_t length : kLengths) {
    for (const Proposer* rival : rivals) {
      Orders orders = forced;
      for (const Offer& offer : offers(replies, forced, rival, length)) {
        orders[offer.reply] = offer.order;
        if (drafts_in(orders) > total) break;
        const double speed = speed_of(orders, costs);
        if (speed <= best_speed) continue;
        best_speed = speed;
        best = orders;
      }
    }
  }
  return best;
}

void refit_order(std::span<DraftOrder> orders, size_t reply, const Chances& chances, uint32_t room, uint32_t total,
                 const Costs& costs) {
  DraftOrder& order = orders[reply];
  room = std::min(room, total - (drafts_in(orders) - order.count));
  DraftOrder best = order = {order.proposer};
  double best_speed = speed_of(orders, costs);
  for (const uint32_t length : kLengths) {
    order = order_of(order.proposer, chances, std::min(length, room));
    const double speed = speed_of(orders, costs);
    if (speed <= best_speed) continue;
    best_speed = speed;
    best = order;
  }
  order = best;
}

}  // namespace ridge
