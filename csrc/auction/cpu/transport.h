// One phase of bidding between points of any masses (Bertsekas and Castañón, 1989).
#pragma once

#include <algorithm>

#include "auction/cpu/bidding.h"
#include "auction/cpu/levels.h"
#include "auction/cpu/lots.h"
#include "auction/cpu/shortest_paths.h"

namespace flemme::FLEMME_ISA {

// A target quotes the price of its cheapest lot.
template <typename Real, typename Market>
class Transport {
 public:
  Transport(const Level& level, Market& market) : level_(level), market_(market), lots_(level.targets.size) {}

  // Starts from nothing sold, and stops early if the budget is spent.
  Plan run(Schedule& schedule, bool may_lift, Team team) {
    const int bidders = level_.bidders.size;
    for (int j = 0; j < targets(); ++j) lots_[j].offer(market_.prices()[j], level_.targets.masses[j]);
    unplaced_ = level_.bidders.masses;
    BidderQueue queue(bidders);
    const auto evict = [&](int holder, Units units) {
      if (holder == kUnsold) return;
      if (!unplaced_[holder]) queue.push(holder);
      unplaced_[holder] += units;
    };
    int64_t bids = 0, next_lift = kBidsBeforeLifts * bidders;
    while (!queue.empty()) {
      if (may_lift && bids >= next_lift) {
        lift_prices(Real(schedule.epsilon()), team);
        next_lift = bids + kBidsPerLift * bidders;
      }
      const int bidder = queue.pop();
      market_.prefetch(queue.peek());
      for (; unplaced_[bidder]; ++bids) {
        if (!schedule.spend(1)) return completed();
        if (bids % kBidsPerCheckpoint == 0) team.checkpoint();
        const auto [target, price] = market_.bid(bidder, Real(schedule.epsilon()));
        unplaced_[bidder] -= lots_[target].sell(bidder, unplaced_[bidder], price, evict);
        market_.prices()[target] = lots_[target].cheapest().price;
      }
    }
    return completed();
  }

 private:
  // Per bidder. A lift takes as long as three.
  static constexpr int64_t kBidsBeforeLifts = 10, kBidsPerLift = 6;
  // In ε: how discontent a lift may make a holder, with a margin for the targets that it does not see; and
  // how much worse than its best a target may be to count as a bidder's way out.
  static constexpr double kLiftSlack = 0.65, kLongestEdge = 6;

  int targets() const { return level_.targets.size; }

  // The last mass reaches the last unsold targets only after all prices between have crept up, in rounds of
  // many small bids. This raises each price at once by the cheapest chain of evictions from it to an unsold
  // target. It sees only the shortlists, so it may leave a holder discontent, which the certificate shows.
  void lift_prices(Real epsilon, Team team) {
    paths_.clear(targets() + level_.bidders.size);
    std::vector<Real> best(level_.bidders.size);
    int waiting = 0;
    for (int i = 0; i < level_.bidders.size; ++i) {
      if (i % 65536 == 0) team.checkpoint();
      best[i] = market_.best_listed_value(i);
      waiting += unplaced_[i] > 0;
      market_.for_listed_below(i, best[i] + Real(kLongestEdge) * epsilon, [&](int target, Real value) {
        paths_.add_edge(target, targets() + i, float((value - best[i]) / epsilon));
      });
    }
    for (int j = 0; j < targets(); ++j) {
      if (lots_[j].cheapest().holder == kUnsold) paths_.add_source(j);
      for (const auto& lot : lots_[j]) {
        if (lot.holder == kUnsold) continue;
        const double regret = market_.cost(lot.holder, j) + market_.prices()[j] - best[lot.holder];
        paths_.add_edge(targets() + lot.holder, j, float(greater(kLiftSlack - regret / epsilon, 0.0)));
      }
    }
    paths_.search([&](int node) { return node >= targets() && unplaced_[node - targets()] && !--waiting; });
    for (int j = 0; j < targets(); ++j)
      lots_[j].raise_to(market_.prices()[j] += epsilon * paths_.distance(j));
  }

  Plan completed() const {
    Plan parts, plan;
    for (int j = 0; j < targets(); ++j) {
      for (const auto& lot : lots_[j]) {
        if (lot.holder != kUnsold) parts.push_back({lot.holder, j, lot.units});
      }
    }
    const size_t sold = parts.size();
    complete(parts, level_.bidders.masses, level_.targets.masses);
    std::inplace_merge(parts.begin(), parts.begin() + sold, parts.end(),
                       [](const Share& a, const Share& b) { return a.target < b.target; });
    // A bidder's parts of one target make one share.
    std::vector<size_t> latest(level_.bidders.size, kLargest<size_t>);
    for (const Share& part : parts) {
      size_t& share = latest[part.bidder];
      if (share >= plan.size() || plan[share].target != part.target) {
        share = plan.size();
        plan.push_back({part.bidder, part.target, 0});
      }
      plan[share].units += part.units;
    }
    return plan;
  }

  const Level& level_;
  Market& market_;
  std::vector<Lots<Real>> lots_;
  Masses unplaced_;
  ShortestPaths paths_;
};

}  // namespace flemme::FLEMME_ISA
