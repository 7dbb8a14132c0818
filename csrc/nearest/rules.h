// The rules of the neighbour search that every back end follows.
#pragma once

#include "common/distance.h"
#include "nearest/contract.h"

namespace flemme {

// Loses every tie, so a point is chosen even if all distances overflow.
inline constexpr int kNoNeighbor = kLargest<int>;

// Whether a point replaces the best so far. Given a box's distance and the lowest index in it, whether
// the box must be opened: the index is what keeps heaps of duplicates from being searched in full.
template <typename Distance, typename Index>
FLEMME_INLINE auto is_closer(Distance candidate, Index index, Distance best, Index best_index) {
  return (candidate < best) | ((candidate == best) & (index < best_index));
}

template <typename Use>
void with_norm(const NearestJob& job, Use use) {
  job.manhattan ? use(Manhattan{}) : use(SquaredEuclidean{});
}

}  // namespace flemme
