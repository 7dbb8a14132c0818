// The tiles of a cloud, as the leaves of a search. nearest/rules.h says what leaves provide.
#pragma once

#include "nearest/cpu/query_tile.h"

namespace flemme::FLEMME_ISA {

template <typename T, int kDims, typename Norm>
struct PointLeaves {
  const QueryTile<T, kDims>& queries;
  const KdTree<T>& targets;

  FLEMME_INLINE auto lowest_index(int leaf) const { return targets.indices()[size_t(leaf) * kLanes]; }

  // Visits the points in ascending order of index.
  template <typename Visit>
  FLEMME_INLINE void measure(int leaf, Visit visit) const {
    const size_t first = size_t(leaf) * kLanes;
#pragma GCC unroll 16
    for (size_t point = first; point < first + kLanes; point += kSumsAtOnce) {
      const auto along = [&](int axis, int k) {
        return queries.coordinate(axis) - Lanes<T>(targets.column(axis)[point + k]);
      };
      Lanes<T> away[kSumsAtOnce];
      unrolled<kSumsAtOnce>([&](int k) { away[k] = Norm::first(along(0, k)); });
      for (int axis = 1; axis < queries.dims(); ++axis)
        unrolled<kSumsAtOnce>([&](int k) { away[k] = Norm::add(away[k], along(axis, k)); });
      unrolled<kSumsAtOnce>([&](int k) { visit(away[k], targets.indices()[point + k]); });
    }
  }

  // Each addition waits for the one before it, so with many axes several points are summed side by side.
  // They take half of the registers.
  static constexpr int kSumsAtOnce = kDims == kAnyDims ? kRegisters / 2 / Lanes<T>::kParts : 1;
};

}  // namespace flemme::FLEMME_ISA
