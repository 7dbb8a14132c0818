// A pair of clouds as the auction sees it: sorted, normalised, and summarised at coarser scales.
#pragma once

#include "auction/schedule.h"
#include "cuda/curve_order.cuh"

namespace flemme::cuda {

// A block has a pair to itself, and as many bidders at a time as it has warps, which one warp can survey.
inline constexpr int kThreads = kWarp * kWarp;
// Half as many build the levels, whose float64 sums need more registers each.
inline constexpr int kLevelThreads = kThreads / 2;
inline constexpr int kMostLevels = 13;  // for 2^30 points

// What one pair's kernels hand on to each other, besides its arrays.
struct Progress {
  bool is_pending;
  int size, coarsest;
  double extent;
  Both<double> spread[kMostLevels];
  Schedule schedule;
};

struct Level {
  double* coordinates;  // the bidders', then the targets'
  int size, dims;

  FLEMME_DEVICE double* point(int side, int i) const {
    return coordinates + (int64_t(side) * size + i) * dims;
  }
  FLEMME_DEVICE Level coarser() const { return {point(2, 0), coarser_size(size), dims}; }
};

struct Pyramids {
  CurveOrder order;
  Progress* progress;
  double* coordinates;
  int capacity;  // points per cloud
  int dims;      // at least 3: fewer are padded with zeros

  static Pyramids lay_out(const Pairs& pairs, Arena& arena) {
    Pyramids pyramids{CurveOrder::lay_out(pairs, arena), arena.take<Progress>(pairs.batch), nullptr,
                      lesser(pairs.sides.x.capacity, pairs.sides.y.capacity), greater(pairs.dims, 3)};
    pyramids.coordinates = arena.take<double>(pairs.batch * pyramids.numbers_per_pair());
    return pyramids;
  }

  FLEMME_INLINE int64_t numbers_per_pair() const {
    return int64_t(capacity + capacity / (kCoarsening - 1) + kMostLevels) * 2 * dims;
  }

  FLEMME_DEVICE Level level(int64_t sample, int size, int which) const {
    Level level{coordinates + sample * numbers_per_pair(), size, dims};
    while (which--) level = level.coarser();
    return level;
  }
};

// Writes the centred clouds and returns their extent, by which they are divided.
template <typename T>
FLEMME_DEVICE double normalise(Both<Cloud<T>> clouds, Both<const int*> order, Level level, double* partial) {
  Diagonal diagonal;
  for (int axis = 0; axis < level.dims; ++axis) {
    const auto coordinate = [&](int side, int i) {
      return axis < clouds.x.dims ? double(clouds[side][order[side][i]][axis]) : 0;
    };
    double low = kInfinity<double>, high = -kInfinity<double>;
    for (int i = thread_in_block(); i < level.size; i += kLevelThreads) {
      for (int side = 0; side < 2; ++side)
        low = lesser(low, coordinate(side, i)), high = greater(high, coordinate(side, i));
    }
    low = block_min(low, partial), high = -block_min(-high, partial);
    const double centre = diagonal.add_axis(low, high);
    for (int i = thread_in_block(); i < level.size; i += kLevelThreads) {
      for (int side = 0; side < 2; ++side) level.point(side, i)[axis] = coordinate(side, i) - centre;
    }
  }
  const double extent = diagonal.length();
  __syncthreads();
  for (int64_t i = thread_in_block(); i < int64_t(2) * level.size * level.dims; i += kLevelThreads)
    level.coordinates[i] /= extent;
  __syncthreads();
  return extent;
}

// Writes one side of the next level, and returns the RMS distance of the points from their centroids.
FLEMME_DEVICE double coarsen(Level fine, int side, double* partial) {
  const Level coarse = fine.coarser();
  double spread = 0;
  for (int k = thread_in_block(); k < coarse.size; k += kLevelThreads) {
    const int begin = k * kCoarsening;
    spread += write_centroid(fine.point(side, begin), lesser(kCoarsening, fine.size - begin), fine.dims,
                             coarse.point(side, k));
  }
  return root(block_sum(spread, partial) / fine.size);
}

// A block per pair. Settles invalid pairs and shuffles, and builds the levels of the others.
template <typename T>
__global__ void __launch_bounds__(kLevelThreads, 1) build_levels(AuctionJob job, Pyramids pyramids) {
  const Pairs& pairs = job.pairs;
  const int64_t sample = blockIdx.x;
  const Both<Cloud<T>> clouds{pairs.cloud<T>(sample, 0), pairs.cloud<T>(sample, 1)};
  const Both<const int*> order{pyramids.order.of(pairs, sample, 0), pyramids.order.of(pairs, sample, 1)};
  const int size =
      pyramids.order.is_valid(pairs, sample) && clouds.x.size == clouds.y.size ? clouds.x.size : 0;
  double* const partial = shared<double[kWarp]>();

  int64_t* const index = job.index + sample * pairs.sides.x.capacity;
  for (int i = size + thread_in_block(); i < pairs.sides.x.capacity; i += kLevelThreads) index[i] = -1;
  bool differs = false;
  for (int i = thread_in_block(); i < size; i += kLevelThreads) {
    index[order.x[i]] = order.y[i];
    for (int axis = 0; axis < pairs.dims; ++axis)
      differs |= clouds.x[order.x[i]][axis] != clouds.y[order.y[i]][axis];
  }
  const bool is_pending = block_sum(differs, partial) > 0;
  Progress& progress = pyramids.progress[sample];
  if (thread_in_block() == 0) {
    progress.is_pending = is_pending;
    progress.size = size;
    static_cast<T*>(job.lower_bound)[sample] = size ? 0 : kNaN<T>;
    job.verdict[sample] = size ? Verdict::kConverged : Verdict::kInvalid;
  }
  if (!is_pending) return;

  Level level = pyramids.level(sample, size, 0);
  const double extent = normalise(clouds, order, level, partial);
  int coarsest = 0;
  for (; level.size > kCoarsestSize; level = level.coarser()) {
    const Both<double> spread{coarsen(level, 0, partial), coarsen(level, 1, partial)};
    ++coarsest;
    if (thread_in_block() == 0) progress.spread[coarsest] = spread;
  }
  if (thread_in_block() == 0)
    progress.spread[0] = {0, 0}, progress.coarsest = coarsest, progress.extent = extent;
}

}  // namespace flemme::cuda
