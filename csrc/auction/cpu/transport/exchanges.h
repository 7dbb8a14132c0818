// Improves a plan as the network simplex method does.
//
// Between unequal sizes, the shares of an optimal plan are the arcs of a tree, and bidding rebuilds it anew
// in every phase. Exchanging the last few wrong arcs is several times faster.
#pragma once

#include <algorithm>

#include "auction/cpu/levels.h"
#include "auction/cpu/transport/basis.h"

namespace flemme::FLEMME_ISA {

// Returns true once no arc saves more than `worthwhile` or the budget is spent; the market then has the
// tree's prices. Returns false, with the prices as they were, if it gives up.
//
// One exchange changes about a fifth of the tree's prices, although the cycle that it closes is short. So the
// prices are updated only between rounds, and each arc that a round offers is checked along its own cycle.
template <typename Real, typename Market>
bool exchange_arcs(const Level& level, Market& market, Plan& plan, double worthwhile, Schedule& schedule,
                   Team team) {
  const int bidders = level.bidders.size, targets = level.targets.size;
  Basis basis(plan, bidders, targets, market.prices(), [&](int i, int j) { return market.cost(i, j); }, team);
  // A plan that is too rough, or whose ties make exchanges go in circles, is left to more bidding.
  int rounds_left = 32 + int(16 * root(double(bidders)));
  const std::vector<Real> given_prices(market.prices(), market.prices() + targets);

  struct Offer {
    Real saving;
    int bidder, target;
  };
  std::vector<Offer> offers;
  const auto update_prices = [&] {
    basis.update_potentials();
    for (int j = 0; j < targets; ++j) market.prices()[j] = Real(basis.price(j));
  };
  const auto round_gains = [&](bool searches) {
    // Reading a shortlist counts as a quarter of a bid, and renewing it as a whole one.
    if (--rounds_left < 0 || !schedule.spend(searches ? bidders : bidders / 4)) return false;
    offers.clear();
    for (int i = 0; i < bidders; ++i) {
      if (i % 4096 == 0) team.checkpoint();
      const Real held = Real(basis.value(i)), limit = Real(basis.value(i) - worthwhile);
      if (searches) market.relist(i);
      const size_t first = offers.size();
      market.for_listed_below(i, limit, [&](int target, Real value) {
        const Offer offer{held - value, i, target};
        // A search is slow, so every arc that it finds is offered. Otherwise each bidder offers only its
        // best.
        if (searches || offers.size() == first)
          offers.push_back(offer);
        else if (offer.saving > offers.back().saving)
          offers.back() = offer;
      });
    }
    std::stable_sort(offers.begin(), offers.end(), [](Offer a, Offer b) { return a.saving > b.saving; });
    bool gains = false;
    for (size_t k = 0; k < offers.size(); ++k) {
      if (k % 256 == 0) team.checkpoint();
      gains |= basis.exchange(offers[k].bidder, offers[k].target, worthwhile);
    }
    if (gains) update_prices();
    return gains;
  };
  update_prices();
  do {
    while (round_gains(false)) continue;
    market.forget_bounds();  // some prices have fallen, so the bounds no longer hold
  } while (round_gains(true));
  plan = basis.plan();
  if (rounds_left >= 0) return true;
  std::copy(given_prices.begin(), given_prices.end(), market.prices());
  market.forget_bounds();
  return false;
}

}  // namespace flemme::FLEMME_ISA
