// The accumulator that keeps each query's one closest target. nearest/rules.h says what accumulators provide.
#pragma once

#include "cpu/lanes.h"
#include "nearest/rules.h"

namespace flemme::FLEMME_ISA {

template <typename T>
class Closest {
 public:
  FLEMME_INLINE Integers<T> index() const { return index_; }
  FLEMME_INLINE Lanes<T> reach() const { return distance_; }

  FLEMME_INLINE Integers<T> wants(Lanes<T> away, Integers<T> index) const {
    return is_closer(away, index, distance_, index_);
  }

  // Indices ascend within a leaf, so a strict comparison settles its ties. Only the leaf's winner needs the
  // full rule, which costs more.
  template <typename Leaves>
  FLEMME_INLINE void take(const Leaves& leaves, int leaf) {
    Lanes<T> nearest(kInfinity<T>);
    Integers<T> winner(leaves.lowest_index(leaf));
    leaves.measure(leaf, [&](Lanes<T> away, IntegerLike<T> index) {
      winner = select(away < nearest, Integers<T>(index), winner);
      nearest = lesser(away, nearest);
    });
    index_ = select(wants(nearest, winner), winner, index_);
    distance_ = lesser(nearest, distance_);
  }

 private:
  Lanes<T> distance_{kInfinity<T>};
  Integers<T> index_{kNoNeighbor};
};

}  // namespace flemme::FLEMME_ISA
