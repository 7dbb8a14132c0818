#include "backends/cuda.cuh"
#include "cuda/launch.cuh"
#include "mean_cost/rules.h"

namespace flemme::cuda {
namespace {

constexpr int kSumThreads = 1024;
// Up to this many points a cloud, the value takes one launch.
constexpr int kChunk = 4 * kSumThreads;
constexpr int kThreads = 256;

// A block sums one chunk of a sample's points, in both directions.
template <typename T, int kDims>
__global__ void __launch_bounds__(kSumThreads, 1) sum_costs(MeanCostJob job, int chunks, double* sums) {
  const Place at = place_of(blockIdx.x, {chunks, 0});
  double sum = 0;
  for (int side = 0; side < 2; ++side) {
    if (!job.partners.index[side]) continue;
    const Direction<T, kDims> direction(job.partners, at.sample, side);
    const int capacity = job.partners.pairs.sides[side].capacity,
              end = lesser(capacity, (at.item + 1) * kChunk);
    for (int point = at.item * kChunk + thread_in_block(); point < end; point += kSumThreads) {
      const T term = direction.term(point);
      if (job.terms[side]) static_cast<T*>(job.terms[side])[at.sample * capacity + point] = term;
      sum += term * direction.weight();
    }
  }
  sum = block_sum(sum, shared<double[kWarp]>());
  if (thread_in_block()) return;
  if (chunks > 1) {
    sums[blockIdx.x] = sum;
  } else {
    static_cast<T*>(job.value)[at.sample] = T(sum);
  }
}

// A warp adds up the chunks of one sample.
template <typename T>
__global__ void sum_chunks(const double* sums, int chunks, T* value) {
  double sum = 0;
  for (int chunk = lane(); chunk < chunks; chunk += kWarp) sum += sums[int64_t(blockIdx.x) * chunks + chunk];
  sum = warp_sum(sum);
  if (lane() == 0) value[blockIdx.x] = T(sum);
}

// A thread owns one point, and writes the gradient of that point's own term.
template <typename T, int kDims>
__global__ void __launch_bounds__(kThreads, 4) write_own_terms(MeanCostGradientJob job, Both<int> blocks) {
  const Place at = place_of(blockIdx.x, blocks);
  const int capacity = job.partners.pairs.sides[at.side].capacity,
            point = at.item * kThreads + thread_in_block();
  if (point >= capacity) return;
  const Direction<T, kDims> direction(job.partners, at.sample, at.side);
  T* const row = static_cast<T*>(job.gradient[at.side]) + (at.sample * capacity + point) * direction.dims();
  if (point < direction.terms()) {
    direction.differentiate(point, static_cast<const T*>(job.upstream)[at.sample],
                            [&](int axis, T part) { row[axis] = part; });
  } else {
    for (int axis = 0; axis < direction.dims(); ++axis) row[axis] = direction.idle_gradient(point);
  }
}

// A thread owns one point, and adds its term's gradient to the partner's. The additions have no fixed order.
template <typename T, int kDims>
__global__ void __launch_bounds__(kThreads) add_to_partners(MeanCostGradientJob job, Both<int> blocks) {
  const Place at = place_of(blockIdx.x, blocks);
  const Direction<T, kDims> direction(job.partners, at.sample, at.side);
  const int capacity = job.partners.pairs.sides[1 - at.side].capacity,
            point = at.item * kThreads + thread_in_block();
  if (point >= direction.terms()) return;
  T* const row = static_cast<T*>(job.gradient[1 - at.side]) +
                 (at.sample * capacity + direction.partner(point)) * direction.dims();
  direction.differentiate(point, static_cast<const T*>(job.upstream)[at.sample],
                          [&](int axis, T part) { atomicAdd(&row[axis], -part); });
}

}  // namespace

void mean_cost(const MeanCostJob& job, const Resources& resources) {
  const Pairs& pairs = job.partners.pairs;
  const int chunks = divide_up(pairs.largest_capacity(), kChunk);
  double* const sums =
      chunks > 1 ? static_cast<double*>(resources.workspace(pairs.batch * chunks * sizeof(double))) : nullptr;
  with_layout(pairs, [&](auto scalar, auto dims) {
    using T = decltype(scalar);
    launch(sum_costs<T, decltype(dims)::value>, {pairs.batch * chunks, kSumThreads, sizeof(double[kWarp])},
           resources, job, chunks, sums);
    if (sums)
      launch(sum_chunks<T>, {pairs.batch, kWarp}, resources, sums, chunks, static_cast<T*>(job.value));
  });
}

void mean_cost_gradient(const MeanCostGradientJob& job, const Resources& resources) {
  const Pairs& pairs = job.partners.pairs;
  const Both<int> own = runs_wanted(pairs, kThreads, job.gradient),
                  terms = runs_wanted(pairs, kThreads, job.partners.index);
  const Both<int> scattered{job.gradient.y ? terms.x : 0, job.gradient.x ? terms.y : 0};
  with_layout(pairs, [&](auto scalar, auto dims) {
    using T = decltype(scalar);
    constexpr int kDims = decltype(dims)::value;
    launch(write_own_terms<T, kDims>, {flat_count(pairs, own), kThreads}, resources, job, own);
    if (scattered.x || scattered.y) {
      launch(add_to_partners<T, kDims>, {flat_count(pairs, scattered), kThreads}, resources, job, scattered);
    }
  });
}

}  // namespace flemme::cuda
