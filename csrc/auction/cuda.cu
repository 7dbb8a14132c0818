// The auction on a GPU: a fixed sequence of launches, each of which returns at once for a pair that is done.
#include "auction/cuda/kd_order.cuh"
#include "auction/cuda/shortcuts.cuh"
#include "auction/cuda/solver.cuh"
#include "backends/cuda.cuh"

namespace flemme::cuda {
namespace {

// Work is counted roughly, in cycles of one block. A launch pauses after some 0.1 s of it, because a
// display's watchdog ends the process whose kernel runs for seconds.
constexpr float kWorkPerLaunch = 2e8;
// What the default budget allows. The last launch of a stage does not pause, so any further work is still
// done.
constexpr float kMostWorkPerPoint = 1e5, kMostLaunches = 4096;
// With fewer, a block waits longer at the cluster's barriers than it works.
constexpr int kLeastPointsPerBlock = 1024, kLeastPointsPerBlockOnChip = 64;

struct Workspace {
  Pyramids pyramids;
  Outcome outcome;
  Arena rest;  // the stages run one after another, so all their arrays start here

  static Workspace lay_out(const Pairs& pairs, Arena& arena) {
    const Pyramids pyramids = Pyramids::lay_out(pairs, arena);
    const Workspace workspace{pyramids, Outcome::lay_out(pyramids.capacity, pairs.batch, arena), arena};
    workspace.stage<double, false>(pairs, kFloat64Stage, pyramids.capacity, arena);  // the largest
    return workspace;
  }

  // Also gives the shared memory that it needs.
  template <typename Real, bool kOnChip>
  std::pair<Stage<Real, kOnChip>, size_t> stage(const Pairs& pairs, int number, int size,
                                                Arena& arena) const {
    Arena shared;
    const auto arrays = Arrays<Real, kOnChip>::lay_out(size, pyramids.dims, pairs.batch, arena, shared);
    return {{number, kInfinity<float>, outcome, arrays}, shared.used()};
  }
};

// Returns false if the level does not fit in shared memory.
template <typename Real>
bool run_on_chip(const AuctionJob& job, Workspace workspace, int number, int size,
                 const Resources& resources) {
  const auto [stage, shared] = workspace.stage<Real, true>(job.pairs, number, size, workspace.rest);
  if (workspace.pyramids.dims != 3 || shared > size_t(shared_limit())) return false;
  const auto kernel = run_auction<Real, 3, true>;
  const Grid grid =
      grid_of_clusters(kernel, {job.pairs.batch, kThreads, shared}, size / kLeastPointsPerBlockOnChip);
  launch(kernel, grid, resources, job, workspace.pyramids, stage);
  return true;
}

template <typename Real>
void run_stage(const AuctionJob& job, Workspace workspace, int number, int size, const Resources& resources) {
  if (run_on_chip<Real>(job, workspace, number, size, resources)) return;
  auto [stage, shared] = workspace.stage<Real, false>(job.pairs, number, size, workspace.rest);
  const int dims = workspace.pyramids.dims;
  const auto kernel = dims == 3 ? run_auction<Real, 3, false> : run_auction<Real, kAnyDims, false>;
  const Grid grid =
      grid_of_clusters(kernel, {job.pairs.batch, kThreads, shared}, size / kLeastPointsPerBlock);
  // A multiprocessor runs its blocks one after another, and a distance takes longer with more axes.
  const float slowdown = float(divide_up<int64_t>(grid.blocks, multiprocessors())) * dims / 3;
  const float allowance = kWorkPerLaunch / slowdown, most_work = kMostWorkPerPoint * size / grid.cluster;
  for (int left = int(lesser(most_work / allowance, kMostLaunches)); left >= 0; --left) {
    stage.allowance = left ? allowance : kInfinity<float>;
    launch(kernel, grid, resources, job, workspace.pyramids, stage);
  }
}

template <typename T>
void build_levels(const AuctionJob& job, const Pyramids& pyramids, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  sort_along_curve(pairs, pyramids.order, resources);
  find_twins(pairs, pyramids.order, pyramids.points, resources);
  launch(take_shortcuts<T>, {pairs.batch, kShortcutThreads, sizeof(double[kWarp])}, resources, job, pyramids);
  launch(split_runs<T>, grid_of_runs(pairs, pyramids), resources, pairs, pyramids);
  launch(coarsen_clouds, {2 * pairs.batch, kCoarseningThreads, sizeof(double[kWarp])}, resources, pyramids);
}

// A thread per entry of the sparse plan, which for equal sizes only restates the permutation.
template <typename T>
__global__ void write_plan(AuctionJob job) {
  const int64_t capacity = plan_capacity(job.pairs.sides.x.capacity, job.pairs.sides.y.capacity);
  const int64_t entry = thread_in_grid(), sample = entry / capacity, point = entry % capacity;
  if (sample >= job.pairs.batch) return;
  const int size = job.verdict[sample] == Verdict::kInvalid ? 0 : job.pairs.cloud<T>(sample, 0).size;
  job.plan.source[entry] = point < size ? point : -1;
  job.plan.target[entry] = point < size ? job.index[sample * job.pairs.sides.x.capacity + point] : -1;
  static_cast<T*>(job.plan.mass)[entry] = point < size ? T(1.0 / size) : 0;
}

}  // namespace

void auction(const AuctionJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  const Workspace workspace =
      in_workspace(resources, [&](Arena& arena) { return Workspace::lay_out(pairs, arena); });
  const int capacity = workspace.pyramids.capacity;
  with_coordinate_type(pairs, [&](auto scalar) {
    using T = decltype(scalar);
    build_levels<T>(job, workspace.pyramids, resources);
    for (int level = coarsest_level(capacity); level >= 0; --level) {
      int size = capacity;
      for (int finer = 0; finer < level; ++finer) size = coarser_size(size);
      run_stage<float>(job, workspace, level, size, resources);
    }
    run_stage<double>(job, workspace, kFloat64Stage, capacity, resources);
    if (!job.plan.mass) return;
    const int64_t entries = pairs.batch * plan_capacity(pairs.sides.x.capacity, pairs.sides.y.capacity);
    launch(write_plan<T>, grid_of_threads(entries, 256), resources, job);
  });
}

}  // namespace flemme::cuda
