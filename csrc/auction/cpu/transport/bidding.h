// One phase of bidding between points of any masses (Bertsekas and Castañón, 1989).
#pragma once

#include <algorithm>

#include "auction/cpu/bidder_queue.h"
#include "auction/cpu/levels.h"
#include "auction/cpu/transport/lots.h"
#include "auction/cpu/transport/shortest_paths.h"

namespace flemme::FLEMME_ISA {

// Each target is sold in lots, and its price in the market is that of its cheapest lot.
template <typename Real, typename Market>
class Transport {
 public:
  Transport(const Level& level, Market& market) : level_(level), market_(market), lots_(level.targets.size) {}

  // Starts from nothing sold, and stops early if the budget is spent.
  Plan run(Schedule& schedule, bool may_lift, Team team) {
    const int bidders = level_.bidders.size;
    for (int j = 0; j < targets(); ++j) lots_[j].offer(market_.prices()[j], level_.targets.masses[j]);
    was_cut_short_ = false;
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
        if ((was_cut_short_ = bids > kMostBids * bidders)) break;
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

  // Whether the last phase turned into a bidding war that lifts did not end.
  bool was_cut_short() const { return was_cut_short_; }

 private:
  // In bids per bidder: before the first lift, between two lifts, and before the phase is cut short. A lift
  // costs about as much as three bids per bidder, and a phase that goes well ends in under a hundred.
  static constexpr int64_t kBidsBeforeLifts = 10, kBidsPerLift = 6, kMostBids = 300;
  // The regret that a lift may give a holder, in units of ε. It is less than a bid's, because a lift sees
  // only the shortlists.
  static constexpr double kLiftSlack = 0.65;

  int targets() const { return level_.targets.size; }

  // Left to bid, the last mass would reach the last unsold targets only after many small bids had raised
  // every price on the way. A lift raises each price at once, by the length of the cheapest chain of
  // evictions from that target to an unsold one. It follows only the shortlists, so a holder may be left with
  // more regret than ε, which the certificate then shows.
  void lift_prices(Real epsilon, Team team) {
    paths_.clear(targets() + level_.bidders.size);
    std::vector<Real> best(level_.bidders.size);
    int waiting = 0;
    for (int i = 0; i < level_.bidders.size; ++i) {
      if (i % 65536 == 0) team.checkpoint();
      best[i] = market_.best_listed_value(i);
      waiting += unplaced_[i] > 0;
      market_.for_listed_below(i, kInfinity<Real>, [&](int target, Real value) {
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
    const bool reached_all = paths_.search(
        [&](int node) { return node >= targets() && unplaced_[node - targets()] && !--waiting; });
    Real* const prices = market_.prices();
    for (int j = 0; j < targets(); ++j) {
      if (paths_.was_reached(j)) prices[j] += epsilon * paths_.distance(j);
    }
    Real beyond = epsilon * paths_.radius();
    if (!reached_all)
      beyond = greater(beyond, least_loss_to_reached(best, team) + epsilon * Real(kLiftSlack));
    for (int j = 0; j < targets(); ++j) lots_[j].raise_to(prices[j] += paths_.was_reached(j) ? 0 : beyond);
  }

  // Some bidders may have no chain of listed targets to an unsold one, as when that is an outlier. Returns
  // the least that any of them would lose by taking a target from which there is such a chain.
  Real least_loss_to_reached(const std::vector<Real>& best, Team team) {
    Real* const prices = market_.prices();
    const std::vector<Real> kept(prices, prices + targets());
    for (int j = 0; j < targets(); ++j) {
      if (!paths_.was_reached(j)) prices[j] = kInfinity<Real>;
    }
    market_.refresh_bases();
    Real loss = kInfinity<Real>;
    for (int i = 0; i < level_.bidders.size; ++i) {
      if (i % 1024 == 0) team.checkpoint();
      if (!paths_.was_reached(targets() + i))
        loss = lesser(loss, market_.best_value(i, best[i] + loss) - best[i]);
    }
    std::copy(kept.begin(), kept.end(), prices);
    market_.refresh_bases();
    return is_finite(loss) ? loss : 0;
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
    // The lots that one bidder holds of one target are merged into one share.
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
  bool was_cut_short_ = false;
  ShortestPaths paths_;
};

}  // namespace flemme::FLEMME_ISA
