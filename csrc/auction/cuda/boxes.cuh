// Boxes over the targets, each with a plane below its prices, and the walk that prunes by them.
#pragma once

#include "auction/cuda/team.cuh"

namespace flemme::cuda {

template <typename Team>
class Boxes {
  using Real = typename Team::Real;

 public:
  FLEMME_DEVICE explicit Boxes(const Team& team) : team_(team) {}

  // Measures the boxes, and sets each one's slope to cancel the mean gradient of the cost from its targets'
  // holders. Ends in a barrier.
  FLEMME_DEVICE void fit() const {
    FLEMME_FOR_WARPS(Team, leaf, team_.leaves()) {
      const auto from = team_.point_of(team_.arrays.holder[lesser(leaf * kWarp + lane(), team_.size - 1)]);
      const Real steepness = cost_steepness<Real>(team_.squared, team_.cost(from, leaf * kWarp + lane()));
      for (int axis = 0; axis < team_.dims(); ++axis) {
        const Real at = team_.target(leaf, lane(), axis);
        set_axis(0, leaf, axis, at, at, (from[axis] - at) * steepness, kWarp);
      }
    }
    Team::sync();
    for_each_parent([&](int layer, int box, int begin, int end) {
      for (int axis = 0; axis < team_.dims(); ++axis) {
        Real low = kInfinity<Real>, high = -kInfinity<Real>, slopes = 0;
#pragma unroll 1
        for (int leaf = begin + lane(); leaf < end; leaf += kWarp) {
          const Real centre = field(0, leaf, kCentre, axis), half_width = field(0, leaf, kHalfWidth, axis);
          low = lesser(low, centre - half_width), high = greater(high, centre + half_width);
          slopes += field(0, leaf, kSlope, axis);
        }
        set_axis(layer, box, axis, low, high, slopes, end - begin);
      }
    });
  }

  // Bases stay true as prices rise, but prune less and less. Ends in a barrier.
  FLEMME_DEVICE void refresh_bases() const {
    FLEMME_FOR_WARPS(Team, leaf, team_.leaves()) {
#pragma unroll
      for (int layer = 0; layer < kMostLayers; ++layer) {
        if (!has_layer(layer, team_.size) || (layer == 2 && Team::kIsOnChip)) break;
        const int box = leaf >> 5 * layer;
        const Real base = warp_min(untilted_price(
            team_.arrays.price[leaf * kWarp + lane()], team_.dims(),
            [&](int axis) { return field(layer, box, kCentre, axis) - team_.target(leaf, lane(), axis); },
            [&](int axis) { return field(layer, box, kSlope, axis); }));
        if (lane() == 0) (layer ? leaf_base(layer, leaf) : field(0, leaf, kBase, 0)) = base;
      }
    }
    Team::sync();
    for_each_parent([&](int layer, int box, int begin, int end) {
      Real base = kInfinity<Real>;
#pragma unroll 1
      for (int leaf = begin + lane(); leaf < end; leaf += kWarp) base = lesser(base, leaf_base(layer, leaf));
      base = warp_min(base);
      if (lane() == 0) field(layer, box, kBase, 0) = base;
    });
  }

  // One warp. Calls visit(first, promising) with a bit for each of kWarp leaves from `first` on, set where
  // the bidder may have a value below `limit`. The visit may lower the limit.
  template <bool kSquared, typename From, typename Visit>
  FLEMME_DEVICE void search(const From& from, const Real& limit, Visit visit) const {
    // Shared memory is too small for a top layer.
    const int tops = Team::kIsOnChip ? 1 : boxes_on(2, team_.size);
#pragma unroll 1
    for (int first = 0; first < tops; first += kWarp) {
      for (unsigned open = Team::kIsOnChip ? 1 : promising<kSquared>(from, 2, first, limit); open;
           open &= open - 1) {
        const int first_middle = (first + lowest_bit(open)) * kWarp;
        for (unsigned middles = promising<kSquared>(from, 1, first_middle, limit); middles;
             middles &= middles - 1) {
          const int first_leaf = (first_middle + lowest_bit(middles)) * kWarp;
          visit(first_leaf, promising<kSquared>(from, 0, first_leaf, limit));
        }
      }
    }
  }

 private:
  enum Field { kCentre, kHalfWidth, kSlope, kBase };

  // The children of one parent lie side by side, a field at a time.
  FLEMME_DEVICE Real& field(int layer, int parent, int child, Field which, int axis) const {
    const int fields = 3 * team_.dims() + 1;
    Real* const first = &team_.arrays.boxes[layer][typename Team::Offset(parent) * fields * kWarp + child];
    return first[(which * team_.dims() + axis) * kWarp];
  }
  FLEMME_DEVICE Real& field(int layer, unsigned box, Field which, int axis) const {
    return field(layer, box / kWarp, box % kWarp, which, axis);
  }

  FLEMME_DEVICE Real& leaf_base(int layer, int leaf) const {
    return team_.arrays.leaf_bases[(layer - 1) * team_.leaves() + leaf];
  }

  // One warp, whose lanes bring their own extremes, and slopes that add up to those of `count` members.
  FLEMME_DEVICE void set_axis(int layer, int box, int axis, Real low, Real high, Real slopes,
                              int count) const {
    low = warp_min(low), high = warp_max(high), slopes = warp_sum(slopes);
    if (lane()) return;
    const Real centre = field(layer, box, kCentre, axis) = (low + high) / 2;
    field(layer, box, kHalfWidth, axis) = greater(high - centre, centre - low);
    field(layer, box, kSlope, axis) = slopes / Real(count);
  }

  // A warp for each box above the leaves, which gets its layer, its number and its range of leaves.
  template <typename Visit>
  FLEMME_DEVICE void for_each_parent(Visit visit) const {
    if (!has_layer(1, team_.size)) return;
#pragma unroll
    for (int layer = 1; layer < kMostLayers; ++layer) {
      FLEMME_FOR_WARPS(Team, box, has_layer(layer, team_.size) ? boxes_on(layer, team_.size) : 0)
      visit(layer, box, box << 5 * layer, lesser((box + 1) << 5 * layer, team_.leaves()));
    }
    Team::sync();
  }

  // Tests the children of one parent, of which `first` is the first.
  template <bool kSquared, typename From>
  FLEMME_DEVICE unsigned promising(const From& from, int layer, int first, Real limit) const {
    const int count = boxes_on(layer, team_.size);
    if (!has_layer(layer, team_.size)) return (1u << count) - 1;
    const int child = lesser(lane(), count - 1 - first);
    const auto at = [&](Field which, int axis) {
      return field(layer, unsigned(first) / kWarp, child, which, axis);
    };
    const Real bound = value_bound<Real>(
        kSquared, team_.dims(), at(kBase, 0), [&](int axis) { return at(kCentre, axis) - from[axis]; },
        [&](int axis) { return at(kHalfWidth, axis); }, [&](int axis) { return at(kSlope, axis); });
    return ballot(child == lane() && bound < limit);
  }

  const Team& team_;
};

}  // namespace flemme::cuda
