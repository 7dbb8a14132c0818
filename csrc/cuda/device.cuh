// The few device primitives that the kernels use.
#pragma once

#include <cuda_runtime.h>

#include "common/scalar.h"

#define FLEMME_DEVICE __device__ __forceinline__

namespace flemme::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

using Word64 = unsigned long long;  // the type that 64-bit atomics take

FLEMME_DEVICE char* shared_bytes() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}

// The block's dynamic shared memory, whose size the launch gives.
template <typename Layout>
FLEMME_DEVICE Layout& shared() {
  return *reinterpret_cast<Layout*>(shared_bytes());
}

FLEMME_DEVICE int thread_in_block() { return threadIdx.x; }
FLEMME_DEVICE int lane() { return threadIdx.x % kWarp; }
FLEMME_DEVICE int warp_in_block() { return threadIdx.x / kWarp; }
FLEMME_DEVICE int64_t thread_in_grid() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

FLEMME_DEVICE unsigned ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
FLEMME_DEVICE int lowest_bit(unsigned mask) { return __ffs(mask) - 1; }
FLEMME_DEVICE int bits_below(unsigned mask, int position) { return __popc(mask & ((1u << position) - 1)); }

template <typename T>
FLEMME_DEVICE T from_lane(T value, int source) {
  return __shfl_sync(kAllLanes, value, source);
}

template <typename T>
FLEMME_DEVICE T from_partner(T value, int step) {
  return __shfl_xor_sync(kAllLanes, value, step);
}

template <typename T, typename Combine>
FLEMME_DEVICE T warp_reduce(T value, Combine combine) {
  for (int step = kWarp / 2; step; step /= 2) value = combine(value, from_partner(value, step));
  return value;
}

template <typename T>
FLEMME_DEVICE T warp_sum(T value) {
  return warp_reduce(value, [](T a, T b) { return a + b; });
}

// The sum over this lane and those below it.
FLEMME_DEVICE int warp_prefix_sum(int value) {
  for (int step = 1; step < kWarp; step *= 2) {
    const int below = __shfl_up_sync(kAllLanes, value, step);
    if (lane() >= step) value += below;
  }
  return value;
}

template <typename T>
FLEMME_DEVICE T warp_min(T value) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, int>) {
    return __reduce_min_sync(kAllLanes, value);
  } else if constexpr (std::is_same_v<T, float>) {
    // Flipping the magnitude of negative floats orders them as integers, and undoes itself.
    const auto flip = [](int bits) { return bits ^ ((bits >> 31) & 0x7fffffff); };
    return bits_as<float>(flip(warp_min(flip(bits_as<int>(value)))));
  } else
#endif
  {
    return warp_reduce(value, [](T a, T b) { return lesser(a, b); });
  }
}

template <typename T>
FLEMME_DEVICE T warp_max(T value) {
  return -warp_min(-value);
}

// Every thread gets the result, combined in a fixed order. `partial` holds a value per warp.
template <typename Combine>
FLEMME_DEVICE double block_reduce(double value, double identity, double* partial, Combine combine) {
  value = warp_reduce(value, combine);
  __syncthreads();
  if (lane() == 0) partial[warp_in_block()] = value;
  __syncthreads();
  return warp_reduce(lane() < int(blockDim.x) / kWarp ? partial[lane()] : identity, combine);
}

FLEMME_DEVICE double block_sum(double value, double* partial) {
  return block_reduce(value, 0, partial, [](double a, double b) { return a + b; });
}

FLEMME_DEVICE double block_min(double value, double* partial) {
  return block_reduce(value, kInfinity<double>, partial, [](double a, double b) { return lesser(a, b); });
}

// How many threads before this one voted true, and how many in all.
struct BlockRank {
  int before, total;
};

FLEMME_DEVICE BlockRank rank_in_block(bool vote, int* partial) {
  const unsigned votes = ballot(vote);
  __syncthreads();
  if (lane() == 0) partial[warp_in_block()] = __popc(votes);
  __syncthreads();
  const int sums = warp_prefix_sum(lane() < int(blockDim.x) / kWarp ? partial[lane()] : 0);
  return {from_lane(sums, warp_in_block()) - __popc(votes >> lane()), from_lane(sums, kWarp - 1)};
}

}  // namespace flemme::cuda
