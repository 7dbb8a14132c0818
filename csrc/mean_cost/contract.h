// The mean cost of given partners, and its gradient: one pass where torch would take a dozen.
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

// Takes no selection.
struct MeanCostGradientJob {
  Partners partners;
  const void* upstream;  // (batch)
  Both<void*> gradient;  // shaped like the coordinates; null skips that cloud
};

}  // namespace flemme
