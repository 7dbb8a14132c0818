// The rules of the auction that every back end follows; docs/auction.md explains them.
//
// A target's value to a bidder is its cost plus its price, and less is better. Coordinates are centred and
// divided by the pair's extent, so costs are at most 1.
#pragma once

#include "auction/contract.h"
#include "common/distance.h"

namespace flemme {

// Each level of the multi-scale start replaces this many consecutive points by their centroid.
inline constexpr int kCoarsening = 4;
inline constexpr int kCoarsestSize = 128;

FLEMME_INLINE int coarser_size(int size) {
  return size > kCoarsestSize ? divide_up(size, kCoarsening) : size;
}

FLEMME_INLINE int coarsest_level(int size) {
  int level = 0;
  for (; size > kCoarsestSize; size = coarser_size(size)) ++level;
  return level;
}

// The diagonal of a box, summed so that it neither overflows nor underflows.
class Diagonal {
 public:
  // Returns the middle of the axis.
  FLEMME_INLINE double add_axis(double low, double high) {
    half_ = hypot(half_, high / 2 - low / 2);
    return low / 2 + high / 2;
  }

  FLEMME_INLINE double length() const { return clamped(2 * half_, kSmallest<double>, kLargest<double>); }

 private:
  double half_ = 0;
};

template <typename V, typename Difference>
FLEMME_INLINE V moving_cost(bool squared, int dims, Difference along) {
  const V sum = distance<SquaredEuclidean>(dims, along);
  return squared ? sum : root(sum);
}

FLEMME_INLINE double cost_between(bool squared, int dims, const double* from, const double* to) {
  return moving_cost<double>(squared, dims, [&](int axis) { return to[axis] - from[axis]; });
}

// Writes the centroid of consecutive points, and returns the sum of their squared distances from it.
FLEMME_INLINE double write_centroid(const double* points, int count, int dims, double* centroid) {
  for (int axis = 0; axis < dims; ++axis) {
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += points[int64_t(i) * dims + axis];
    centroid[axis] = sum / count;
  }
  double spread = 0;
  for (int i = 0; i < count; ++i) spread += cost_between(true, dims, points + int64_t(i) * dims, centroid);
  return spread;
}

// Returns the cost of a move of this length.
FLEMME_INLINE double as_cost(const AuctionOptions& options, double length) {
  return options.squared ? length * length : length;
}

// Turns a cost between normalised points into one in the caller's units.
FLEMME_INLINE double in_units(const AuctionOptions& options, double cost, double extent) {
  return cost * extent * (options.squared ? extent : 1);
}

FLEMME_INLINE double allowed_gap_at(const AuctionOptions& options, double cost) {
  return greater(options.rtol * cost, as_cost(options, options.floor));
}

// The cost's gradient by the target is this times (target - bidder).
template <typename Real, typename V>
FLEMME_INLINE V cost_steepness(bool squared, V cost) {
  return squared ? V(2) : V(1) / greater(cost, V(root(kSmallest<Real>)));
}

// A lower bound on a bidder's values in a box whose prices are at least base + slope . (y - centre).
// Near the optimum the price's slope cancels the cost's, so a bound that ignored it would prune little.
// The cost is convex, so its tangent at the centre lies below it.
template <typename Real, typename V, typename ToCentre, typename HalfWidth, typename Slope>
FLEMME_INLINE V value_bound(bool squared, int dims, V base, ToCentre to_centre, HalfWidth half_width,
                            Slope slope) {
  if (squared) {
    for (int axis = 0; axis < dims; ++axis) {
      const V d = to_centre(axis), h = half_width(axis), g = slope(axis);
      const V step = clamped(multiply_add(g, V(-0.5), V(0) - d), V(0) - h, h);
      base = multiply_add(d + step, d + step, multiply_add(g, step, base));
    }
    return base;
  }
  const V cost = moving_cost<V>(false, dims, to_centre), steepness = cost_steepness<Real>(false, cost);
  V drop(0);
  for (int axis = 0; axis < dims; ++axis) {
    drop = multiply_add(magnitude(multiply_add(to_centre(axis), steepness, slope(axis))), half_width(axis),
                        drop);
  }
  return base + cost - drop;
}

// A box's base is the least of these over its targets.
template <typename V, typename ToCentre, typename Slope>
FLEMME_INLINE V untilted_price(V price, int dims, ToCentre to_centre, Slope slope) {
  for (int axis = 0; axis < dims; ++axis) price = multiply_add(slope(axis), to_centre(axis), price);
  return price;
}

// A target starts at the price that makes it as good as its coarse parent, to the parent's holder.
FLEMME_INLINE double inherited_price(double parent_price, double cost_to_parent, double cost) {
  return parent_price + cost_to_parent - cost;
}

// A bidder remembers a shortlist of targets and a bound on its values outside it. Prices only rise, so
// the bound stays true; once it is well below the best listed value, the list is stale.
template <typename Real>
FLEMME_INLINE bool is_stale(Real best_listed, Real outside, Real epsilon) {
  return outside < best_listed - epsilon * Real(0.5);
}

// The price that a bidder offers. `rival` bounds its value for every other target. The cap keeps prices,
// and so their rounding, small; the last term makes every bid count in spite of rounding.
template <typename Real>
FLEMME_INLINE Real bid_price(Real price, Real value, Real rival, Real epsilon) {
  const Real increment = lesser(rival - value, Real(64) * epsilon) + epsilon;
  return price + greater(increment, kUlp<Real> * greater(magnitude(price), magnitude(value)));
}

// How far rounding, of the coordinates too, moves a value on average. Prices count by their magnitude.
template <typename Real>
FLEMME_INLINE double value_rounding(bool squared, double mean_price, double mean_cost) {
  const double coordinates = sizeof(Real) == 8 ? 0 : squared ? 2 * root(mean_cost) : 1;
  return kUlp<Real> * (4 * (mean_price + mean_cost) + coordinates);
}

}  // namespace flemme
