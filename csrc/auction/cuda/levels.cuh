// A pair of clouds as the auction sees it: sorted, normalised, and summarised at coarser scales.
#pragma once

#include "auction/cuda/progress.cuh"
#include "cuda/curve_order.cuh"

namespace flemme::cuda {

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
  int* points;  // per point of both clouds: first its twin, and then the indices of the points on level 0
  Progress* progress;
  double* centres;  // per pair, of the box around it
  double* coordinates;
  int capacity;  // points per cloud
  int dims;      // at least 3: fewer are padded with zeros

  static Pyramids lay_out(const Pairs& pairs, Arena& arena) {
    Pyramids pyramids{CurveOrder::lay_out(pairs, arena, CurveOrder::kForMatching),
                      arena.take<int>(flat_count(pairs, runs_of(pairs, 1))),
                      arena.take<Progress>(pairs.batch),
                      arena.take<double>(pairs.batch * pairs.dims),
                      nullptr,
                      lesser(pairs.sides.x.capacity, pairs.sides.y.capacity),
                      greater(pairs.dims, 3)};
    pyramids.coordinates = arena.take<double>(pairs.batch * pyramids.numbers_per_pair());
    return pyramids;
  }

  FLEMME_INLINE int64_t numbers_per_pair() const {
    return int64_t(capacity + capacity / (kCoarsening - 1) + kMostLevels) * 2 * dims;
  }

  FLEMME_DEVICE int* kept(const Pairs& pairs, int64_t sample, int side) const {
    return points + flat_index(sample, side, runs_of(pairs, 1));
  }

  template <typename T>
  FLEMME_DEVICE double normalised(int64_t sample, Cloud<T> cloud, int point, int axis) const {
    if (axis >= cloud.dims) return 0;
    return (cloud[point][axis] - centres[sample * cloud.dims + axis]) / progress[sample].extent;
  }

  FLEMME_DEVICE Level level(int64_t sample, int which) const {
    Level level{coordinates + sample * numbers_per_pair(), progress[sample].size, dims};
    while (which--) level = level.coarser();
    return level;
  }
};

inline constexpr int kCoarseningThreads = 1024;

// Writes one side of the next level, and returns the RMS distance of the points from their centroids.
FLEMME_DEVICE double coarsen(Level fine, int side) {
  const Level coarse = fine.coarser();
  double spread = 0;
  for (int k = thread_in_block(); k < coarse.size; k += kCoarseningThreads) {
    const int begin = k * kCoarsening;
    spread += write_centroid(fine.point(side, begin), lesser(kCoarsening, fine.size - begin), fine.dims,
                             coarse.point(side, k));
  }
  return root(block_sum(spread, shared<double[kWarp]>()) / fine.size);
}

// A block per cloud, which builds all levels from the first.
static __global__ void __launch_bounds__(kCoarseningThreads, 1) coarsen_clouds(Pyramids pyramids) {
  const int side = blockIdx.x % 2;
  Progress& progress = pyramids.progress[blockIdx.x / 2];
  if (progress.stage == kNoStage) return;
  Level level = pyramids.level(blockIdx.x / 2, 0);
  for (int which = 0; which <= progress.coarsest; ++which) {
    const double spread = which ? coarsen(level, side) : 0;
    if (which) level = level.coarser();
    if (thread_in_block() == 0) (side ? progress.spread[which].y : progress.spread[which].x) = spread;
  }
}

}  // namespace flemme::cuda
