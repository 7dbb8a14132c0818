// One phase of bidding between points of equal mass.
#pragma once

#include <vector>

#include "auction/cpu/bidder_queue.h"
#include "auction/cpu/plan.h"
#include "auction/schedule.h"
#include "cpu/team.h"

namespace flemme::FLEMME_ISA {

// A bid takes a whole target and evicts its holder. Starts from nothing sold, and stops early if the budget
// is spent.
template <typename Real, typename Market>
Plan assign(int size, Market& market, Schedule& schedule, Team team) {
  std::vector<int> holder(size, -1);
  BidderQueue queue(size);
  for (int64_t bids = 0; !queue.empty() && schedule.spend(1); ++bids) {
    if (bids % kBidsPerCheckpoint == 0) team.checkpoint();
    const int bidder = queue.pop();
    market.prefetch(queue.peek());
    const auto bid = market.bid(bidder, Real(schedule.epsilon()));
    market.prices()[bid.target] = bid.price;
    const int evicted = std::exchange(holder[bid.target], bidder);
    if (evicted >= 0) queue.push(evicted);
  }
  Plan plan;
  plan.reserve(size);
  for (int j = 0; j < size; ++j) {
    if (holder[j] >= 0) plan.push_back({holder[j], j, 1});
  }
  if (int(plan.size()) < size) complete(plan, Masses(size, 1), Masses(size, 1));
  return plan;
}

}  // namespace flemme::FLEMME_ISA
