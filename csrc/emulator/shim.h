// CUDA's names for the host compiler, so that tests can run the real kernels and launchers without a GPU.
#pragma once

#include <cstddef>
#include <tuple>

#include "common/scalar.h"
#include "emulator/machine.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct dim3 {
  unsigned x;
  dim3(unsigned x) : x(x) {}
};

#define threadIdx dim3(::flemme::emulator::thread_index())
#define blockIdx dim3(::flemme::emulator::block_index())
#define blockDim dim3(::flemme::emulator::block_size())

inline int __popc(unsigned mask) { return __builtin_popcount(mask); }
inline int __ffs(unsigned mask) { return __builtin_ffs(mask); }

inline void __syncthreads(int line = __builtin_LINE()) { flemme::emulator::block_barrier(line); }

template <typename T>
T emulated_collective(flemme::emulator::Collective kind, unsigned mask, T value, int source = 0) {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  return flemme::bits_as<T>(
      Bits(flemme::emulator::warp_collective(kind, mask, flemme::bits_as<Bits>(value), source)));
}

inline void __syncwarp(unsigned mask = 0xffffffff) {
  emulated_collective(flemme::emulator::Collective::kSync, mask, 0);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
  return emulated_collective<unsigned>(flemme::emulator::Collective::kBallot, mask, vote);
}

inline int __reduce_min_sync(unsigned mask, int value) {
  return emulated_collective(flemme::emulator::Collective::kMin, mask, value);
}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source) {
  return emulated_collective(flemme::emulator::Collective::kShuffle, mask, value, source & 31);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int step) {
  return __shfl_sync(mask, value, threadIdx.x ^ step);
}

template <typename T, typename Combine>
__attribute__((no_sanitize("thread"), noinline)) T emulated_atomic(T* address, T value, Combine combine) {
  flemme::emulator::before_atomic(address, sizeof(T));
  const T old = *address;
  *address = combine(old, value);
  return old;
}

template <typename T>
T atomicAdd(T* address, T value) {
  return emulated_atomic(address, value, [](T a, T b) { return a + b; });
}

template <typename T>
T atomicMin(T* address, T value) {
  return emulated_atomic(address, value, [](T a, T b) { return a < b ? a : b; });
}

#define CUDART_VERSION 0
enum cudaError_t {
  cudaSuccess,
  cudaErrorNoKernelImageForDevice,
  cudaErrorInvalidDeviceFunction,
  cudaErrorInsufficientDriver,
  cudaErrorUnsupportedPtxVersion
};
enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerBlockOptin, cudaDevAttrMultiProcessorCount };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
using cudaStream_t = void*;

inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline const char* cudaGetErrorString(cudaError_t) { return "as emulated"; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }

inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  const flemme::emulator::Settings& settings = flemme::emulator::settings;
  *value = attribute == cudaDevAttrMultiProcessorCount ? settings.multiprocessors : settings.shared_limit;
  return cudaError_t(settings.error);
}

inline cudaError_t cudaMemsetAsync(void* address, int byte, size_t count, cudaStream_t) {
  flemme::emulator::set_bytes(address, byte, count);
  return cudaSuccess;
}

template <typename Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  flemme::emulator::allow_shared(reinterpret_cast<const void*>(kernel), bytes);
  return cudaSuccess;
}

template <typename... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, void** arguments,
                             size_t shared, cudaStream_t) {
  struct Call {
    void (*kernel)(Parameters...);
    std::tuple<Parameters...> arguments;
  } call{kernel, {*static_cast<Parameters*>(*arguments++)...}};
  static_assert(sizeof call.arguments <= 4096, "more parameters than a launch can carry");
  const auto run = [](const void* erased) {
    const Call& call = *static_cast<const Call*>(erased);
    std::apply(call.kernel, call.arguments);
  };
  flemme::emulator::run_grid(
      {reinterpret_cast<const void*>(kernel), run, &call, sizeof call, blocks.x, threads.x, shared});
  return cudaError_t(flemme::emulator::settings.error);
}

namespace flemme::cuda {

using emulator::count_boxes;
using emulator::count_distances;
using emulator::count_step;
using emulator::shared_bytes;

}  // namespace flemme::cuda
