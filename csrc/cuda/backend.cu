#include "cuda/backend.cuh"

namespace flemme {

const Backend& cuda_backend() {
  static const Backend backend{FLEMME_ARCHITECTURES, /*splits_mass=*/false, cuda::nearest,
                               cuda::auction,        cuda::mean_cost,       cuda::mean_cost_gradient};
  return backend;
}

}  // namespace flemme
