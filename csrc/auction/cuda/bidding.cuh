// One phase of bidding, from nothing sold to a permutation.
#pragma once

#include "auction/cuda/paths.cuh"

namespace flemme::cuda {

// Each warp carries one bidder. All bids of a round see the same prices, the highest for a target wins, and
// ties go to the lowest warp, so the result does not depend on timing. A winner's warp takes over the bidder
// it evicted, or else a new one.
template <typename Market>
class Bidding {
  using Real = typename Market::Real;

 public:
  // The block. Ends in a barrier.
  FLEMME_DEVICE static void run_phase() {
    const int size = Market::size();
    FLEMME_BLOCK_FOR (i, size) arrays().holder[i] = arrays().partner[i] = -1;
    if (thread_in_block() < kWarp) block().carried[thread_in_block()] = -1;
    if (thread_in_block() == 0) spend(0);
    __syncthreads();

    // Where paths keep leading to failed certificates, plain bidding has the last word.
    int path_period = block().schedule.failed_certificates() < 4 ? kRoundsBetweenPaths : kLargest<int>;
    for (int entered = 0, thin_rounds = 0, stale_rounds = 0;;) {
      const int carried = block().carried[lane()];
      const unsigned idle = ballot(carried < 0);
      int bidder = from_lane(carried, warp_in_block());
      const int newcomer = entered + bits_below(idle, warp_in_block()),
                newcomers = lesser(__popc(idle), size - entered);
      if (bidder < 0 && newcomer < size) bidder = scattered(newcomer, size);
      entered += newcomers;
      const int active = kWarp - __popc(idle) + newcomers;
      if (active == 0) break;
      if (!block().decision) {
        complete_plan();
        break;
      }
      if (!newcomers && active <= kFewBidders && ++thin_rounds > path_period) {
        Paths<Market>::augment(/*look_further=*/path_period > kRoundsBetweenPaths);
        // Lists that lead nowhere need bids to renew them.
        const bool helped = ballot(block().carried[lane()] < 0) != idle;
        path_period = helped ? kRoundsBetweenPaths : lesser(4 * path_period, size);
        thin_rounds = stale_rounds = 0;
        Market::refresh_floors();
        continue;
      }
      run_round(bidder, active);
      if (++stale_rounds >= greater(16, Market::leaves() / 4)) {
        Market::refresh_floors();
        stale_rounds = 0;
      }
    }
    __syncthreads();
  }

 private:
  // Paths take over once so few bidders have bid for so many rounds. Half or twice either changes little.
  static constexpr int kFewBidders = 16, kRoundsBetweenPaths = 10;

  FLEMME_DEVICE static Block<Real>& block() { return Market::block(); }
  FLEMME_DEVICE static const Arrays<Real>& arrays() { return Market::arrays(); }

  // Bidders of one round come from all over the cloud, so that they seldom want the same target.
  FLEMME_DEVICE static int scattered(int turn, int size) {
    return turn < (size & -kWarp) ? turn % kWarp * (size / kWarp) + turn / kWarp : turn;
  }

  FLEMME_DEVICE static void spend(int bids) {
    block().decision = block().schedule.spend(bids) && block().schedule.spend(0);
    block().epsilon = Real(block().schedule.epsilon());
  }

  FLEMME_DEVICE static void run_round(int bidder, int active) {
    const Offer<Real> own = bidder < 0 ? Offer<Real>{-1, 0} : Market::bid(bidder, block().epsilon);
    if (lane() == 0) block().offers[warp_in_block()] = own;
    __syncthreads();
    if (bidder >= 0) {
      const Offer<Real> other = block().offers[lane()];
      const bool is_higher =
          other.price > own.price || (other.price == own.price && lane() < warp_in_block());
      if (!ballot(other.target == own.target && is_higher) && lane() == 0) {
        const int evicted = arrays().holder[own.target];
        arrays().price[own.target] = own.price;
        arrays().holder[own.target] = bidder;
        arrays().partner[bidder] = own.target;
        if (evicted >= 0) arrays().partner[evicted] = -1;
        bidder = evicted;
      }
      if (lane() == 0) block().carried[warp_in_block()] = bidder;
    }
    if (thread_in_block() == kThreads - 1) spend(active);
    __syncthreads();
  }

  // When the budget is spent: pairs the leftovers in sorted order.
  FLEMME_DEVICE static void complete_plan() {
    int count = 0;
    if (warp_in_block() < 2) {
      const int* const taken = warp_in_block() ? arrays().holder : arrays().partner;
      for (int first = 0; first < Market::size(); first += kWarp) {
        const bool is_left = first + lane() < Market::size() && taken[first + lane()] < 0;
        const unsigned left = ballot(is_left);
        if (is_left) arrays().frontier[warp_in_block()][count + bits_below(left, lane())] = first + lane();
        count += __popc(left);
      }
    }
    __syncthreads();
    for (int k = lane(); k < count && warp_in_block() == 0; k += kWarp) {
      const int bidder = arrays().frontier[0][k], target = arrays().frontier[1][k];
      arrays().partner[bidder] = target, arrays().holder[target] = bidder;
    }
  }
};

}  // namespace flemme::cuda
