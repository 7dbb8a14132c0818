// Walks a tree of boxes for a warp of queries, and hands an accumulator the leaves that it may want.
#pragma once

#include "nearest/cuda/box_tree.cuh"

namespace flemme::cuda::indexed {

// The turn of a child that has been visited, or that does not exist.
inline constexpr int kClosed = kLargest<int>;

// The shared memory of a block that walks. A warp has one open node on each layer, and each of its lanes
// keeps two facts about one child of that node.
template <typename T>
struct Path {
  T gap[kMostLayers][kThreads];     // the distance to the box around the warp's queries
  int turn[kMostLayers][kThreads];  // the least goes first; the low five bits hold the lane
};

// One leaf of a cloud, whose points a warp searches for together, a lane each.
template <typename T>
struct QueryLeaf {
  Point<T> own;     // this lane's query
  Point<T> middle;  // stands for the whole leaf when children are put in order
  Box<T> around;

  FLEMME_DEVICE static QueryLeaf of(const Point<T>* points, const Box<T>* boxes, int leaf) {
    const Point<T>* const first = points + leaf * kWarp;
    return {first[lane()], first[kWarp / 2], boxes[leaf]};
  }
};

template <typename Norm, typename T>
FLEMME_DEVICE T distance_to_box(const Point<T>& point, const Box<T>& box) {
  return distance<Norm>(3, [&](int axis) {
    return difference_to_interval(point.coordinate[axis], box.low[axis], box.high[axis]);
  });
}

template <typename Norm, typename T>
FLEMME_DEVICE T gap_between(const Box<T>& a, const Box<T>& b) {
  return distance<Norm>(3, [&](int axis) {
    return gap_between_intervals(a.low[axis], a.high[axis], b.low[axis], b.high[axis]);
  });
}

// The whole warp calls this together. To open a node, each lane tests one child against the box around the
// queries. The children that pass are taken nearest first, and entered if any one query wants them.
template <typename Norm, typename T, typename Leaves, typename Accumulator>
FLEMME_DEVICE void walk(const QueryLeaf<T>& queries, BoxTree<T> tree, const Leaves& leaves,
                        Accumulator& found, Path<T>& path) {
  const int top = top_layer(tree.size);
  int layer = top, node = 0;
  const Box<T>* boxes = tree.boxes + layer_start(top, tree.capacity);
  T reach = warp_max(found.reach());
  const auto open = [&] {
    const int child = node * kWarp + lane(), count = boxes_on(layer, tree.size);
    const Box<T> box = boxes[lesser(child, count - 1)];
    // The bits of a float that is not negative order as the float does.
    const int nearness = bits_as<int>(float(distance_to_box<Norm>(queries.middle, box)));
    path.gap[layer][thread_in_block()] = gap_between<Norm>(queries.around, box);
    path.turn[layer][thread_in_block()] = child < count ? (nearness & -kWarp) | lane() : kClosed;
  };

  for (open();;) {
    int& turn = path.turn[layer][thread_in_block()];
    const int next = warp_min(path.gap[layer][thread_in_block()] <= reach ? turn : kClosed);
    if (next == kClosed) {
      if (layer == top) return;
      boxes += boxes_on(layer++, tree.capacity);
      node /= kWarp;
      continue;
    }
    if (lane() == next % kWarp) turn = kClosed;
    const int child = node * kWarp + next % kWarp;
    const Box<T> box = boxes[child];
    if (!ballot(found.wants(distance_to_box<Norm>(queries.own, box), box.lowest_index))) continue;
    if (layer > 0) {
      boxes -= boxes_on(--layer, tree.capacity);
      node = child;
      open();
      continue;
    }
    found.take(leaves, child);
    reach = warp_max(found.reach());
  }
}

}  // namespace flemme::cuda::indexed
