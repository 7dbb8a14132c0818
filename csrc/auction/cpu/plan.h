// A transport plan in whole units, so that its marginals are exact.
#pragma once

#include <numeric>
#include <vector>

#include "auction/schedule.h"

namespace flemme::FLEMME_ISA {

struct Share {
  int bidder, target, units;
};

class Plan {
 public:
  Plan(int bidders, int targets)
      : bidders_(bidders), targets_(targets), divisor_(std::gcd(bidders, targets)) {}

  std::vector<Share> shares;

  int bidders() const { return bidders_; }
  int targets() const { return targets_; }
  int supply() const { return targets_ / divisor_; }  // units per bidder
  int demand() const { return bidders_ / divisor_; }  // units per target
  double unit_mass() const { return 1 / (double(bidders_) * supply()); }

  // From each share's cost. Outliers are told by what a whole point costs: small shares go far in any plan.
  std::pair<double, double> mean_and_bulk(const std::vector<double>& costs) const {
    std::vector<double> point_costs(bidders_);
    const double unit = 1.0 / supply();
    for (size_t s = 0; s < shares.size(); ++s)
      point_costs[shares[s].bidder] += costs[s] * shares[s].units * unit;
    const auto cost_below = [&](double cap) {
      double sum = 0;
      for (double cost : point_costs) sum += cost <= cap ? cost : 0;
      return sum / bidders_;
    };
    const double mean = cost_below(kInfinity<double>);
    return {mean, bulk_cost(mean, cost_below)};
  }

  // Places whatever is left over, in sorted order on both sides.
  void complete() {
    std::vector<int> unplaced(bidders_, supply()), unsold(targets_, demand());
    for (const Share& share : shares)
      unplaced[share.bidder] -= share.units, unsold[share.target] -= share.units;
    for (int i = 0, j = 0; i < bidders_; ++i) {
      while (unplaced[i]) {
        while (!unsold[j]) ++j;
        const int units = lesser(unplaced[i], unsold[j]);
        shares.push_back({i, j, units});
        unplaced[i] -= units, unsold[j] -= units;
      }
    }
  }

 private:
  int bidders_, targets_, divisor_;
};

struct Solution {
  Plan plan;
  double lower_bound;
  bool converged;
};

}  // namespace flemme::FLEMME_ISA
