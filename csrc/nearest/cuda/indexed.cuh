// The search through box trees, for large clouds, float64 and more than three coordinates.
#pragma once

#include "nearest/cuda/box_tree.cuh"

namespace flemme::cuda::indexed {

inline constexpr int kClosed = kLargest<int>;

// For the node being visited on each layer, what each lane knows of its child.
template <typename T>
struct Path {
  T gap[kMostLayers][kThreads];     // to the box around the warp's queries
  int turn[kMostLayers][kThreads];  // the order of visits above the lane's number, or kClosed
};

template <typename Norm, typename T>
FLEMME_DEVICE T distance_to_box(const Point<T>& point, const Box<T>& box) {
  return distance<Norm>(3, [&](int axis) {
    return difference_to_interval(point.coordinate[axis], box.low[axis], box.high[axis]);
  });
}

template <typename Norm, typename T>
FLEMME_DEVICE T gap_between(const Box<T>& a, const Box<T>& b) {
  return distance<Norm>(3, [&](int axis) {
    return gap_between_intervals(a.low[axis], a.high[axis], b.low[axis], b.high[axis]);
  });
}

// A warp owns one leaf of queries, a lane each. To open a node, each lane tests one child against the whole
// leaf; the children that pass are then taken nearest first, and entered if any one query needs them.
template <typename T, typename Norm, bool kMoreDims>
__global__ void __launch_bounds__(kThreads) walk_trees(NearestJob job, Forest<T> forest, Both<int> leaves) {
  const Pairs& pairs = job.pairs;
  const Place at = place_of(thread_in_grid() / kWarp, leaves);
  if (at.sample >= pairs.batch) return;
  const Cloud<T> from = pairs.cloud<T>(at.sample, at.side), to = pairs.cloud<T>(at.sample, 1 - at.side);
  const int capacity = pairs.sides[at.side].capacity, position = at.item * kWarp + lane();
  const int searched = forest.order.is_valid(pairs, at.sample) ? from.size : 0;
  int64_t* const index = job.index[at.side] + at.sample * capacity;
  if (position >= searched && position < capacity) index[position] = -1;
  if (at.item * kWarp >= searched) return;

  const Point<T>* const queries = forest.points_of(pairs, at.sample, at.side) + at.item * kWarp;
  const Point<T> query = queries[lane()], middle = queries[kWarp / 2];
  const Box<T> around = forest.boxes_of(pairs, at.sample, at.side)[at.item];
  const Point<T>* const targets = forest.points_of(pairs, at.sample, 1 - at.side);
  const int target_capacity = pairs.sides[1 - at.side].capacity, top = top_layer(to.size);
  Path<T>& path = shared<Path<T>>();
  T best = kInfinity<T>, worst = kInfinity<T>;
  int best_index = kNoNeighbor;

  int layer = top, node = 0;
  const Box<T>* boxes = forest.boxes_of(pairs, at.sample, 1 - at.side) + layer_start(top, target_capacity);
  const auto open = [&] {
    const int child = node * kWarp + lane(), count = boxes_on(layer, to.size);
    const Box<T> box = boxes[lesser(child, count - 1)];
    const int nearness = bits_as<int>(float(distance_to_box<Norm>(middle, box)));
    path.gap[layer][thread_in_block()] = gap_between<Norm>(around, box);
    path.turn[layer][thread_in_block()] = child < count ? (nearness & -kWarp) | lane() : kClosed;
  };

  for (open();;) {
    int& turn = path.turn[layer][thread_in_block()];
    const int next = warp_min(path.gap[layer][thread_in_block()] <= worst ? turn : kClosed);
    if (next == kClosed) {
      if (layer == top) break;
      boxes += boxes_on(layer++, target_capacity);
      node /= kWarp;
      continue;
    }
    if (lane() == next % kWarp) turn = kClosed;
    const int child = node * kWarp + next % kWarp;
    const Box<T> box = boxes[child];
    if (!ballot(is_closer(distance_to_box<Norm>(query, box), box.lowest_index, best, best_index))) continue;
    if (layer > 0) {
      boxes -= boxes_on(--layer, target_capacity);
      node = child;
      open();
      continue;
    }
#pragma unroll 8
    for (int member = 0; member < kWarp; ++member) {
      const Point<T> target = targets[child * kWarp + member];
      T away = distance_between<Norm>(query, target);
      for (int axis = 3; kMoreDims && axis < to.dims; ++axis) {
        away = Norm::add(away, from[query.index][axis] - to[target.index][axis]);
      }
      if (is_closer(away, target.index, best, best_index)) best = away, best_index = target.index;
    }
    worst = warp_max(best);
  }
  if (position < searched) index[query.index] = best_index;
}

template <typename T, typename Norm>
void search(const NearestJob& job, const Resources& resources) {
  const Forest<T> forest = build_forest<T>(job.pairs.each_cloud_once(), resources);
  const Both<int> leaves = runs_wanted(job.pairs, kWarp, job.index);
  launch(job.pairs.dims > 3 ? walk_trees<T, Norm, true> : walk_trees<T, Norm, false>,
         grid_of_threads(flat_count(job.pairs, leaves) * kWarp, kThreads, sizeof(Path<T>)), resources, job,
         forest, leaves);
}

}  // namespace flemme::cuda::indexed
