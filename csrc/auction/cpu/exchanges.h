// Improves a plan as the network simplex method does.
//
// Between unequal sizes the optimum is a tree, and bidding rebuilds it anew in every phase. Exchanging the
// last few wrong arcs is several times faster.
#pragma once

#include <algorithm>

#include "auction/cpu/basis.h"
#include "auction/cpu/levels.h"

namespace flemme::FLEMME_ISA {

// Returns true, with the tree's prices, once no arc saves more than `worthwhile` or the budget is spent.
//
// One exchange shifts the potentials of a fifth of the tree, but has a short cycle. So they are updated only
// between rounds of offers, and each offer is checked along its cycle.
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
    // Reading a list is a quarter of a bid.
    if (--rounds_left < 0 || !schedule.spend(searches ? bidders : bidders / 4)) return false;
    offers.clear();
    for (int i = 0; i < bidders; ++i) {
      if (i % 4096 == 0) team.checkpoint();
      const Real held = Real(basis.value(i)), limit = Real(basis.value(i) - worthwhile);
      if (searches) market.relist(i);
      const size_t first = offers.size();
      market.for_listed_below(i, limit, [&](int target, Real value) {
        const Offer offer{held - value, i, target};
        // Searches are dear, so all that they find is offered; otherwise each bidder's best.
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
    market.forget_bounds();  // prices have fallen, which only the lists survive
  } while (round_gains(true));
  plan = basis.plan();
  if (rounds_left >= 0) return true;
  std::copy(given_prices.begin(), given_prices.end(), market.prices());
  market.forget_bounds();
  return false;
}

}  // namespace flemme::FLEMME_ISA
