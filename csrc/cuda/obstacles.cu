#include "cuda/launch.cuh"
#include "cuda/obstacles.cuh"

namespace flemme::cuda {
namespace {

constexpr int kOldestArchitecture = 70;

// This is never launched. All kernels are built for the same architectures, so if it loads, they all do.
__global__ void probe() {}

// CUDA writes version 12.9 as 12090.
std::string dotted(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

std::string driver_remedy() {
  int driver = 0;
  cudaDriverGetVersion(&driver);
  return "The NVIDIA driver, made for CUDA " + dotted(driver) +
         ", is too old for this build, made with CUDA " + dotted(CUDART_VERSION) +
         ". Update the driver, or reinstall from source with the nvcc that matches torch.version.cuda.";
}

// Such as 90 for capability 9.0, or 0 if the runtime does not tell.
int card_architecture() {
  int device = 0, major = 0, minor = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
  cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
  return 10 * major + minor;
}

std::string architecture_remedy() {
  const int architecture = card_architecture();
  const std::string card = "this card's" + (architecture ? " (" + std::to_string(architecture) + ")" : "");
  const std::string cause =
      "This build has code for the architectures " FLEMME_ARCHITECTURES ", but not for " + card;
  if (architecture && architecture < kOldestArchitecture) {
    return cause + ". The kernels need " + std::to_string(kOldestArchitecture) + " or later.";
  }
  return cause + ". Reinstall from source with FLEMME_PC_CUDA_ARCHS set to it, and an nvcc that knows it.";
}

}  // namespace

std::string remedy_for(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorInvalidKernelImage:
      return driver_remedy();
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
    // The driver compiles PTX only for a card that has no machine code in the build.
    case cudaErrorInvalidPtx:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return architecture_remedy();
    default:
      return "";
  }
}

std::string find_obstacle() {
  const SetUpScope setting_up;
  cudaFuncAttributes attributes;
  const cudaError_t status = cudaFuncGetAttributes(&attributes, probe);
  const std::string remedy = remedy_for(status);
  // Any other error, such as a lack of memory, may pass, and is no reason to give up the device.
  if (remedy.empty()) check(status);
  cudaGetLastError();
  return remedy;
}

}  // namespace flemme::cuda
