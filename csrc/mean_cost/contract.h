// The mean cost from points to their partners, and its gradient, in one pass where torch would take a dozen.
// A point's partner is the point of the other cloud that a search or an auction chose for it.
//
// A sample's value is the mean, over the directions given, of the mean cost from each point to its partner.
// If its first index is -1, the value and the gradient are NaN. Padding gets zero gradient.
#pragma once

#include "common/clouds.h"

namespace flemme {

enum class Cost { kSquared, kEuclidean, kManhattan };

struct Partners {
  Pairs pairs;
  Cost cost;
  Both<const int64_t*> index;  // (batch, capacity); null skips that direction
};

struct MeanCostJob {
  Partners partners;
  void* value;        // (batch), in the type of the coordinates
  Both<void*> terms;  // (batch, capacity): each point's cost, and 0 on padding; null skips them
};

// The pairs must have no selection, since each sample writes the gradient of its own clouds.
struct MeanCostGradientJob {
  Partners partners;
  const void* upstream;  // (batch): the gradient of the loss by each sample's value
  Both<void*> gradient;  // shaped like the coordinates; null skips that cloud
};

}  // namespace flemme
