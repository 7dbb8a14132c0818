// A transport plan in whole units, so that its marginals are exact.
#pragma once

#include <numeric>
#include <vector>

#include "auction/schedule.h"

namespace flemme::FLEMME_ISA {

using Units = int64_t;
using Masses = std::vector<Units>;  // per point

inline Units total_of(const Masses& masses) {
  return std::accumulate(masses.begin(), masses.end(), Units(0));
}

struct Share {
  int bidder, target;
  Units units;
};

using Plan = std::vector<Share>;

struct Solution {
  Plan plan;
  double lower_bound;
  bool converged;
};

// Places whatever the plan leaves over, in order on both sides.
inline void complete(Plan& plan, Masses unplaced, Masses unsold) {
  for (const Share& share : plan) unplaced[share.bidder] -= share.units, unsold[share.target] -= share.units;
  for (int i = 0, j = 0; i < int(unplaced.size()); ++i) {
    while (unplaced[i]) {
      while (!unsold[j]) ++j;
      const Units units = lesser(unplaced[i], unsold[j]);
      plan.push_back({i, j, units});
      unplaced[i] -= units, unsold[j] -= units;
    }
  }
}

// Returns the plan's mean cost and its bulk, given each share's cost. A whole point's cost decides whether it
// is an outlier, because small shares travel far in any plan.
inline std::pair<double, double> mean_and_bulk(const Plan& plan, const std::vector<double>& costs,
                                               const Masses& supply) {
  std::vector<double> spent(supply.size());
  for (size_t s = 0; s < plan.size(); ++s) spent[plan[s].bidder] += costs[s] * double(plan[s].units);
  const double total = double(total_of(supply));
  const auto cost_below = [&](double cap) {
    double sum = 0;
    for (size_t i = 0; i < spent.size(); ++i) sum += spent[i] <= cap * double(supply[i]) ? spent[i] : 0;
    return sum / total;
  };
  const double mean = cost_below(kInfinity<double>);
  return {mean, bulk_cost(mean, cost_below)};
}

}  // namespace flemme::FLEMME_ISA
