// The earth mover's distance between uniform distributions, by auction, with a lower bound.
//
// The plan is feasible whatever the options, and a permutation for equal sizes. A sample with a non-finite
// coordinate or an invalid length gets indices of -1 and a NaN bound, as padding gets -1.
// The CUDA back end treats a sample of unequal sizes as invalid too.
#pragma once

#include "common/clouds.h"

namespace flemme {

struct AuctionOptions {
  bool squared;
  double rtol;            // the gap to certify, as a share of the cost
  double floor;           // a gap below (floor * extent)^p is rounding
  double eps;             // (eps * extent)^p is the smallest bid increment
  double bids_per_point;  // the budget; may be infinite
};

// The bindings fill each field from the attribute of that name of `Options` in flemme_pc/ops/matching.py.
template <typename Visit>
void name_fields(AuctionOptions& options, Visit visit) {
  visit("squared", options.squared);
  visit("rtol", options.rtol);
  visit("floor", options.floor);
  visit("eps", options.eps);
  visit("bids_per_point", options.bids_per_point);
}

// Room for the shares of a plan. An optimal one needs fewer than n + m, a good one rarely twice that.
inline constexpr int kSharesPerPoint = 3;
FLEMME_INLINE int64_t plan_capacity(int64_t n, int64_t m) { return kSharesPerPoint * (n + m); }

// (batch, plan_capacity) entries, filled up with -1, -1 and 0.
struct SparsePlan {
  int64_t* source;
  int64_t* target;
  void* mass;  // in the type of the coordinates
};

enum class Verdict : int32_t { kInvalid = -1, kUnfinished = 0, kConverged = 1 };

struct AuctionJob {
  Pairs pairs;
  AuctionOptions options;
  int64_t* index;     // (batch, capacity of x): the target of each point's largest share
  void* lower_bound;  // (batch), in the type of the coordinates
  Verdict* verdict;   // (batch)
  SparsePlan plan;    // null pointers skip it
};

}  // namespace flemme
