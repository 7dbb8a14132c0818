// Distances by coordinate differences, for scalars and vectors alike.
#pragma once

#include "common/scalar.h"

namespace flemme {

// A norm is a sum with one term for each axis. Searches compare these sums, and never take a square root.
struct SquaredEuclidean {
  template <typename V>
  FLEMME_INLINE static V first(V difference) {
    return difference * difference;
  }
  template <typename V>
  FLEMME_INLINE static V add(V sum, V difference) {
    return multiply_add(difference, difference, sum);
  }
};

struct Manhattan {
  template <typename V>
  FLEMME_INLINE static V first(V difference) {
    return magnitude(difference);
  }
  template <typename V>
  FLEMME_INLINE static V add(V sum, V difference) {
    return sum + magnitude(difference);
  }
};

template <typename Norm, typename Difference>
FLEMME_INLINE auto distance(int dims, Difference along) {
  auto sum = Norm::first(along(0));
  for (int axis = 1; axis < dims; ++axis) sum = Norm::add(sum, along(axis));
  return sum;
}

// Summed over a box's axes, this gives the distance to the box. Rounding keeps numbers in order, so the
// result never exceeds the computed distance to any point inside.
template <typename V>
FLEMME_INLINE V difference_to_interval(V coordinate, V low, V high) {
  return coordinate - clamped(coordinate, low, high);
}

template <typename V>
FLEMME_INLINE V gap_between_intervals(V low, V high, V other_low, V other_high) {
  return greater(greater(low - other_high, other_low - high), V(0));
}

}  // namespace flemme
