// Kernels with known faults, which show that the emulator can fail, and sound ones that resemble them.
// Each takes 64 numbers and runs as 64 threads, with dynamic shared memory for 64 numbers.

#define KERNEL(name) extern "C" __global__ void name(int* numbers)

constexpr int kThreads = 64;
constexpr unsigned kAll = 0xffffffff, kLowHalf = 0x0000ffff;

extern __shared__ int staged[];

__device__ int own() { return threadIdx.x; }
__device__ int mirror() { return kThreads - 1 - own(); }
__device__ int neighbour() { return own() ^ 1; }

// Starts with every number in shared memory, so that a fault after it is not also an unwritten read.
__device__ void stage(const int* numbers) {
  staged[own()] = numbers[own()];
  __syncthreads();
}

KERNEL(reverse) {
  stage(numbers);
  numbers[own()] = staged[mirror()];
}

// Bounds and alignment.

KERNEL(write_past_shared) { staged[own() + 1] = numbers[own()]; }
KERNEL(write_past_global) { numbers[own() + 1] = 0; }
KERNEL(read_before_global) { staged[own()] = numbers[own() - 1]; }
KERNEL(read_misaligned) {
  staged[own()] = *reinterpret_cast<int*>(reinterpret_cast<char*>(numbers) + own() % 2);
}
KERNEL(write_misaligned_vector) { *reinterpret_cast<int4*>(numbers + 2) = make_int4(own(), 1, 2, 3); }

KERNEL(read_past_local) {
  int mine[8];
  for (int i = 0; i < 8; ++i) mine[i] = numbers[i];
  staged[own()] = mine[numbers[8]];
}

// Unwritten memory.

KERNEL(read_unwritten_shared) {
  if (own()) staged[own()] = numbers[own()];
  __syncthreads();
  numbers[own()] = staged[mirror()];
}

KERNEL(read_what_another_block_left_in_shared) {
  if (atomicAdd(numbers + own(), kThreads) < kThreads) {
    staged[own()] = 1;
  } else {
    atomicAdd(numbers + own(), staged[own()]);
  }
}

KERNEL(write_all_but_the_first) {
  if (own()) numbers[own()] = own();
}

// Races.

__device__ void exchange(int* numbers, int* through, int partner, void (*barrier)()) {
  stage(numbers);
  through[own()] += 1;
  barrier();
  const int taken = through[partner];
  __syncthreads();
  numbers[own()] = taken;
}

__device__ void no_barrier() {}
__device__ void warp_barrier() { __syncwarp(); }
__device__ void vote() { __any_sync(kAll, true); }
__device__ void half_warp_barrier() { __syncwarp(own() % 32 < 16 ? kLowHalf : ~kLowHalf); }

KERNEL(race_in_a_warp) { exchange(numbers, staged, neighbour(), no_barrier); }
KERNEL(race_in_a_warp_in_global) { exchange(numbers, numbers, neighbour(), no_barrier); }
KERNEL(race_across_a_vote) { exchange(numbers, staged, neighbour(), vote); }
KERNEL(race_between_half_warps) { exchange(numbers, staged, own() ^ 16, half_warp_barrier); }
KERNEL(race_between_warps) { exchange(numbers, staged, mirror(), warp_barrier); }
KERNEL(race_between_warps_in_global) { exchange(numbers, numbers, mirror(), warp_barrier); }
KERNEL(exchange_in_a_warp) { exchange(numbers, staged, neighbour(), warp_barrier); }
KERNEL(exchange_in_half_warps) { exchange(numbers, staged, neighbour(), half_warp_barrier); }

KERNEL(race_of_a_write_after_reads) {
  stage(numbers);
  numbers[own()] = staged[0];
  if (own() == 0) staged[0] = -1;
}

KERNEL(race_of_writes) { numbers[own() / 2] = own(); }
KERNEL(race_of_halves) { reinterpret_cast<short*>(numbers)[own() / 2] = own(); }

KERNEL(race_of_a_word_with_its_byte) {
  if (own() == 0) numbers[0] = 1;
  if (own() == 1) reinterpret_cast<char*>(numbers)[3] = 1;
}

KERNEL(race_of_a_read_with_an_atomic) { staged[own()] = own() ? atomicAdd(numbers, 1) : numbers[0]; }
KERNEL(write_neighbouring_halves) { reinterpret_cast<short*>(numbers)[own()] = own(); }
KERNEL(write_neighbouring_bytes) { reinterpret_cast<char*>(numbers)[own()] = own(); }

// Clusters. Each block adds one to the half of the numbers that its rank names, and then doubles the other
// half.

__device__ void cluster_barrier() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

__device__ void swap_halves(int* numbers, void (*barrier)()) {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  staged[own()] = 1 + rank;
  if (own() / 32 == rank) numbers[own()] += 1;
  barrier();
  if (own() / 32 != rank) numbers[own()] *= 2 * staged[mirror()] / (1 + rank);
}

KERNEL(exchange_in_a_cluster) { swap_halves(numbers, cluster_barrier); }
KERNEL(race_in_a_cluster) {
  swap_halves(numbers, [] { __syncthreads(); });
}

KERNEL(blocks_in_different_barriers) {
  if (blockIdx.x) {
    cluster_barrier();
    numbers[own()] = 0;
  } else {
    staged[own()] = numbers[own()];
    asm volatile("barrier.cluster.arrive;\n barrier.cluster.wait;" ::: "memory");
  }
}

// Barriers and masks.

KERNEL(deadlock) {
  if (own() == 0) __syncwarp();
  __syncthreads();
  numbers[own()] = 0;
}

KERNEL(warps_in_different_barriers) {
  if (own() < 32) {
    numbers[own()] = __syncthreads_count(1);
  } else {
    __syncthreads();
  }
}

KERNEL(barrier_after_some_have_returned) {
  if (own() >= 40) return;
  stage(numbers);
  numbers[own()] = staged[39 - own()];
}

KERNEL(lane_missing_from_its_mask) { numbers[own()] = __ballot_sync(kLowHalf, true); }
KERNEL(masks_that_differ) { numbers[own()] = __ballot_sync(own() % 32 < 16 ? kLowHalf : kAll, true); }

KERNEL(shuffle_from_outside_the_mask) {
  if (own() < 16) numbers[own()] = __shfl_sync(kLowHalf, own(), 20);
}

KERNEL(trap) {
  if (numbers[own()] == 37) __trap();
}

extern "C" __global__ void __launch_bounds__(kThreads / 2) bounded(int* numbers) { numbers[own()] = 0; }

// These write down the order in which they ran, counting in the first number.

KERNEL(order_of_blocks) {
  if (own() == 0) numbers[1 + blockIdx.x] = atomicAdd(numbers, 1);
}

KERNEL(order_of_warps) {
  if (own() % 32 == 0) numbers[1 + own() / 32] = atomicAdd(numbers, 1);
}

KERNEL(order_in_an_atomic) {
  if (own() < 2) numbers[1 + own()] = atomicAdd(numbers, 1);
}

KERNEL(order_of_divergent_lanes) {
  if (own() == 0) numbers[1] = atomicInc(reinterpret_cast<unsigned*>(numbers), kThreads);
  if (own() == 1) numbers[2] = atomicAdd(numbers, 1);
}
