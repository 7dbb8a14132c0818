// Walks a tree of boxes for a tile of queries, and hands an accumulator the leaves that it may want.
#pragma once

#include "common/distance.h"
#include "nearest/cpu/query_tile.h"

namespace flemme::FLEMME_ISA {

// A node's children are first tested all at once, against the box around the queries. Those that pass are
// taken nearest first, and entered if any one query wants them.
template <typename T, int kDims, typename Norm, typename Leaves, typename Accumulator>
class TreeWalk {
 public:
  FLEMME_INLINE TreeWalk(const QueryTile<T, kDims>& queries, const BoxLayers<T>& boxes, const Leaves& leaves,
                         Accumulator& found)
      : queries_(queries), boxes_(boxes), leaves_(leaves), found_(found), reach_(farthest_reach()) {}

  FLEMME_INLINE void run() {
    if (boxes_.top() == 0) return visit_leaves(0);
    // Each layer has one open node. These hold its children's order of visits, their gaps, and a bit for each
    // that has not been visited yet.
    Lanes<T> turn[kMostLayers], gap[kMostLayers];
    unsigned left[kMostLayers];
    int layer = boxes_.top(), node = 0;
    const auto open = [&] {
      gap[layer] = gaps(layer, node);
      turn[layer] = distances_from_centre(layer, node);
      left[layer] = first_lanes(boxes_[layer].boxes - node * kLanes);
    };
    for (open();;) {
      left[layer] &= bits(gap[layer] <= reach_);
      if (!left[layer]) {
        if (layer++ == boxes_.top()) return;
        node /= kLanes;
        continue;
      }
      const int lane = first_in_turn(turn[layer], left[layer]), child = node * kLanes + lane;
      left[layer] &= ~(1u << lane);
      if (!is_wanted(layer, child)) continue;
      if (layer == 1) {
        visit_leaves(child);
      } else {
        --layer, node = child;
        open();
      }
    }
  }

 private:
  static constexpr int kMostLayers = 7;  // enough for 2^31 points

  // Of the lanes whose bit is set in `left`, the one with the least turn.
  FLEMME_INLINE static int first_in_turn(Lanes<T> turn, unsigned left) {
    const auto own_bit = Integers<T>::from_lanes([](int lane) { return 1 << lane; });
    const Lanes<T> turns =
        select((Integers<T>(left) & own_bit) == Integers<T>(0), Lanes<T>(kInfinity<T>), turn);
    return lowest_bit(bits(turns == least_across<8, 4, 2, 1>(turns)) & left);
  }

  FLEMME_INLINE Lanes<T> farthest_reach() const { return greatest_across<8, 4, 2, 1>(found_.reach()); }

  FLEMME_INLINE const Lanes<T>* children(int layer, unsigned node) const {
    return boxes_.template children<kDims>(layer, node);
  }

  // The distance from the box around the queries to each of a node's children.
  FLEMME_INLINE Lanes<T> gaps(int layer, int node) const {
    const Lanes<T>* box = children(layer, node);
    return distance<Norm>(queries_.dims(), [&](int axis) {
      return gap_between_intervals(box[2 * axis], box[2 * axis + 1], queries_.low(axis), queries_.high(axis));
    });
  }

  FLEMME_INLINE Lanes<T> distances_from_centre(int layer, int node) const {
    const Lanes<T>* box = children(layer, node);
    return distance<Norm>(queries_.dims(), [&](int axis) {
      const Lanes<T> half(0.5), centre = queries_.low(axis) * half + queries_.high(axis) * half;
      return difference_to_interval(centre, box[2 * axis], box[2 * axis + 1]);
    });
  }

  // Whether any one query may want something in a box.
  FLEMME_INLINE bool is_wanted(int layer, unsigned box) const {
    const Lanes<T>* node = children(layer, box / kLanes);
    const Lanes<T> away = distance<Norm>(queries_.dims(), [&](int axis) {
      return difference_to_interval<Lanes<T>>(queries_.coordinate(axis), node[2 * axis][box % kLanes],
                                              node[2 * axis + 1][box % kLanes]);
    });
    return bits(found_.wants(away, boxes_[layer].lowest[box]));
  }

  // The leaves nearest to the queries go first, to shorten the reach for the rest. A whole group of leaves is
  // tested before any of it is measured, because a mispredicted branch costs as much as a needless leaf.
  FLEMME_INLINE void visit_leaves(int node) {
    const int first = node * kLanes, count = boxes_[0].boxes - first;
    const Lanes<T> gap =
        select(lane_numbers<T>() < Integers<T>(count), gaps(0, node), Lanes<T>(kInfinity<T>));
    unsigned left = first_lanes(count);
    for (Lanes<T> limit = least_across<8, 4, 2, 1>(gap);; limit = reach_) {
      unsigned group = bits(gap <= limit) & left, wanted = 0;
      if (!group) return;
      left &= ~group;
      for (; group; group &= group - 1)
        wanted |= unsigned(is_wanted(0, first + lowest_bit(group))) << lowest_bit(group);
      for (; wanted; wanted &= wanted - 1) found_.take(leaves_, first + lowest_bit(wanted));
      reach_ = farthest_reach();
    }
  }

  const QueryTile<T, kDims>& queries_;
  const BoxLayers<T>& boxes_;
  const Leaves& leaves_;
  Accumulator& found_;
  Lanes<T> reach_;  // the farthest that any query reaches, in every lane
};

template <typename Norm, typename T, int kDims, typename Leaves, typename Accumulator>
FLEMME_INLINE void walk(const QueryTile<T, kDims>& queries, const BoxLayers<T>& boxes, const Leaves& leaves,
                        Accumulator& found) {
  TreeWalk<T, kDims, Norm, Leaves, Accumulator>(queries, boxes, leaves, found).run();
}

}  // namespace flemme::FLEMME_ISA
