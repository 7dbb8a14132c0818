// The arrays in which one level of one pair is solved.
//
// A small level is solved "on chip", with all but the bidders' own arrays in shared memory. A large one has
// all of them in the workspace.
#pragma once

#include "auction/cuda/levels.cuh"
#include "cuda/cluster.cuh"

namespace flemme::cuda {

inline constexpr int kThreads = 512;

// One array for each pair. A kernel sees that of its own.
template <typename T>
struct WorkspaceArray {
  T* first_pair;
  size_t per_pair;

  void place(size_t count, int64_t batch, Arena& workspace, Arena&) {
    per_pair = divide_up(count, kWarp) * kWarp;
    first_pair = workspace.take<T>(batch * per_pair);
  }

  FLEMME_DEVICE T& operator[](int64_t i) const { return (first_pair + cluster_in_grid() * per_pair)[i]; }
};

template <typename T>
struct SharedArray {
  unsigned offset;

  void place(size_t count, int64_t, Arena&, Arena& shared) {
    offset = unsigned(shared.used());
    shared.take<T>(count);
  }

  FLEMME_DEVICE T& operator[](int i) const { return reinterpret_cast<T*>(shared_bytes() + offset)[i]; }
};

// What a level hands to the next, or float32 to float64.
struct Outcome {
  WorkspaceArray<double> price;  // per target
  WorkspaceArray<int> holder;    // per target
  WorkspaceArray<int> partner;   // per bidder

  static Outcome lay_out(int capacity, int64_t batch, Arena& workspace) {
    Outcome outcome;
    Arena unused;
    outcome.price.place(capacity, batch, workspace, unused);
    outcome.holder.place(capacity, batch, workspace, unused);
    outcome.partner.place(capacity, batch, workspace, unused);
    return outcome;
  }
};

// The targets that a bidder's last search liked best.
template <typename Real>
struct alignas(128) Shortlist {
  int target[kWarp];
  Real cost[kWarp];
};

// All that the path search asks of a target, in one load. Bidding keeps its offers here.
template <typename Real>
struct alignas(2 * sizeof(Real)) Quote {
  Real price;
  float distance_to_beat;
};

inline constexpr Word64 kNoLabel = kLargest<Word64>;

// What the threads add up between two barriers. Each step gives the fields its own meaning.
struct alignas(16) Tally {
  int count[3];
  unsigned greatest;
};

// Tallies are used in turn: one is added to, while the last is read and the next is cleared.
inline constexpr int kTallies = 3;

// The targets lie in leaves of kWarp, under up to two more layers of boxes with kWarp children each.
inline constexpr int kMostLayers = 3;

FLEMME_INLINE int boxes_on(int layer, int targets) { return ((targets - 1) >> (5 * layer + 5)) + 1; }

// Testing one or two parents would take as long as testing their children.
FLEMME_INLINE bool has_layer(int layer, int targets) { return !layer || boxes_on(layer, targets) > 2; }

// Bidding places the others faster.
FLEMME_INLINE int most_paths(int size) { return int(0.9f * root(float(size))) + 2; }

inline constexpr int kLeavesQueued = 48;

// The start of each block's shared memory. The blocks of a cluster take the same decisions on their own
// copies.
struct BlockState {
  Schedule schedule;
  Level level;
  double mean;
  // For each warp, the leaves that its search has yet to scan.
  alignas(16) int leaves[kThreads / kWarp][kLeavesQueued];
  // One thread sets these from the schedule, for all to read after a barrier.
  double epsilon;
  bool has_budget, answer;
  Ending ending;
};

template <typename Real, bool kOnChip>
struct Arrays {
  template <typename T>
  using Near = std::conditional_t<kOnChip, SharedArray<T>, WorkspaceArray<T>>;
  // Shared memory holds far fewer than 2^15 points.
  using Queue = Near<std::conditional_t<kOnChip, int16_t, int>>;

  // Per target.
  Near<Real> price;        // infinite on the last leaf's padding
  Queue holder;            // -1 while unsold
  Near<Real> coordinates;  // by leaf, then by axis
  Near<Word64> label;      // the best offer of a round, or the best path of a search
  Near<Quote<Real>> quote;
  Near<Real> held_value;

  // Per bidder.
  WorkspaceArray<Real> bidders;
  WorkspaceArray<Shortlist<Real>> shortlist;
  WorkspaceArray<Real> outside;  // bounds the values of the targets that are not on the shortlist

  // Queues have room for every point, and hold them in no fixed order.
  Queue active;  // two in a row, which take turns: the bidders that can bid
  Queue stale;   // the bidders whose lists must be renewed, or a search's unsold targets
  Queue scratch;
  int queue_size;
  Near<Word64> best_path;  // for each bidder that a search starts from

  Near<Real> boxes[kMostLayers];
  Near<Real> leaf_bases;  // each leaf's part in the bases of the boxes above it
  Near<double> leaf_sums;
  Near<Tally> tallies;

  FLEMME_DEVICE auto& active_on(int side, int place) const { return active[side * queue_size + place]; }

  static Arrays lay_out(int capacity, int dims, int64_t batch, Arena& workspace, Arena& shared) {
    const size_t leaves = boxes_on(0, capacity), points = leaves * kWarp;
    const auto place = [&](auto& array, size_t count) { array.place(count, batch, workspace, shared); };
    shared.take<BlockState>(1);
    Arrays arrays;
    arrays.queue_size = int(points);
    place(arrays.price, points);
    place(arrays.holder, points);
    place(arrays.coordinates, points * dims);
    place(arrays.label, points);
    place(arrays.quote, points);
    place(arrays.held_value, points);
    place(arrays.bidders, points * dims);
    place(arrays.shortlist, points);
    place(arrays.outside, points);
    place(arrays.best_path, most_paths(capacity));
    place(arrays.active, 2 * points);
    place(arrays.stale, points);
    place(arrays.scratch, points);
    for (int layer = 0; layer < kMostLayers; ++layer) {
      const size_t parents = has_layer(layer, capacity) ? boxes_on(layer + 1, capacity) : 0;
      place(arrays.boxes[layer], parents * kWarp * (3 * size_t(dims) + 1));
    }
    place(arrays.leaf_bases, (kMostLayers - 1) * leaves);
    place(arrays.leaf_sums, leaves);
    place(arrays.tallies, kTallies);
    return arrays;
  }
};

}  // namespace flemme::cuda
