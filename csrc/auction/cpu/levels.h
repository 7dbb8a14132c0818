// A pair of clouds as the auction sees it: sorted, normalised, and summarised at coarser scales.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "auction/cpu/plan.h"
#include "cpu/kd_tree.h"

namespace flemme::FLEMME_ISA {

struct Points {
  int size, dims;
  std::vector<double> coordinates;
  Masses masses;

  Points(int size, int dims) : size(size), dims(dims), coordinates(size_t(size) * dims), masses(size, 1) {}
  double* operator[](size_t point) { return &coordinates[point * dims]; }
  const double* operator[](size_t point) const { return &coordinates[point * dims]; }
};

struct Level {
  Points bidders, targets;
  bool is_assignment;  // as many bidders as targets, all of mass 1
  bool is_coarse;
  Both<double> spread;  // see LevelSummary
};

struct Pyramid {
  double extent;
  Both<std::vector<int>> original;  // the index that each sorted bidder (x) and target (y) came with
  std::vector<Level> levels;        // finest first
};

// Continues a tree's splits inside a tile, down to the groups that a centroid replaces.
template <typename T>
void split_into_groups(Cloud<T> cloud, int* points, int count) {
  if (count <= kCoarsening) return;
  int widest = 0;
  T widest_width = 0;
  for (int axis = 0; axis < cloud.dims; ++axis) {
    T low = kInfinity<T>, high = -kInfinity<T>;
    for (int i = 0; i < count; ++i)
      low = lesser(low, cloud[points[i]][axis]), high = greater(high, cloud[points[i]][axis]);
    widest = high - low > widest_width ? axis : widest;
    widest_width = greater(high - low, widest_width);
  }
  T keys[kLanes] = {};
  int unsorted[kLanes];
  for (int i = 0; i < count; ++i) keys[i] = cloud[unsorted[i] = points[i]][widest];
  const auto all = Lanes<T>::load(keys);
  for (int i = 0; i < count; ++i) {
    const unsigned before = bits(all < Lanes<T>(keys[i])) | (bits(all == Lanes<T>(keys[i])) & first_lanes(i));
    points[count_bits(before & first_lanes(count))] = unsorted[i];
  }
  const int on_left = count > 2 * kCoarsening ? 2 * kCoarsening : kCoarsening;
  split_into_groups(cloud, points, on_left);
  split_into_groups(cloud, points + on_left, count - on_left);
}

// Returns the centroids of consecutive points, and the RMS distance of the points from them.
inline std::pair<Points, double> coarsen(const Points& fine, bool is_assignment) {
  Points coarse(coarser_size(fine.size), fine.dims);
  const int group = coarse.size == fine.size ? 1 : kCoarsening;
  double spread = 0;
  for (int k = 0; k < coarse.size; ++k) {
    const int first = k * group, count = lesser(group, fine.size - first);
    spread += write_centroid(fine[first], count, fine.dims, coarse[k]);
    if (is_assignment) continue;
    const Units* masses = &fine.masses[first];
    coarse.masses[k] = std::accumulate(masses, masses + count, Units(0));
    for (int axis = 0; axis < fine.dims; ++axis) {
      coarse[k][axis] = 0;
      for (int i = 0; i < count; ++i) coarse[k][axis] += fine[first + i][axis] * masses[i] / coarse.masses[k];
    }
  }
  return {std::move(coarse), root(spread / fine.size)};
}

// Needs sorted trees, and no masses for an assignment. Fewer than three coordinates are padded with zeros.
template <typename T>
Pyramid build_pyramid(Both<const KdTree<T>*> trees, Both<const Masses*> masses, Team team) {
  const Both<Cloud<T>> clouds{trees.x->cloud(), trees.y->cloud()};
  const bool is_assignment = !masses.x;
  const int dims = clouds.x.dims;
  const T *x_box = trees.x->extremes(), *y_box = trees.y->extremes();
  Diagonal diagonal;
  std::vector<double> centre(dims);
  for (int axis = 0; axis < dims; ++axis) {
    centre[axis] = diagonal.add_axis(lesser(x_box[2 * axis], y_box[2 * axis]),
                                     greater(x_box[2 * axis + 1], y_box[2 * axis + 1]));
  }
  Pyramid pyramid;
  pyramid.extent = diagonal.length();
  pyramid.levels.push_back(
      {{clouds.x.size, greater(dims, 3)}, {clouds.y.size, greater(dims, 3)}, is_assignment, false, {}});
  team.for_each(2, [&](int64_t side) {
    const Cloud<T> cloud = clouds[side];
    std::vector<int>& order = side ? pyramid.original.y : pyramid.original.x;
    order.assign(trees[side]->indices(), trees[side]->indices() + cloud.size);
    for (int i = 0; i < cloud.size && cloud.size > kCoarsestSize; i += kLanes) {
      if (i % 65536 == 0) team.checkpoint();
      split_into_groups(cloud, &order[i], lesser(kLanes, cloud.size - i));
    }
    Points& points = side ? pyramid.levels[0].targets : pyramid.levels[0].bidders;
    for (int i = 0; i < cloud.size; ++i) {
      if (!is_assignment) points.masses[i] = (*masses[side])[order[i]];
      for (int axis = 0; axis < dims; ++axis) {
        points[i][axis] = (cloud[order[i]][axis] - centre[axis]) / pyramid.extent;
      }
    }
  });
  while (greater(pyramid.levels.back().bidders.size, pyramid.levels.back().targets.size) > kCoarsestSize) {
    auto [bidders, bidder_spread] = coarsen(pyramid.levels.back().bidders, is_assignment);
    auto [targets, target_spread] = coarsen(pyramid.levels.back().targets, is_assignment);
    // A cloud that was small enough already loses no detail, so the other's counts for both.
    const Both<double> spread{
        bidder_spread, targets.size == pyramid.levels.back().targets.size ? bidder_spread : target_spread};
    pyramid.levels.push_back({std::move(bidders), std::move(targets), is_assignment, true, spread});
  }
  return pyramid;
}

}  // namespace flemme::FLEMME_ISA
