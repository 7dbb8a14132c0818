// One direction of one sample, such as from x to y. Each point adds one term, its cost, to the mean.
#pragma once

#include "common/distance.h"
#include "mean_cost/contract.h"

namespace flemme {

template <typename T, int kDims>
class Direction {
 public:
  FLEMME_INLINE Direction(const Partners& partners, int64_t sample, int side)
      : from_(partners.pairs.cloud<T>(sample, side)),
        to_(partners.pairs.cloud<T>(sample, 1 - side)),
        cost_(partners.cost) {
    const int given = partners.index.x ? 0 : 1;
    valid_ = partners.index[given][sample * partners.pairs.sides[given].capacity] >= 0;
    if (!partners.index[side] || !valid_) return;
    index_ = partners.index[side] + sample * partners.pairs.sides[side].capacity;
    terms_ = from_.size;
    weight_ = (partners.index.x && partners.index.y ? 0.5 : 1.0) / terms_;
  }

  FLEMME_INLINE int terms() const { return terms_; }
  FLEMME_INLINE double weight() const { return weight_; }
  FLEMME_INLINE int dims() const { return dims_of<kDims>(from_.dims); }
  FLEMME_INLINE int64_t partner(int point) const { return index_[point]; }

  // Any point below the capacity may be asked for: padding gives 0, and an invalid sample NaN.
  FLEMME_INLINE T term(int point) const { return point < terms_ ? cost(point) : valid_ ? 0 : kNaN<T>; }

  FLEMME_INLINE T cost(int point) const {
    const T *a = from_[point], *b = to_[partner(point)];
    const auto along = [&](int axis) { return a[axis] - b[axis]; };
    if (cost_ == Cost::kManhattan) return distance<Manhattan>(dims(), along);
    const T squared = distance<SquaredEuclidean>(dims(), along);
    return cost_ == Cost::kSquared ? squared : root(squared);
  }

  // Calls add(axis, part) with this term's part of the point's gradient. The partner's part is minus that.
  template <typename Add>
  FLEMME_INLINE void differentiate(int point, T upstream, Add add) const {
    const T *a = from_[point], *b = to_[partner(point)];
    T scale = upstream * T(weight_);
    if (cost_ == Cost::kSquared) scale *= 2;
    if (cost_ == Cost::kEuclidean) {
      const T length = cost(point);
      scale = length > 0 ? scale / length : scale * 0;
    }
    for (int axis = 0; axis < dims(); ++axis) {
      const T difference = a[axis] - b[axis];
      add(axis, scale * (cost_ == Cost::kManhattan ? T((difference > 0) - (difference < 0)) : difference));
    }
  }

  // The gradient of a point that has no term of its own: NaN in an invalid sample, and otherwise 0.
  FLEMME_INLINE T idle_gradient(int point) const {
    return !valid_ && (point < from_.size || !from_.size) ? kNaN<T> : 0;
  }

 private:
  Cloud<T> from_, to_;
  Cost cost_;
  bool valid_;
  const int64_t* index_ = nullptr;
  int terms_ = 0;
  double weight_ = 0;
};

// Calls `use` with tags for the type of the coordinates and their number.
template <typename Use>
void with_layout(const Pairs& pairs, Use use) {
  with_coordinate_type(pairs, [&](auto scalar) {
    pairs.dims == 3 ? use(scalar, std::integral_constant<int, 3>{})
                    : use(scalar, std::integral_constant<int, kAnyDims>{});
  });
}

}  // namespace flemme
