// A transport plan in whole units, so that its marginals are exact.
#pragma once

#include <numeric>
#include <vector>

#include "common/scalar.h"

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
  Plan plan;  // in the caller's indices; a bidder is a point of x
  double lower_bound;
  bool converged;
};

}  // namespace flemme::FLEMME_ISA
