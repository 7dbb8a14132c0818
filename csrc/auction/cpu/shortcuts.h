// Pairs that sorting solves, and whose many ties would make bidding slow or inexact.
#pragma once

#include <optional>

#include "auction/cpu/levels.h"
#include "auction/cpu/plan.h"

namespace flemme::FLEMME_ISA {

// Clouds that are a shuffle of each other get a plan of cost exactly 0, however close their points lie.
template <typename T>
std::optional<Plan> match_shuffle(Both<const KdTree<T>*> trees) {
  const Both<Cloud<T>> clouds{trees.x->cloud(), trees.y->cloud()};
  const int size = clouds.x.size, dims = clouds.x.dims;
  const T* box = trees.x->extremes();
  if (!std::equal(box, box + 2 * dims, trees.y->extremes())) return {};
  const auto sorted = [&](Cloud<T> cloud) {
    std::vector<int> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
      return std::lexicographical_compare(cloud[a], cloud[a + 1], cloud[b], cloud[b + 1]);
    });
    return order;
  };
  const std::vector<int> x = sorted(clouds.x), y = sorted(clouds.y);
  Plan plan;
  for (int i = 0; i < size; ++i) {
    if (!std::equal(clouds.x[x[i]], clouds.x[x[i] + 1], clouds.y[y[i]])) return {};
    plan.push_back({x[i], y[i], 1});
  }
  return plan;
}

// The points' positions along a line, in order, or nothing as soon as one lies off it.
inline std::vector<std::pair<double, int>> positions_along(const Points& points, const double* origin,
                                                           const std::vector<double>& direction) {
  std::vector<std::pair<double, int>> positions;
  for (int i = 0; i < points.size; ++i) {
    double position = 0;
    for (int axis = 0; axis < points.dims; ++axis)
      position += (points[i][axis] - origin[axis]) * direction[axis];
    if (cost_between(true, points.dims, points[i], origin) - position * position > 1e-12) return {};
    positions.push_back({position, i});
  }
  std::sort(positions.begin(), positions.end());
  return positions;
}

// On a line, matching in order is optimal. Projection shortens every move, so the cost between the positions
// is a lower bound even where rounding has put points beside the line.
inline std::optional<Solution> match_along_line(const Level& level, const AuctionOptions& options,
                                                double extent) {
  const int dims = level.bidders.dims;
  const double *origin = level.bidders[0], *far = origin;
  double length = 0;
  for (const Points* cloud : {&level.bidders, &level.targets}) {
    for (const double* end : {(*cloud)[0], (*cloud)[cloud->size - 1]}) {
      const double away = cost_between(false, dims, origin, end);
      if (away > length) length = away, far = end;
    }
  }
  if (length == 0) return {};
  std::vector<double> direction(dims);
  for (int axis = 0; axis < dims; ++axis) direction[axis] = (far[axis] - origin[axis]) / length;
  const auto bidders = positions_along(level.bidders, origin, direction);
  const auto targets = bidders.empty() ? bidders : positions_along(level.targets, origin, direction);
  if (targets.empty()) return {};

  const auto in_order = [](const Masses& masses, const auto& positions) {
    Masses sorted;
    for (const auto& [position, point] : positions) sorted.push_back(masses[point]);
    return sorted;
  };
  Plan plan;
  complete(plan, in_order(level.bidders.masses, bidders), in_order(level.targets.masses, targets));
  const double total = double(total_of(level.bidders.masses));
  std::vector<double> costs;
  double bound = 0;
  for (Share& share : plan) {
    bound += as_cost(options, magnitude(bidders[share.bidder].first - targets[share.target].first)) *
             double(share.units) / total;
    share.bidder = bidders[share.bidder].second, share.target = targets[share.target].second;
    costs.push_back(
        cost_between(options.squared, dims, level.bidders[share.bidder], level.targets[share.target]));
  }
  const auto [cost, bulk] = mean_and_bulk(plan, costs, level.bidders.masses);
  if (cost - bound > allowed_gap_at(options, bulk)) return {};
  return Solution{std::move(plan), in_units(options, lesser(bound, cost), extent), true};
}

}  // namespace flemme::FLEMME_ISA
