#include "backends/cuda.cuh"
#include "cuda/obstacles.cuh"

namespace flemme {

const Backend& cuda_backend() {
  static const Backend backend{FLEMME_ARCHITECTURES, /*splits_mass=*/false, cuda::nearest,
                               cuda::auction,        cuda::mean_cost,       cuda::mean_cost_gradient,
                               cuda::find_obstacle};
  return backend;
}

}  // namespace flemme
