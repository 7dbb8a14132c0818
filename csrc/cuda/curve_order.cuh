// Sorts every cloud along a Hilbert curve through its first three coordinates.
//
// Points in one cell are ordered by their coordinates, then by index, so a shuffle sorts as its original
// does.
#pragma once

#include "cuda/launch.cuh"

namespace flemme::cuda {

struct CurveOrder {
  Word64* bounds;   // per cloud, the encoded lows and highs
  unsigned* valid;  // per cloud: 0 for a bad length or a non-finite coordinate
  Both<Word64*> keys;
  Both<int*> indices;  // x receives the result and y is scratch, as for the keys

  static CurveOrder lay_out(const Pairs& batch, Arena& arena);

  // Defined for valid samples.
  FLEMME_INLINE const int* of(const Pairs& pairs, int64_t sample, int side) const {
    return indices.x + flat_index(pairs.sides[side].cloud_of(sample), side, runs_of(pairs, 1));
  }

  FLEMME_INLINE bool is_valid(const Pairs& pairs, int64_t sample, int side) const {
    return valid[2 * pairs.sides[side].cloud_of(sample) + side];
  }

  FLEMME_INLINE bool is_valid(const Pairs& pairs, int64_t sample) const {
    return is_valid(pairs, sample, 0) && is_valid(pairs, sample, 1);
  }
};

void sort_along_curve(const Pairs& batch, const CurveOrder& order, const Resources& resources);

}  // namespace flemme::cuda
