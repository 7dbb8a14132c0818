// The accumulator that keeps a query's one closest target. nearest/rules.h says what accumulators provide.
#pragma once

#include "cuda/device.cuh"
#include "nearest/rules.h"

namespace flemme::cuda::indexed {

template <typename T>
class Closest {
 public:
  FLEMME_DEVICE int index() const { return index_; }
  FLEMME_DEVICE T reach() const { return distance_; }
  FLEMME_DEVICE bool wants(T away, int index) const { return is_closer(away, index, distance_, index_); }

  template <typename Leaves>
  FLEMME_DEVICE void take(const Leaves& leaves, int leaf) {
    leaves.measure(leaf, [&](T away, int index) {
      if (wants(away, index)) distance_ = away, index_ = index;
    });
  }

 private:
  T distance_ = kInfinity<T>;
  int index_ = kNoNeighbor;
};

}  // namespace flemme::cuda::indexed
