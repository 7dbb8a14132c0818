// Checked launches and workspace layout. Nothing here allocates, reads back or waits.
#pragma once

#include <stdexcept>
#include <string>

#include "common/clouds.h"
#include "cuda/device.cuh"

namespace flemme::cuda {

// What to do about an error which means that this build does not suit the machine. Empty for other errors.
std::string remedy_for(cudaError_t status);

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  const std::string remedy = remedy_for(status);
  throw std::runtime_error(std::string("flemme_pc: CUDA error: ") + cudaGetErrorString(status) + "." +
                           (remedy.empty() ? "" : " " + remedy));
}

// While a graph is captured, CUDA refuses calls that a replay would miss, and does not list them. This lifts
// the ban for the calling thread, around set-up whose effect lasts and so needs no replay.
class SetUpScope {
 public:
  SetUpScope() : is_entered_(cudaThreadExchangeStreamCaptureMode(&mode_) == cudaSuccess) {}
  SetUpScope(const SetUpScope&) = delete;
  ~SetUpScope() {
    if (is_entered_) cudaThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
  bool is_entered_;
};

inline int device_attribute(cudaDeviceAttr attribute) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, attribute, device));
  return value;
}

inline int shared_limit() { return device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

inline int multiprocessors() { return device_attribute(cudaDevAttrMultiProcessorCount); }

// Grids have one axis, since the other two stop at 65,535.
struct Grid {
  int64_t blocks;
  int threads;
  size_t shared = 0;
  int cluster = 1;  // blocks in each; see cluster.cuh
};

inline Grid grid_of_threads(int64_t threads, int per_block, size_t shared = 0) {
  return {divide_up(threads, per_block), per_block, shared};
}

// Always to the limit, so that calls from other threads cannot lower it under this one.
inline void allow_shared_memory(const void* kernel, const Grid& grid) {
  if (grid.shared <= 48 * 1024) return;
  const SetUpScope setting_up;
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_limit()));
}

// A grid, as the runtime takes it.
struct LaunchConfiguration : cudaLaunchConfig_t {
  LaunchConfiguration(const Grid& grid, void* on_stream) : cudaLaunchConfig_t{}, cluster_{} {
    gridDim = dim3(unsigned(grid.blocks)), blockDim = dim3(grid.threads), dynamicSmemBytes = grid.shared;
    stream = static_cast<cudaStream_t>(on_stream);
    cluster_.id = cudaLaunchAttributeClusterDimension;
    cluster_.val.clusterDim = {unsigned(grid.cluster), 1, 1};
    attrs = &cluster_, numAttrs = grid.cluster > 1;
  }
  LaunchConfiguration(const LaunchConfiguration&) = delete;

 private:
  cudaLaunchAttribute cluster_;
};

// Turns each block of the grid into a cluster of up to `most`, as large as lets all of them run at once.
template <typename Kernel>
Grid grid_of_clusters(Kernel kernel, Grid grid, int most) {
  constexpr int kPortableCluster = 8, kLargestCluster = 16;
  int size = int(lesser<int64_t>(lesser(most, kLargestCluster), multiprocessors() / grid.blocks));
  if (size < 2) return grid;
  const SetUpScope setting_up;
  const void* entry = reinterpret_cast<const void*>(kernel);
  // A recent card may be running code that was compiled for an older one.
  cudaFuncAttributes compiled;
  check(cudaFuncGetAttributes(&compiled, entry));
  if (compiled.ptxVersion < 90) return grid;
  allow_shared_memory(entry, grid);
  if (size > kPortableCluster &&
      cudaFuncSetAttribute(entry, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) != cudaSuccess) {
    cudaGetLastError();
  }
  for (; size > 1; --size) {
    const Grid larger{grid.blocks * size, grid.threads, grid.shared, size};
    const LaunchConfiguration configuration(larger, nullptr);
    int at_once = 0;
    // A size that the card does not have is an error.
    if (cudaOccupancyMaxActiveClusters(&at_once, entry, &configuration) != cudaSuccess) cudaGetLastError();
    if (at_once >= grid.blocks) return larger;
  }
  return grid;
}

template <typename... Parameters>
void launch(void (*kernel)(Parameters...), Grid grid, const Resources& resources,
            std::common_type_t<Parameters>... arguments) {
  if (grid.blocks > kLargest<int>)
    throw std::length_error("flemme_pc: the batch is too large for one CUDA launch");
  const void* entry = reinterpret_cast<const void*>(kernel);  // CUDA 12.0 takes no function pointer.
  allow_shared_memory(entry, grid);
  void* addresses[] = {&arguments...};
  const LaunchConfiguration configuration(grid, resources.stream);
  check(cudaLaunchKernelExC(&configuration, entry, addresses));
}

inline void set_all_bits(void* begin, void* end, const Resources& resources) {
  check(cudaMemsetAsync(begin, 0xff, static_cast<char*>(end) - static_cast<char*>(begin),
                        static_cast<cudaStream_t>(resources.stream)));
}

// Hands out consecutive arrays of a buffer.
class Arena {
 public:
  FLEMME_INLINE explicit Arena(void* base = nullptr) : base_(reinterpret_cast<uintptr_t>(base)) {}

  template <typename T>
  FLEMME_INLINE T* take(size_t count) {
    const uintptr_t at = base_ + used_;
    used_ += divide_up(count * sizeof(T), kAlignment) * kAlignment;
    return reinterpret_cast<T*>(at);
  }

  FLEMME_INLINE size_t used() const { return used_; }

  static constexpr size_t kAlignment = 128;

 private:
  uintptr_t base_;
  size_t used_ = 0;
};

// Runs `lay_out(arena)` once to learn the size, and again on the call's workspace.
template <typename LayOut>
auto in_workspace(const Resources& resources, LayOut lay_out) {
  Arena measuring;
  lay_out(measuring);
  Arena arena(resources.workspace(measuring.used()));
  return lay_out(arena);
}

// Splits a flat index over (sample, side, item), where each side has its own number of items.
struct Place {
  int64_t sample;
  int side, item;
};

FLEMME_INLINE Place place_of(int64_t flat, Both<int> items) {
  const int both = items.x + items.y;
  // Dividing in 64 bits takes a GPU about a hundred instructions.
  const int64_t sample = flat >> 32 ? flat / both : unsigned(flat) / unsigned(both);
  const int item = int(flat - sample * both), side = item >= items.x;
  return {sample, side, item - side * items.x};
}

FLEMME_INLINE int64_t flat_index(int64_t sample, int side, Both<int> items) {
  return sample * (items.x + items.y) + side * items.x;
}

FLEMME_INLINE int64_t flat_count(const Pairs& pairs, Both<int> items) {
  return flat_index(pairs.batch, 0, items);
}

// How many runs of `size` points each side's capacity makes.
FLEMME_INLINE Both<int> runs_of(const Pairs& pairs, int size) {
  return {divide_up(pairs.sides.x.capacity, size), divide_up(pairs.sides.y.capacity, size)};
}

// The same, but none for a side whose array is null.
template <typename T>
Both<int> runs_wanted(const Pairs& pairs, int size, Both<T*> arrays) {
  return {arrays.x ? runs_of(pairs, size).x : 0, arrays.y ? runs_of(pairs, size).y : 0};
}

}  // namespace flemme::cuda
