// The search through box trees, for large clouds, float64 and more than three coordinates.
#pragma once

#include "nearest/cuda/closest.cuh"
#include "nearest/cuda/point_leaves.cuh"
#include "nearest/cuda/walk.cuh"

namespace flemme::cuda::indexed {

// A warp owns one leaf of queries, and a lane one query. Warps past the end of a cloud only mark its padding.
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

  const auto queries = QueryLeaf<T>::of(forest.points_of(pairs, at.sample, at.side),
                                        forest.boxes_of(pairs, at.sample, at.side), at.item);
  const int other = 1 - at.side;
  const PointLeaves<T, Norm, kMoreDims> targets{queries.own, forest.points_of(pairs, at.sample, other), from,
                                                to};
  const BoxTree<T> tree{forest.boxes_of(pairs, at.sample, other), to.size, pairs.sides[other].capacity};
  Closest<T> closest;
  walk<Norm>(queries, tree, targets, closest, shared<Path<T>>());
  if (position < searched) index[queries.own.index] = closest.index();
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
