#include "backends/cuda.cuh"
#include "nearest/cuda/fused.cuh"
#include "nearest/cuda/indexed.cuh"

namespace flemme::cuda {

void nearest(const NearestJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  const int64_t n = pairs.sides.x.capacity, m = pairs.sides.y.capacity;
  // If one cloud has only a few hundred points, brute force is faster than sorting the other, however large.
  const bool is_small = n * m <= 4096 * 4096 || lesser(n, m) <= 512;
  with_norm(job, [&](auto norm) {
    using Norm = decltype(norm);
    if (is_small && !pairs.is_double && pairs.dims <= 3) return fused::search<Norm>(job, resources);
    with_coordinate_type(pairs,
                         [&](auto scalar) { indexed::search<decltype(scalar), Norm>(job, resources); });
  });
}

}  // namespace flemme::cuda
