// Builds a tree of bounding boxes over each cloud. The points are sorted along a curve and cut into leaves of
// kWarp. Each higher box encloses a node: kWarp boxes of the layer below, which one warp can test at once.
#pragma once

#include "cuda/curve_order.cuh"
#include "nearest/cuda/point.cuh"

namespace flemme::cuda::indexed {

inline constexpr int kThreads = 128;
inline constexpr int kMostLayers = 5;  // for 2^30 points

// A box covers only the first three coordinates. Further ones can only add to a distance, so the distance to
// the box is still a lower bound.
template <typename T>
struct alignas(16) Box {
  T low[3], high[3];
  int lowest_index, unused;
};

// The number of boxes on a layer; the leaves' are layer 0.
FLEMME_INLINE int boxes_on(int layer, int points) { return ((points - 1) >> (5 * layer + 5)) + 1; }

FLEMME_INLINE int top_layer(int points) {
  int layer = 0;
  while (boxes_on(layer, points) > kWarp) ++layer;
  return layer;
}

// The number of boxes below a layer.
FLEMME_INLINE int layer_start(int layer, int capacity) {
  int start = 0;
  while (layer--) start += boxes_on(layer, capacity);
  return start;
}

// The boxes over `size` targets, layer after layer from the leaves up. Each layer has room for `capacity`.
template <typename T>
struct BoxTree {
  const Box<T>* boxes;
  int size, capacity;
};

// The sorted points and the boxes of every cloud in a batch.
template <typename T>
struct Forest {
  CurveOrder order;
  Point<T>* points;  // a last leaf is filled with copies of the last point
  Box<T>* boxes;
  Both<int> boxes_per_cloud;

  static Forest lay_out(const Pairs& pairs, Arena& arena) {
    const Both<int> boxes{layer_start(kMostLayers, pairs.sides.x.capacity),
                          layer_start(kMostLayers, pairs.sides.y.capacity)};
    return {CurveOrder::lay_out(pairs, arena),
            arena.take<Point<T>>(flat_count(pairs, runs_of(pairs, kWarp)) * kWarp),
            arena.take<Box<T>>(flat_count(pairs, boxes)), boxes};
  }

  FLEMME_DEVICE Point<T>* points_of(const Pairs& pairs, int64_t sample, int side) const {
    return points + flat_index(pairs.sides[side].cloud_of(sample), side, runs_of(pairs, kWarp)) * kWarp;
  }

  FLEMME_DEVICE Box<T>* boxes_of(const Pairs& pairs, int64_t sample, int side) const {
    return boxes + flat_index(pairs.sides[side].cloud_of(sample), side, boxes_per_cloud);
  }
};

template <typename T>
FLEMME_DEVICE Box<T> box_of(const Point<T>& point) {
  const T* at = point.coordinate;
  return {{at[0], at[1], at[2]}, {at[0], at[1], at[2]}, point.index, 0};
}

template <typename T>
FLEMME_DEVICE Box<T> warp_union(Box<T> box) {
  for (int axis = 0; axis < 3; ++axis)
    box.low[axis] = warp_min(box.low[axis]), box.high[axis] = warp_max(box.high[axis]);
  box.lowest_index = warp_min(box.lowest_index);
  return box;
}

// A warp builds one box, from a child in each lane. On layer 0 it also stores the leaf's points.
template <typename T>
__global__ void __launch_bounds__(kThreads)
    build_layer(Pairs pairs, Forest<T> forest, int layer, Both<int> boxes) {
  const Place at = place_of(thread_in_grid() / kWarp, boxes);
  if (at.sample >= pairs.batch || !forest.order.is_valid(pairs, at.sample, at.side)) return;
  const Cloud<T> cloud = pairs.cloud<T>(at.sample, at.side);
  if (at.item >= boxes_on(layer, cloud.size)) return;
  const int capacity = pairs.sides[at.side].capacity, child = at.item * kWarp + lane();
  Box<T>* const tree = forest.boxes_of(pairs, at.sample, at.side);
  Box<T> box;
  if (layer == 0) {
    const auto point =
        Point<T>::of(cloud, forest.order.of(pairs, at.sample, at.side)[lesser(child, cloud.size - 1)]);
    forest.points_of(pairs, at.sample, at.side)[child] = point;
    box = box_of(point);
  } else {
    box = tree[layer_start(layer - 1, capacity) + lesser(child, boxes_on(layer - 1, cloud.size) - 1)];
  }
  box = warp_union(box);
  if (lane() == 0) tree[layer_start(layer, capacity) + at.item] = box;
}

template <typename T>
Forest<T> build_forest(const Pairs& pairs, const Resources& resources) {
  const auto forest = in_workspace(resources, [&](Arena& arena) { return Forest<T>::lay_out(pairs, arena); });
  sort_along_curve(pairs, forest.order, resources);
  for (int layer = 0; layer <= top_layer(pairs.largest_capacity()); ++layer) {
    const Both<int> boxes{boxes_on(layer, pairs.sides.x.capacity), boxes_on(layer, pairs.sides.y.capacity)};
    launch(build_layer<T>, grid_of_threads(flat_count(pairs, boxes) * kWarp, kThreads), resources, pairs,
           forest, layer, boxes);
  }
  return forest;
}

}  // namespace flemme::cuda::indexed
