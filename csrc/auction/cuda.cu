#include "auction/cuda/solver.cuh"
#include "cuda/backend.cuh"

namespace flemme::cuda {
namespace {

// A thread per entry of the sparse plan, which for equal sizes only restates the permutation.
template <typename T>
__global__ void write_plan(AuctionJob job, Pyramids pyramids) {
  const int64_t capacity = plan_capacity(job.pairs.sides.x.capacity, job.pairs.sides.y.capacity);
  const int64_t entry = thread_in_grid(), sample = entry / capacity, point = entry % capacity;
  if (sample >= job.pairs.batch) return;
  const int size = pyramids.progress[sample].size;
  job.plan.source[entry] = point < size ? point : -1;
  job.plan.target[entry] = point < size ? job.index[sample * job.pairs.sides.x.capacity + point] : -1;
  static_cast<T*>(job.plan.mass)[entry] = point < size ? T(1.0 / size) : 0;
}

struct Footprint {
  size_t shared, workspace;
};

template <typename Real>
Footprint footprint(const Pyramids& pyramids, size_t shared_limit) {
  Arena near, far;
  near.take<Block<Real>>(1);
  Arrays<Real>::lay_out(pyramids.capacity, pyramids.dims, near, shared_limit, far);
  return {near.used(), far.used()};
}

template <typename Real>
void run_stage(const AuctionJob& job, const Pyramids& pyramids, Stage stage, const Resources& resources) {
  launch(pyramids.dims == 3 ? run_auction<Real, 3> : run_auction<Real, kAnyDims>,
         {job.pairs.batch, kThreads, footprint<Real>(pyramids, stage.shared_limit).shared}, resources, job,
         pyramids, stage);
}

}  // namespace

void auction(const AuctionJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  Stage stage{nullptr, 0, size_t(shared_limit())};
  const Pyramids pyramids = in_workspace(resources, [&](Arena& arena) {
    const Pyramids laid_out = Pyramids::lay_out(pairs, arena);
    stage.bytes_per_pair = greater(footprint<float>(laid_out, stage.shared_limit).workspace,
                                   footprint<double>(laid_out, stage.shared_limit).workspace);
    stage.workspace = arena.take<char>(pairs.batch * stage.bytes_per_pair);
    return laid_out;
  });
  sort_along_curve(pairs, pyramids.order, resources);
  with_coordinate_type(pairs, [&](auto scalar) {
    using T = decltype(scalar);
    launch(build_levels<T>, {pairs.batch, kLevelThreads, sizeof(double[kWarp])}, resources, job, pyramids);
    run_stage<float>(job, pyramids, stage, resources);
    run_stage<double>(job, pyramids, stage, resources);
    if (!job.plan.mass) return;
    const int64_t entries = pairs.batch * plan_capacity(pairs.sides.x.capacity, pairs.sides.y.capacity);
    launch(write_plan<T>, grid_of_threads(entries, 256), resources, job, pyramids);
  });
}

}  // namespace flemme::cuda
