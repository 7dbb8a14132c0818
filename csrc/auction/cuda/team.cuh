// The threads that solve one level of one pair, and what they see of it.
//
// A pair has a cluster of blocks. Off chip, they form one team. On chip, each block is a team of its own and
// takes the same steps on its own copy of the prices: the cluster shares only the shortlists and the work of
// renewing them.
//
// No result depends on how many they are, or on the order in which they run.
#pragma once

#include "auction/cuda/memory.cuh"

// Shares a loop among the threads or the warps of a group. Unrolling would make the kernel spill registers.
#define FLEMME_FOR_THREADS(Group, i, count) \
  _Pragma("unroll 1") for (int i = Group::thread(); i < (count); i += Group::threads())
#define FLEMME_FOR_WARPS(Group, i, count) \
  _Pragma("unroll 1") for (int i = Group::warp(); i < (count); i += Group::warps())

namespace flemme::cuda {

template <bool kIsCluster>
struct Group {
  FLEMME_DEVICE static int blocks() { return kIsCluster ? blocks_per_cluster() : 1; }
  FLEMME_DEVICE static int warps() { return blocks() * (kThreads / kWarp); }
  FLEMME_DEVICE static int threads() { return blocks() * kThreads; }
  // Consecutive warps are in different blocks, so that a short loop is shared evenly too.
  FLEMME_DEVICE static int warp() {
    return warp_in_block() * blocks() + (kIsCluster ? block_in_cluster() : 0);
  }
  FLEMME_DEVICE static int thread() { return kIsCluster ? warp() * kWarp + lane() : thread_in_block(); }
  FLEMME_DEVICE static void sync() { kIsCluster ? sync_cluster() : __syncthreads(); }
};

using Cluster = Group<true>;

template <typename RealType, int kDims, bool kOnChip>
class Team : public Group<!kOnChip> {
 public:
  using Real = RealType;
  using Offset = std::conditional_t<kOnChip || kDims == 3, int, int64_t>;
  static constexpr bool kIsOnChip = kOnChip;

  const Arrays<Real, kOnChip>& arrays;
  const int size;  // of each cloud
  const bool squared;

  FLEMME_DEVICE Team(const Arrays<Real, kOnChip>& arrays, int size, int dims, bool squared)
      : arrays(arrays), size(size), squared(squared), dims_(dims) {
    if (Team::thread() == 0) arrays.tallies[0] = {};
  }

  FLEMME_DEVICE static BlockState& block() { return shared<BlockState>(); }
  FLEMME_DEVICE static Real epsilon() { return Real(block().epsilon); }

  FLEMME_DEVICE int dims() const { return dims_of<kDims>(dims_); }
  FLEMME_DEVICE int leaves() const { return boxes_on(0, size); }
  FLEMME_DEVICE Real* bidder(int i) const { return &arrays.bidders[int64_t(i) * dims()]; }
  FLEMME_DEVICE Real& target(int leaf, int member, int axis) const {
    return (&arrays.coordinates[Offset(leaf) * dims() * kWarp + member])[axis * kWarp];
  }

  // `from` is anything that gives a bidder's coordinates by axis.
  template <typename From>
  FLEMME_DEVICE Real cost(bool is_squared, const From& from, int leaf, int member) const {
    return moving_cost<Real>(is_squared, dims(),
                             [&](int axis) { return target(leaf, member, axis) - from[axis]; });
  }
  template <typename From>
  FLEMME_DEVICE Real cost(const From& from, unsigned j) const {
    return cost(squared, from, j / kWarp, j % kWarp);
  }

  // A bidder's coordinates: in registers if their number is known.
  FLEMME_DEVICE auto point_of(int i) const {
    if constexpr (kDims == kAnyDims) {
      return bidder(i);
    } else {
      Point point;
      for (int axis = 0; axis < kDims; ++axis) point.at[axis] = bidder(i)[axis];
      return point;
    }
  }

  // Adds to a count of the present tally, and returns the first of so many places that no other thread gets.
  FLEMME_DEVICE int count(int which, int more = 1) const {
    return atomicAdd(&arrays.tallies[tally_].count[which], more);
  }
  FLEMME_DEVICE void maximise(unsigned value) const { atomicMax(&arrays.tallies[tally_].greatest, value); }

  // A barrier, after which every thread gets the tally and a new one begins.
  template <typename Meeting = Team>
  FLEMME_DEVICE Tally take_tally() {
    const int taken = tally_;
    tally_ = taken == kTallies - 1 ? 0 : taken + 1;
    if (Team::thread() == 0) arrays.tallies[tally_] = {};
    Meeting::sync();
    return arrays.tallies[taken];
  }

  // Gives each of `count` queued numbers to one warp of the cluster, for work on the shortlists. Needs a
  // barrier after the queue was written, uses the scratch queue, and ends in the cluster's barrier.
  template <typename Queued, typename Work>
  FLEMME_DEVICE void share_out(int count, Queued queued, Work work) {
    if constexpr (kOnChip) {
      // The blocks' copies of the queue differ in their order, so a hash of each number decides whose it is.
      FLEMME_FOR_THREADS(Team, place, count) {
        const int number = queued(place);
        if (__umulhi(number * 0x9e3779b9u, Cluster::blocks()) == block_in_cluster())
          arrays.scratch[this->count(0)] = number;
      }
      count = take_tally<Cluster>().count[0];
    }
    FLEMME_FOR_WARPS(Team, place, count) work(kOnChip ? arrays.scratch[place] : queued(place));
    Cluster::sync();
  }

  // Of term(i) over the points, summed in a fixed order. Ends in a barrier.
  template <typename Term>
  FLEMME_DEVICE double mean(Term term) const {
    FLEMME_FOR_WARPS(Team, leaf, leaves()) {
      const int i = leaf * kWarp + lane();
      const double sum = warp_sum(i < size ? double(term(i)) : 0);
      if (lane() == 0) arrays.leaf_sums[leaf] = sum;
    }
    Team::sync();
    double sum = 0;
    if (warp_in_block() == 0) {
#pragma unroll 4
      for (int leaf = lane(); leaf < leaves(); leaf += kWarp) sum += arrays.leaf_sums[leaf];
      sum = warp_sum(sum);
      if (lane() == 0) block().mean = sum / size;
    }
    Team::sync();
    return block().mean;
  }

  // One thread of each block puts the question to its schedule, and all get the answer.
  template <typename Question>
  FLEMME_DEVICE static bool consult(Question question) {
    __syncthreads();
    if (thread_in_block() == 0) block().answer = question(block().schedule);
    __syncthreads();
    return block().answer;
  }

 private:
  struct Point {
    Real at[kDims == kAnyDims ? 1 : kDims];

    FLEMME_DEVICE Real operator[](int axis) const { return at[axis]; }
  };

  const int dims_;
  int tally_ = 0;
};

}  // namespace flemme::cuda
