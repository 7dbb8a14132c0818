// A sorted cloud's runs of kWarp points, as the leaves of a search. nearest/rules.h says what leaves provide.
#pragma once

#include "nearest/cuda/point.cuh"

namespace flemme::cuda::indexed {

// A Point holds three coordinates. With kMoreDims, the others are read from the unsorted clouds.
// The members are references because with copies, ptxas spills more registers in float64.
template <typename T, typename Norm, bool kMoreDims>
struct PointLeaves {
  const Point<T>& query;    // this lane's
  const Point<T>* targets;  // in curve order
  const Cloud<T>& from;
  const Cloud<T>& to;

  template <typename Visit>
  FLEMME_DEVICE void measure(int leaf, Visit visit) const {
#pragma unroll 8
    for (int member = 0; member < kWarp; ++member) {
      const Point<T> target = targets[leaf * kWarp + member];
      T away = distance_between<Norm>(query, target);
      for (int axis = 3; kMoreDims && axis < to.dims; ++axis) {
        away = Norm::add(away, from[query.index][axis] - to[target.index][axis]);
      }
      visit(away, target.index);
    }
  }
};

}  // namespace flemme::cuda::indexed
