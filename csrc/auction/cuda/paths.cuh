// A shortcut for the last few bidders of a phase.
//
// Left to bid, each would raise nearly every price in turn before it reached an unsold target, while the rest
// of the block waited. Instead the whole block finds the cheapest chains of evictions through the shortlists,
// raises all prices at once so that those chains become the bidders' best, and carries them out.
//
// Sold targets off the lists are not looked at, so a bidder can end up regretting more than ε. The
// certificate does not depend on that.
#pragma once

#include "auction/cuda/market.cuh"

namespace flemme::cuda {

template <typename Market>
class Paths {
  using Real = typename Market::Real;

 public:
  // The block, when at most a warp's width of bidders are left and all are carried. Ends in a barrier.
  FLEMME_DEVICE static void augment(bool look_further) {
    reset(look_further);
    const int start = block().carried[warp_in_block()];
    if (start >= 0) {
      const auto entry = Market::listed_entry(start);
      relax(start, 0, entry.value - warp_min(entry.value), entry.target, 0);
    }
    // Distances only fall, and a shortest path has fewer hops than there are targets.
    for (int hop = 0; hop < Market::size(); ++hop) {
      const int reached = settle(hop % 2);
      if (!reached) break;
      extend(hop % 2, reached);
    }
    reach_unsold();
    if (warp_in_block() == 0) carry_out_paths();
    __syncthreads();
    const unsigned reach = block().path_reach;
    FLEMME_BLOCK_FOR (j, Market::size()) {
      const unsigned distance = arrays().settled[j];
      if (distance < reach) arrays().price[j] += Real(reach - distance) * block().epsilon / kUnitsPerEpsilon;
    }
    if (lane() == 0 && start >= 0 && arrays().partner[start] >= 0) block().carried[warp_in_block()] = -1;
    __syncthreads();
  }

 private:
  // Distances are whole units, so that a label is one word: the distance above the bidder that it came by.
  static constexpr int kUnitsPerEpsilon = 64;
  static constexpr unsigned kUnreached = kLargest<unsigned>;
  // Smaller gains are not passed on, which saves hops.
  static constexpr unsigned kTolerance = kUnitsPerEpsilon / 4;
  static constexpr int kEntriesPerThread = 4;

  template <typename T>
  struct alignas(16) Entries {
    T at[kEntriesPerThread];
  };

  FLEMME_DEVICE static Block<Real>& block() { return Market::block(); }
  FLEMME_DEVICE static const Arrays<Real>& arrays() { return Market::arrays(); }
  FLEMME_DEVICE static int came_by(int j) { return int(unsigned(arrays().label[j])); }

  FLEMME_DEVICE static Real value_of(int bidder, int j) {
    return Market::cost(Market::bidder(bidder), j) + arrays().price[j];
  }

  FLEMME_DEVICE static void reset(bool look_further) {
    if (thread_in_block() == 0) {
      block().unsold_count = block().frontier_size[0] = 0;
      block().path_units_per_cost = kUnitsPerEpsilon / block().epsilon;
      // A path crosses the cloud in about √n hops of under ε each. A longer one is a detour round a gap in
      // the lists, and would raise prices that then take a bidding war to catch up with.
      block().path_limit = unsigned(root(float(Market::size()))) * (look_further ? 4 : 1) * kUnitsPerEpsilon;
    }
    __syncthreads();
    FLEMME_BLOCK_FOR (j, Market::size()) {
      arrays().label[j] = kLargest<Word64>;
      arrays().settled[j] = kUnreached;
      if (arrays().holder[j] < 0) block().unsold[atomicAdd(&block().unsold_count, 1)] = j;
    }
    __syncthreads();
  }

  // Every hop is at least a unit long, so that labels never form a loop. It is compared with the distances
  // of the hop before, and the least label wins, so the order of threads does not matter.
  FLEMME_DEVICE static void relax(int bidder, unsigned distance, Real regret, int j, int side) {
    const Real length = greater(regret * block().path_units_per_cost, Real(1));
    if (!(length < Real(int(block().path_limit - distance)))) return;
    distance += unsigned(length);
    const unsigned before = arrays().settled[j];
    if (distance + kTolerance >= before) return;
    const bool is_first =
        atomicMin(&arrays().label[j], Word64(distance) << 32 | unsigned(bidder)) >> 32 == before;
    if (is_first) arrays().frontier[side][atomicAdd(&block().frontier_size[side], 1)] = j;
  }

  // Returns the size of the frontier, after taking its labels as its distances.
  FLEMME_DEVICE static int settle(int side) {
    __syncthreads();
    const int reached = block().frontier_size[side];
    FLEMME_BLOCK_FOR (f, reached) {
      const int j = arrays().frontier[side][f];
      arrays().settled[j] = unsigned(arrays().label[j] >> 32);
    }
    if (thread_in_block() == 0) block().frontier_size[1 - side] = 0;
    __syncthreads();
    return reached;
  }

  // Evicts each frontier target's holder in thought.
  FLEMME_DEVICE static void extend(int side, int reached) {
    constexpr int kThreadsPerList = kWarp / kEntriesPerThread;
#pragma unroll 1
    for (int f = thread_in_block() / kThreadsPerList; f < reached; f += kThreads / kThreadsPerList) {
      const int held = arrays().frontier[side][f], bidder = arrays().holder[held];
      if (bidder < 0) continue;
      const int64_t first = Market::listed(bidder, thread_in_block() % kThreadsPerList * kEntriesPerThread);
      const auto targets = *reinterpret_cast<const Entries<int>*>(arrays().listed_target + first);
      const auto costs = *reinterpret_cast<const Entries<Real>*>(arrays().listed_cost + first);
      const Real value = value_of(bidder, held);
      const unsigned distance = arrays().settled[held];
#pragma unroll
      for (int e = 0; e < kEntriesPerThread; ++e) {
        relax(bidder, distance, costs.at[e] + arrays().price[targets.at[e]] - value, targets.at[e], 1 - side);
      }
    }
  }

  // An unsold target may be too dear for any list, so every holder that was reached is offered it directly.
  FLEMME_DEVICE static void reach_unsold() {
    __syncthreads();
    if (thread_in_block() == 0) block().frontier_size[0] = 0;
    __syncthreads();
    FLEMME_BLOCK_FOR (held, Market::size()) {
      const int bidder = arrays().holder[held];
      const unsigned distance = arrays().settled[held];
      if (bidder < 0 || distance == kUnreached) continue;
      const Real value = value_of(bidder, held);
#pragma unroll 1
      for (int u = 0; u < block().unsold_count; ++u) {
        relax(bidder, distance, value_of(bidder, block().unsold[u]) - value, block().unsold[u], 0);
      }
    }
    settle(0);
  }

  // A lane per unsold target. Paths to different roots share nothing; each root takes its shortest.
  FLEMME_DEVICE static void carry_out_paths() {
    const int end = lane() < block().unsold_count ? block().unsold[lane()] : -1;
    const unsigned distance = end < 0 ? kUnreached : arrays().settled[end];
    int root = -1;
    for (int j = distance == kUnreached ? -1 : end; j >= 0; j = arrays().partner[root]) root = came_by(j);
    const Word64 rank = Word64(distance) << 32 | unsigned(end);
    bool wins = root >= 0;
    for (int other = 0; other < kWarp; ++other) {
      const int other_root = from_lane(root, other);
      if (from_lane(rank, other) < rank && other_root == root) wins = false;
    }
    __syncwarp();
    for (int j = wins ? end : -1; j >= 0;) {
      const int bidder = arrays().holder[j] = came_by(j), vacated = arrays().partner[bidder];
      arrays().partner[bidder] = j;
      j = vacated;
    }
    const int reach = warp_max(wins ? int(distance) : 0);
    if (lane() == 0) block().path_reach = reach;
  }
};

}  // namespace flemme::cuda
