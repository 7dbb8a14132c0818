// Sorts every cloud along a Hilbert curve through its first three coordinates.
//
// Points in one cell are ordered by their coordinates, then by index, so a shuffle sorts as its original
// does.
#pragma once

#include "cuda/launch.cuh"

namespace flemme::cuda {

// The box around a cloud's first three coordinates. All are halved, so that no difference overflows.
struct HalvedBox {
  double low[3], width[3], widest;
};

// A diagonal of the box around both clouds of a pair.
struct Line {
  bool exists;
  double direction[3];  // of unit length

  template <typename Along>
  FLEMME_DEVICE double along(Along vector) const {
    return direction[0] * vector(0) + direction[1] * vector(1) + direction[2] * vector(2);
  }
};

struct CurveOrder {
  // For a matching, a pair of unequal sizes is invalid, and a pair on one line is sorted along that line.
  enum Purpose { kForSearch, kForMatching };

  Word64* bounds;       // per cloud, the encoded lows and highs
  unsigned* valid;      // per cloud: 0 for a bad length or a non-finite coordinate
  unsigned* diagonals;  // per pair, for a matching: a bit for each diagonal that all its points are close to
  Both<Word64*> keys;
  Both<int*> indices;  // x receives the result and y is scratch, as for the keys
  Purpose purpose;

  static CurveOrder lay_out(const Pairs& batch, Arena& arena, Purpose purpose = kForSearch);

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

  // Around the clouds of the sides from `first` to `last`.
  FLEMME_DEVICE HalvedBox box_of(int64_t sample, int first, int last, int dims) const {
    HalvedBox box{};
#pragma unroll
    for (int axis = 0; axis < 3; ++axis) {
      if (axis >= dims) break;
      const auto least = [&](int at) {
        return decode(lesser(bounds[(2 * sample + first) * 6 + at], bounds[(2 * sample + last) * 6 + at])) /
               2;
      };
      box.low[axis] = least(2 * axis), box.width[axis] = -least(2 * axis + 1) - box.low[axis];
      box.widest = greater(box.widest, box.width[axis]);
    }
    box.widest = greater(box.widest, kSmallest<double>);
    return box;
  }

  // The diagonal that runs down the second axis if bit 0 of `which` is set, and down the third for bit 1.
  FLEMME_DEVICE static Line diagonal(const HalvedBox& box, int which) {
    const double x = box.width[0] / box.widest, y = box.width[1] / box.widest, z = box.width[2] / box.widest;
    const double scale = 1 / root(greater(x * x + y * y + z * z, 1.0));
    return {true, {x * scale, (which & 1 ? -y : y) * scale, (which & 2 ? -z : z) * scale}};
  }

  // The line along which a pair is sorted, if any.
  FLEMME_DEVICE Line line_of(const Pairs& pairs, int64_t sample) const {
    const unsigned close = purpose == kForMatching && is_valid(pairs, sample) ? diagonals[sample] & 15 : 0;
    return close ? diagonal(box_of(sample, 0, 1, pairs.dims), lowest_bit(close)) : Line{};
  }

  // Doubles as integers of the same order, for atomicMin.
  FLEMME_DEVICE static Word64 encode(double value) {
    const Word64 bits = bits_as<Word64>(value);
    return bits & kSignBit ? ~bits : bits | kSignBit;
  }

  FLEMME_DEVICE static double decode(Word64 code) {
    return bits_as<double>(code & kSignBit ? code ^ kSignBit : ~code);
  }

  static constexpr Word64 kSignBit = 1ull << 63;
};

void sort_along_curve(const Pairs& batch, const CurveOrder& order, const Resources& resources);

// For each point of the valid, sorted pairs, in sorted order: the index of an equal point in the other cloud,
// or -1. No two points get the same one.
void find_twins(const Pairs& pairs, const CurveOrder& order, int* twins, const Resources& resources);

}  // namespace flemme::cuda
