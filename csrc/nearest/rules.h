// The rules of the neighbour search that every back end follows.
//
// A search has three parts on each device, so that a new kind of search needs no new walk.
//
// The walk (cpu/walk.h, cuda/walk.cuh) goes through a tree of boxes, and skips those that no query wants.
//
// The leaves hold the targets, and know how far each is from a query:
//   measure(leaf, visit)    calls visit(distance, index) for each target in the leaf. A last leaf that is not
//                           full repeats its last target.
//   lowest_index(leaf)      on the CPU only, where `measure` must also go in ascending order of index.
//
// The accumulator keeps what each query has found:
//   reach()                 the distance beyond which the query wants nothing. It never grows.
//   wants(distance, index)  whether it would keep such a target. The walk asks this of a box, with the least
//                           distance and the lowest index in it, so lowering either must not turn yes to no.
//   take(leaves, leaf)      measures a leaf and keeps what it wants. No leaf is taken twice.
//
// Distances are a norm's sums (common/distance.h). On the CPU they are vectors, with a lane for each query.
#pragma once

#include "common/distance.h"
#include "nearest/contract.h"

namespace flemme {

// A search starts from this index. It loses every tie, so a point is chosen even if all distances overflow.
inline constexpr int kNoNeighbor = kLargest<int>;

// Whether a point replaces the best so far. With a box's distance and the lowest index in it, this also tells
// whether to open the box. Without the index, every copy of a repeated point would have to be visited.
template <typename Distance, typename Index>
FLEMME_INLINE auto is_closer(Distance candidate, Index index, Distance best, Index best_index) {
  return (candidate < best) | ((candidate == best) & (index < best_index));
}

template <typename Use>
void with_norm(const NearestJob& job, Use use) {
  job.manhattan ? use(Manhattan{}) : use(SquaredEuclidean{});
}

}  // namespace flemme
