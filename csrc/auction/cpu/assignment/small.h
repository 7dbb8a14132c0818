// Small clouds of equal size, solved exactly.
//
// Their whole cost matrix fits in the cache, so each bidder in turn can follow the cheapest chain of
// evictions, with the least price rises that leave no holder any regret (Jonker and Volgenant, 1987). That
// takes a fraction of the time that phases of bidding would.
#pragma once

#include <optional>

#include "auction/cpu/plan.h"
#include "auction/rules.h"
#include "cpu/buffer.h"
#include "cpu/lanes.h"

namespace flemme::FLEMME_ISA {

class SmallSolver {
 public:
  // Returns nothing for what the auction must decide: invalid or larger clouds, a coarse eps, a tight budget.
  template <typename T>
  static std::optional<Solution> solve(Both<Cloud<T>> clouds, const AuctionOptions& options) {
    const int size = clouds.x.size;
    if (size > kMost || options.eps > options.floor) return {};
    SmallSolver solver(size, options.bids_per_point * size);
    const double extent = solver.fill_costs(clouds, options.squared);
    if (!is_finite(extent)) return {};
    solver.sell_to_nearest();
    for (int bidder = 0; bidder < size; ++bidder) {
      if (solver.partner_[bidder] < 0 && !solver.place(bidder)) return {};
    }
    return solver.certified(options, extent);
  }

 private:
  using V = Lanes<double>;
  static constexpr int kMost = kCoarsestSize, kMostTiles = kMost / kLanes;

  SmallSolver(int size, double budget)
      : size_(size), tiles_(divide_up(size, kLanes)), budget_(budget), costs_(size * tiles_) {
    for (int j = 0; j < tiles_ * kLanes; ++j)
      price_[j] = j < size ? 0 : kInfinity<double>, holder_[j] = partner_[j] = -1;
  }

  static double& at(V* lanes, int position) { return reinterpret_cast<double*>(lanes)[position]; }
  V* row(int bidder) const { return &costs_[bidder * tiles_]; }

  // Returns the extent, or NaN for a coordinate that is not finite.
  template <typename T>
  double fill_costs(Both<Cloud<T>> clouds, bool squared) {
    const int dims = clouds.x.dims;
    Buffer<V> targets(size_t(dims) * tiles_);
    Diagonal diagonal;
    for (int axis = 0; axis < dims; ++axis) {
      V low(kInfinity<double>), high(-kInfinity<double>), zero_unless_bad(0);
      for (int tile = 0; tile < tiles_; ++tile) {
        for (int side : {0, 1}) {
          const V block = V::from_lanes(
              [&](int lane) { return clouds[side][lesser(tile * kLanes + lane, size_ - 1)][axis]; });
          low = lesser(low, block), high = greater(high, block),
          zero_unless_bad = zero_unless_bad + (block - block);
          targets[size_t(tile) * dims + axis] = block;
        }
      }
      if (bits(zero_unless_bad == V(0)) != first_lanes(kLanes)) return kNaN<double>;
      diagonal.add_axis(least(low), greatest(high));
    }
    if (diagonal.length() == kLargest<double>) return kInfinity<double>;
    const V scale(1 / diagonal.length());
    for (int i = 0; i < size_; ++i) {
      for (int tile = 0; tile < tiles_; ++tile) {
        const auto along = [&](int axis) {
          return (targets[size_t(tile) * dims + axis] - V(clouds.x[i][axis])) * scale;
        };
        row(i)[tile] = moving_cost<V>(squared, dims, along);
      }
    }
    return diagonal.length();
  }

  // Prices each target so that its nearest bidder values it at 0 and nobody lower, and sells it if it can.
  void sell_to_nearest() {
    for (int tile = 0; tile < tiles_; ++tile) {
      V nearest(kInfinity<double>);
      Integers<double> bidder(0);
      for (int i = 0; i < size_; ++i) {
        bidder = select(row(i)[tile] < nearest, Integers<double>(i), bidder);
        nearest = lesser(row(i)[tile], nearest);
      }
      for (int lane = 0, j = tile * kLanes; lane < kLanes && j < size_; ++lane, ++j) {
        price_[j] = -nearest[lane];
        if (partner_[bidder[lane]] < 0) partner_[holder_[j] = int(bidder[lane])] = j;
      }
    }
  }

  // Dijkstra's search from the bidder to the nearest unsold target. Each step counts as a bid.
  bool place(int start) {
    V distance[kMostTiles], open_price[kMostTiles];  // both infinite once a target is settled
    Integers<double> came_by[kMostTiles];
    for (int tile = 0; tile < tiles_; ++tile) {
      distance[tile] = kInfinity<double>, open_price[tile] = V::load(price_ + tile * kLanes),
      came_by[tile] = start;
    }
    std::pair<int, double> settled[kMost];
    int count = 0, target = 0;
    double reach = 0, offset = 0;
    for (int bidder = start;;) {
      if (budget_-- <= 0) return false;
      V nearest(kInfinity<double>);
      Integers<double> nearest_tile(0);
      for (int tile = 0; tile < tiles_; ++tile) {
        const V through = row(bidder)[tile] + open_price[tile] + V(offset);
        came_by[tile] = select(through < distance[tile], Integers<double>(bidder), came_by[tile]);
        distance[tile] = lesser(through, distance[tile]);
        nearest_tile = select(distance[tile] < nearest, Integers<double>(tile), nearest_tile);
        nearest = lesser(distance[tile], nearest);
      }
      reach = least(nearest);
      const int lane = lowest_bit(bits(nearest == V(reach)));
      const int tile = int(nearest_tile[lane]);
      target = tile * kLanes + lane;
      if ((bidder = holder_[target]) < 0) break;
      settled[count++] = {target, reach};
      const auto is_settled = lane_numbers<double>() == Integers<double>(lane);
      distance[tile] = select(is_settled, V(kInfinity<double>), distance[tile]);
      open_price[tile] = select(is_settled, V(kInfinity<double>), open_price[tile]);
      offset = reach - (at(row(bidder), target) + price_[target]);
    }
    while (count--) price_[settled[count].first] += reach - settled[count].second;
    for (int bidder = -1; bidder != start; target = std::exchange(partner_[bidder], target)) {
      bidder = holder_[target] = int(came_by[target / kLanes][target % kLanes]);
    }
    return true;
  }

  std::optional<Solution> certified(const AuctionOptions& options, double extent) {
    Plan plan;
    plan.reserve(size_);
    double cost = 0, regret = 0;
    for (int i = 0; i < size_; ++i) {
      V best(kInfinity<double>);
      for (int tile = 0; tile < tiles_; ++tile)
        best = lesser(best, row(i)[tile] + V::load(price_ + tile * kLanes));
      cost += at(row(i), partner_[i]);
      regret += at(row(i), partner_[i]) + price_[partner_[i]] - least(best);
      plan.push_back({i, partner_[i], 1});
    }
    if (regret / size_ > allowed_gap_at(options, cost / size_)) return {};
    return Solution{std::move(plan), in_units(options, greater(cost - regret, 0.0) / size_, extent), true};
  }

  int size_, tiles_;
  double budget_;
  Buffer<V> costs_;
  double price_[kMost];
  int holder_[kMost], partner_[kMost];
};

}  // namespace flemme::FLEMME_ISA
