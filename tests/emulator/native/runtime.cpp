// Stands in for the CUDA runtime, as far as nvcc's host code and the launchers use it.
#include "runtime.h"

#include <cuda_runtime_api.h>

#include <utility>

#include "machine.h"
#include "module.h"

namespace emulator {
namespace {

constexpr int kDefaultSharedLimit = 48 * 1024, kPortableClusterSize = 8;
// A cluster must fit in one group of multiprocessors. An H100's groups have up to 18, and differ by the card.
constexpr int kMultiprocessorsInGroup = 16;

// By the address of the host's stub. It is filled before this file's globals exist.
std::map<const void*, std::string>& kernel_names() {
  static std::map<const void*, std::string> names;
  return names;
}

std::map<std::string, size_t> allowed_dynamic_shared;
std::map<std::string, bool> allowed_large_clusters;
cudaError_t last_error = cudaSuccess;

const Settings& settings() { return machine().settings; }

Kernel& kernel_named(const std::string& name) { return library(settings().architecture).kernel(name); }

// Runs a call of the runtime, unless the settings make every call fail.
template <typename Call>
cudaError_t attempt(Call call) {
  const cudaError_t status = settings().error ? cudaError_t(settings().error) : call();
  if (status != cudaSuccess) last_error = status;
  return status;
}

cudaError_t answer(int* result, int value) {
  return attempt([&] { return *result = value, cudaSuccess; });
}

size_t dynamic_shared_limit(const std::string& name) {
  const auto allowed = allowed_dynamic_shared.find(name);
  if (allowed != allowed_dynamic_shared.end()) return allowed->second;
  return kDefaultSharedLimit - kernel_named(name).static_shared;
}

bool allows_cluster(const std::string& name, int size) {
  const int most = allowed_large_clusters[name] ? kMostBlocksInCluster : kPortableClusterSize;
  return size >= 1 &&
         size <= (settings().architecture >= 90 ? std::min(most, settings().multiprocessors) : 1);
}

int cluster_size_in(const cudaLaunchConfig_t& configuration) {
  if (!configuration.numAttrs) return 1;
  const cudaLaunchAttribute& attribute = configuration.attrs[0];
  if (configuration.numAttrs > 1 || attribute.id != cudaLaunchAttributeClusterDimension ||
      attribute.val.clusterDim.y * attribute.val.clusterDim.z != 1) {
    throw std::runtime_error("the emulator knows no launch attribute but a cluster's size along x");
  }
  return attribute.val.clusterDim.x;
}

struct Configuration {
  dim3 grid, block;
  size_t shared;
  void* stream;
} pushed_configuration;

}  // namespace

int launch_by_name(const std::string& name, Extent grid, Extent block, int cluster_size,
                   size_t dynamic_shared, void** arguments) {
  return attempt([&] {
    Kernel& kernel = kernel_named(name);
    const bool fits_grid = grid.count() && grid.x <= INT32_MAX && grid.y <= 65535 && grid.z <= 65535;
    if (!fits_grid || !block.count() || block.count() > 1024 || block.z > 64)
      return cudaErrorInvalidConfiguration;
    if (block.count() > kernel.most_threads || dynamic_shared > dynamic_shared_limit(name)) {
      return cudaErrorInvalidValue;
    }
    if (!allows_cluster(name, cluster_size) || grid.x % cluster_size) return cudaErrorInvalidClusterSize;
    machine().launch(kernel, grid, block, cluster_size, dynamic_shared, arguments);
    return cudaSuccess;
  });
}

void reset_runtime() {
  allowed_dynamic_shared.clear();
  allowed_large_clusters.clear();
  last_error = cudaSuccess;
}

}  // namespace emulator

using namespace emulator;

extern "C" {

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t) {
  return cudaError_t(launch_by_name(kernel_names().at(stub), {grid.x, grid.y, grid.z},
                                    {block.x, block.y, block.z}, 1, shared, arguments));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* stub, void** arguments) {
  const dim3 grid = configuration->gridDim, block = configuration->blockDim;
  return cudaError_t(launch_by_name(kernel_names().at(stub), {grid.x, grid.y, grid.z},
                                    {block.x, block.y, block.z}, cluster_size_in(*configuration),
                                    configuration->dynamicSmemBytes, arguments));
}

// A block is taken to fill its multiprocessor.
cudaError_t cudaOccupancyMaxActiveClusters(int* count, const void* stub,
                                           const cudaLaunchConfig_t* configuration) {
  const int size = cluster_size_in(*configuration), all = settings().multiprocessors;
  return attempt([&] {
    if (!allows_cluster(kernel_names().at(stub), size)) return cudaErrorInvalidClusterSize;
    *count = all / kMultiprocessorsInGroup * (kMultiprocessorsInGroup / size) +
             all % kMultiprocessorsInGroup / size;
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* address, int byte, size_t count, cudaStream_t) {
  return attempt([&] { return machine().set_bytes(address, byte, count), cudaSuccess; });
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  return attempt([&] {
    const std::string& name = kernel_names().at(stub);
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed && settings().architecture >= 90) {
      allowed_large_clusters[name] = value;
      return cudaSuccess;
    }
    const int room = settings().shared_limit - kernel_named(name).static_shared;
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > room)
      return cudaErrorInvalidValue;
    allowed_dynamic_shared[name] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* stub) {
  return attempt([&] {
    const std::string& name = kernel_names().at(stub);
    const Kernel& kernel = kernel_named(name);
    *attributes = {};
    attributes->sharedSizeBytes = kernel.static_shared;
    attributes->localSizeBytes = kernel.local_bytes;
    attributes->maxThreadsPerBlock = kernel.most_threads;
    attributes->maxDynamicSharedSizeBytes = dynamic_shared_limit(name);
    attributes->ptxVersion = attributes->binaryVersion = settings().architecture;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount:
      return answer(value, settings().multiprocessors);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return answer(value, settings().shared_limit);
    case cudaDevAttrComputeCapabilityMajor:
      return answer(value, settings().architecture / 10);
    case cudaDevAttrComputeCapabilityMinor:
      return answer(value, settings().architecture % 10);
    default:
      throw std::runtime_error("the emulator does not know device attribute " + std::to_string(attribute));
  }
}

cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) {
  return attempt([] { return cudaSuccess; });
}
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }

// The real call succeeds even where the driver is too old for any other.
cudaError_t cudaDriverGetVersion(int* version) {
  *version =
      settings().error == cudaErrorInsufficientDriver ? CUDART_VERSION / 1000 * 1000 - 1000 : CUDART_VERSION;
  return cudaSuccess;
}

const char* cudaGetErrorString(cudaError_t error) {
  static const std::map<cudaError_t, const char*> kMessages = {
      {cudaSuccess, "no error"},
      {cudaErrorInvalidValue, "invalid argument"},
      {cudaErrorMemoryAllocation, "out of memory"},
      {cudaErrorInvalidConfiguration, "invalid configuration argument"},
      {cudaErrorInsufficientDriver, "CUDA driver version is insufficient for CUDA runtime version"},
      {cudaErrorInvalidDeviceFunction, "invalid device function"},
      {cudaErrorNoDevice, "no CUDA-capable device is detected"},
      {cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"},
      {cudaErrorUnsupportedPtxVersion, "the provided PTX was compiled with an unsupported toolchain."},
  };
  return kMessages.contains(error) ? kMessages.at(error) : "unrecognized error code";
}

// The rest is what the code that nvcc generates calls: to register kernels, and to launch with <<< >>>.

void** __cudaRegisterFatBinary(void*) {
  static void* handle;
  return &handle;
}

void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void**, const char* stub, char*, const char* symbol, int, uint3*, uint3*, dim3*,
                            dim3*, int*) {
  kernel_names()[stub] = demangled(symbol);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void* stream) {
  pushed_configuration = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void** stream) {
  *grid = pushed_configuration.grid, *block = pushed_configuration.block;
  *shared = pushed_configuration.shared, *stream = pushed_configuration.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* stub) { return *handle = stub, cudaSuccess; }

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared, stream);
}
}
