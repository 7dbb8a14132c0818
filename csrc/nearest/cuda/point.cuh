#pragma once

#include "common/clouds.h"
#include "cuda/device.cuh"
#include "nearest/rules.h"

namespace flemme::cuda {

// A point's first three coordinates, padded with zeros, and its index. It is aligned for 16-byte loads.
template <typename T>
struct alignas(16) Point {
  T coordinate[3];
  int index;

  FLEMME_DEVICE static Point of(Cloud<T> cloud, int index) {
    const T* from = cloud[index];
    return {{from[0], cloud.dims > 1 ? from[1] : 0, cloud.dims > 2 ? from[2] : 0}, index};
  }
};

template <typename Norm, typename T>
FLEMME_DEVICE T distance_between(const Point<T>& a, const Point<T>& b) {
  return distance<Norm>(3, [&](int axis) { return a.coordinate[axis] - b.coordinate[axis]; });
}

}  // namespace flemme::cuda
