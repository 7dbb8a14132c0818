// Sorts each run of the curve's order again, as a k-d tree, and writes the first level.
//
// The curve jumps where it leaves a surface, which gives long boxes and loose centroids. With leaves that are
// cut at medians, a search scans half as many, and the coarse levels' prices save a fifth of the bids.
#pragma once

#include "auction/cuda/levels.cuh"

namespace flemme::cuda {

// A thread holds the points of one centroid.
inline constexpr int kSplitThreads = 1024, kSplitRun = kSplitThreads * kCoarsening;

struct SplitMemory {
  // A point's coordinate on its cell's widest axis, above its place in the run. So no two are equal.
  unsigned keys[kSplitRun];
  int points[kSplitRun];
  float extremes[2][kSplitThreads / kWarp];
};

// The least value among the threads of a cell, whose number is a power of two.
FLEMME_DEVICE float least_in_cell(float value, int threads, float* per_warp) {
  for (int step = lesser(threads, kWarp) / 2; step; step /= 2)
    value = lesser(value, from_partner(value, step));
  if (threads <= kWarp) return value;
  if (lane() == 0) per_warp[warp_in_block()] = value;
  __syncthreads();
  const int warps = threads / kWarp;
  return warp_min(per_warp[(warp_in_block() & -warps) + lane() % warps]);
}

// A bitonic sort of each cell. Keys from `count` on are taken to be the greatest, so they stay where they
// are.
FLEMME_DEVICE void sort_cells(unsigned* keys, int count, int cell) {
  for (int run = 2; run <= cell; run *= 2) {
    for (int step = run / 2; step; step /= 2) {
      // A warp's pairs cover the same keys for as long as the steps are this short.
      run == 2 || (run > 2 * kWarp && step >= kWarp) ? __syncthreads() : __syncwarp();
      for (int pair = thread_in_block(); pair < count / 2 + step; pair += blockDim.x) {
        const int low = pair + (pair & -step), high = step == run / 2 ? low ^ (run - 1) : low + step;
        if (high >= count) continue;
        const unsigned a = keys[low], b = keys[high];
        keys[low] = lesser(a, b), keys[high] = greater(a, b);
      }
    }
  }
  __syncthreads();
}

// A block per run. Each pass sorts every cell along its widest axis, after which its halves are the cells.
template <typename T>
__global__ void __launch_bounds__(kSplitThreads, 1) split_runs(Pairs pairs, Pyramids pyramids) {
  const int runs = divide_up(pyramids.capacity, kSplitRun);
  const Place at = place_of(blockIdx.x, {runs, runs});
  if (pyramids.progress[at.sample].stage == kNoStage) return;
  const Level level = pyramids.level(at.sample, 0);
  const int begin = at.item * kSplitRun, count = lesser(kSplitRun, level.size - begin);
  if (count <= 0) return;
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  int* const kept = pyramids.kept(pairs, at.sample, at.side) + begin;
  SplitMemory& memory = shared<SplitMemory>();
  const auto write_level = [&](int place, int point) {
    for (int axis = 0; axis < level.dims; ++axis)
      level.point(at.side, begin + place)[axis] = pyramids.normalised(at.sample, cloud, point, axis);
  };
  for (int i = thread_in_block(); i < count; i += blockDim.x)
    write_level(i, memory.points[i] = kept[i]), memory.keys[i] = i;
  __syncthreads();

  const int first = thread_in_block() * kCoarsening;
  const auto place_in_run = [&](int i) { return int(memory.keys[lesser(i, count - 1)] % kSplitRun); };
  // A level that has no coarser one fits in a few leaves, which every search scans.
  for (int cell = level.size > kCoarsestSize ? blockDim.x * kCoarsening : 0; cell > kCoarsening; cell /= 2) {
    int own[kCoarsening];
    for (int k = 0; k < kCoarsening; ++k) own[k] = place_in_run(first + k);
    const double* const origin = level.point(at.side, begin + place_in_run(first & -cell));
    float widest = -1, share[kCoarsening];
    for (int axis = 0; axis < cloud.dims; ++axis) {
      float along[kCoarsening], low = kInfinity<float>, high = -kInfinity<float>;
      for (int k = 0; k < kCoarsening; ++k) {
        along[k] = float(level.point(at.side, begin + own[k])[axis] - origin[axis]);
        low = lesser(low, along[k]), high = greater(high, along[k]);
      }
      low = least_in_cell(low, cell / kCoarsening, memory.extremes[0]);
      const float width = -least_in_cell(-high, cell / kCoarsening, memory.extremes[1]) - low;
      if (width <= widest) continue;
      widest = width;
      const float scale = 1 / greater(width, kSmallest<float>);
      for (int k = 0; k < kCoarsening; ++k) share[k] = (along[k] - low) * scale;
    }
    __syncthreads();
    for (int k = 0; k < kCoarsening && first + k < count; ++k)
      memory.keys[first + k] = unsigned(share[k] * (kLargest<unsigned> / kSplitRun - 1)) * kSplitRun + own[k];
    sort_cells(memory.keys, count, cell);
  }
  for (int i = thread_in_block(); i < count; i += blockDim.x)
    write_level(i, kept[i] = memory.points[place_in_run(i)]);
}

// Small clouds get as few threads as hold them.
inline Grid grid_of_runs(const Pairs& pairs, const Pyramids& pyramids) {
  const int capacity = pyramids.capacity;
  int threads = kWarp;
  while (threads < kSplitThreads && threads * kCoarsening < capacity) threads *= 2;
  return {pairs.batch * 2 * divide_up(capacity, kSplitRun), threads, sizeof(SplitMemory)};
}

}  // namespace flemme::cuda
