// Clusters: blocks that the hardware runs at the same time, so that they can meet at a barrier.
//
// They came with sm_90. On older cards, and in an ordinary launch, every block is a cluster of its own.
#pragma once

#include "cuda/device.cuh"

namespace flemme::cuda {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900

#define FLEMME_SPECIAL_REGISTER(function, name)   \
  FLEMME_DEVICE int function() {                  \
    int value;                                    \
    asm("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                 \
  }

FLEMME_SPECIAL_REGISTER(cluster_in_grid, "clusterid.x")
FLEMME_SPECIAL_REGISTER(block_in_cluster, "cluster_ctarank")
FLEMME_SPECIAL_REGISTER(blocks_per_cluster, "cluster_nctarank")

#undef FLEMME_SPECIAL_REGISTER

// Afterwards each thread sees what the others wrote before it. A lone block's barrier keeps its L1 cache.
FLEMME_DEVICE void sync_cluster() {
  if (blocks_per_cluster() == 1) return __syncthreads();
  asm volatile("barrier.cluster.arrive;" ::: "memory");
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

#else

FLEMME_DEVICE int cluster_in_grid() { return blockIdx.x; }
FLEMME_DEVICE int block_in_cluster() { return 0; }
FLEMME_DEVICE int blocks_per_cluster() { return 1; }
FLEMME_DEVICE void sync_cluster() { __syncthreads(); }

#endif

}  // namespace flemme::cuda
