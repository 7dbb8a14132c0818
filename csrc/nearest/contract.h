// Exact nearest neighbours, in one direction or both.
//
// index.x[b, i] becomes the point of y nearest to x[b, i], and index.y the reverse; ties go to the lowest
// index. Padding gets -1, as does all of a sample with a non-finite coordinate or an invalid length.
#pragma once

#include "common/clouds.h"

namespace flemme {

struct NearestJob {
  Pairs pairs;
  bool manhattan;
  Both<int64_t*> index;  // (batch, capacity); null skips that direction
};

}  // namespace flemme
