// One tile of a cloud, held as vectors so that its points are searched for together, a lane each.
#pragma once

#include "cpu/kd_tree.h"

namespace flemme::FLEMME_ISA {

template <typename T, int kDims>
class QueryTile {
 public:
  FLEMME_INLINE QueryTile(const KdTree<T>& tree, int tile) : tree_(tree), first_(tile * kLanes) {
    for (int axis = 0; axis < kDims; ++axis) held_[axis] = load(axis);
  }

  FLEMME_INLINE int dims() const { return dims_of<kDims>(tree_.dims()); }

  FLEMME_INLINE Lanes<T> coordinate(int axis) const { return kDims == kAnyDims ? load(axis) : held_[axis]; }

  // The place of a lane's point in the caller's cloud.
  FLEMME_INLINE auto index(int lane) const { return tree_.indices()[first_ + lane]; }

  // The box around the tile, in every lane. Only a sorted tree has boxes.
  FLEMME_INLINE Lanes<T> low(int axis) const { return edge(2 * axis); }
  FLEMME_INLINE Lanes<T> high(int axis) const { return edge(2 * axis + 1); }

 private:
  FLEMME_INLINE Lanes<T> load(int axis) const { return Lanes<T>::load(tree_.column(axis) + first_); }

  FLEMME_INLINE Lanes<T> edge(int which) const {
    const unsigned tile = first_ / kLanes;
    return tree_.boxes().template children<kDims>(0, tile / kLanes)[which][tile % kLanes];
  }

  const KdTree<T>& tree_;
  int first_;
  Lanes<T> held_[kDims == kAnyDims ? 1 : kDims];
};

}  // namespace flemme::FLEMME_ISA
