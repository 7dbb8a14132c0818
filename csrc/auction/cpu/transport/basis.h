// A plan whose support is a forest, with potentials at which all its arcs are equally good.
#pragma once

#include <vector>

#include "auction/cpu/plan.h"
#include "cpu/team.h"

namespace flemme::FLEMME_ISA {

// `Cost` maps (bidder, target) to a double. Nodes are the targets, then the bidders.
template <typename Cost>
class Basis {
 public:
  // Cancels the plan's cycles, which never raises its cost. Each tree's root keeps its price.
  template <typename Real>
  Basis(const Plan& plan, int bidders, int targets, const Real* prices, Cost cost, Team team)
      : targets_(targets), cost_(cost), nodes_(size_t(targets) + bidders), units_(nodes_.size()) {
    for (int target = 0; target < targets; ++target) nodes_[target].rise = prices[target];
    for (const Share& share : span(plan)) {
      team.checkpoint();
      const Arc arc{share.units, cost_(share.bidder, share.target)};
      const Cycle cycle = cycle_through(targets_ + share.bidder, share.target);
      move_round(cycle, arc, cycle.rise > arc.cost);
    }
  }

  // Derives every potential from its parent's. Exchanges leave them out of date.
  void update_potentials() {
    const unsigned visit = ++visit_;
    // The last order still has most parents first, which keeps the climbs short and predictable.
    std::swap(order_, last_order_);
    order_.resize(nodes_.size());
    int* placed = order_.data();
    for (int node : last_order_) {
      int* const first = placed;
      for (; node != kNone && nodes_[node].visit != visit; node = nodes_[node].parent) *placed++ = node;
      if (placed - first > 1) std::reverse(first, placed);
      double potential = node == kNone ? 0 : nodes_[node].sum;
      for (const int* below = first; below < placed; ++below) {
        Vertex& at = nodes_[*below];
        at.sum = potential += at.rise, at.visit = visit;
      }
    }
  }

  double price(int target) const { return nodes_[target].sum; }
  double value(int bidder) const { return nodes_[targets_ + bidder].sum; }  // for any of its arcs

  // Takes an arc into the forest if a unit moved along it saves more than `worthwhile`.
  bool exchange(int bidder, int target, double worthwhile) {
    const Arc arc{0, cost_(bidder, target)};
    const Cycle cycle = cycle_through(targets_ + bidder, target);
    if (cycle.rise - arc.cost <= worthwhile) return false;
    cycle.apex == kNone ? hang(cycle.bidder, target, arc, kNone) : move_round(cycle, arc, true);
    return true;
  }

  Plan plan() const {
    Plan plan;
    for (int node = 0; node < int(nodes_.size()); ++node) {
      const int parent = nodes_[node].parent;
      if (units_[node])
        plan.push_back({greater(node, parent) - targets_, lesser(node, parent), units_[node]});
    }
    return plan;
  }

 private:
  static constexpr int kNone = -1;

  struct Arc {
    Units units;
    double cost;
  };

  struct Vertex {
    int parent = kNone;
    unsigned visit = 0;
    double rise = 0;  // over the parent's potential: the arc's cost for a bidder, minus it for a target
    double sum = 0;   // of rises: the potential, or how far the last climb had come
  };

  // What an arc from outside the forest closes.
  struct Cycle {
    int bidder, target;
    int apex;     // kNone between two trees
    double rise;  // from the target's potential to the bidder's
  };

  bool is_bidder(int node) const { return node >= targets_; }

  // Grows a forest breadth first, and returns the shares that would close a cycle.
  Plan span(const Plan& plan) {
    constexpr size_t kEnd = kLargest<size_t>;
    std::vector<size_t> first(nodes_.size(), kEnd), following(2 * plan.size());
    for (size_t end = 0; end < following.size(); ++end) {
      const Share& share = plan[end / 2];
      following[end] = std::exchange(first[end % 2 ? targets_ + share.bidder : share.target], end);
    }
    std::vector<bool> reached(nodes_.size()), used(plan.size());
    Plan left_over;
    for (int root = 0; root < targets_; ++root) {
      if (reached[root]) continue;
      reached[root] = true;
      order_.push_back(root);
      for (size_t head = order_.size() - 1; head < order_.size(); ++head) {
        const int node = order_[head];
        for (size_t end = first[node]; end != kEnd; end = following[end]) {
          if (used[end / 2]) continue;
          used[end / 2] = true;
          const Share& share = plan[end / 2];
          const int other = is_bidder(node) ? share.target : targets_ + share.bidder;
          if (reached[other]) {
            left_over.push_back(share);
            continue;
          }
          reached[other] = true;
          order_.push_back(other);
          attach(other, node, {share.units, cost_(share.bidder, share.target)});
        }
      }
    }
    return left_over;
  }

  // Climbs from both ends in turn, so that a short cycle costs little in a deep tree.
  Cycle cycle_through(int bidder, int target) {
    const unsigned visit = ++visit_;
    const auto meets_other = [&](int& node, double& sum) {
      if (node == kNone) return false;
      Vertex& at = nodes_[node];
      if (at.visit == visit) return true;
      at.visit = visit, at.sum = sum, sum += at.rise, node = at.parent;
      return false;
    };
    double bidder_sum = 0, target_sum = 0;
    for (int a = bidder, b = target; a != kNone || b != kNone;) {
      if (meets_other(a, bidder_sum)) return {bidder, target, a, bidder_sum - nodes_[a].sum};
      if (meets_other(b, target_sum)) return {bidder, target, b, nodes_[b].sum - target_sum};
    }
    return {bidder, target, kNone, bidder_sum - target_sum};
  }

  // Moves mass onto (or off) the arc, and round its cycle, until some arc is empty and leaves.
  void move_round(Cycle cycle, Arc arc, bool onto) {
    // With more on the new arc, the bidder's path loses at bidders and the target's at targets.
    Units moved = onto ? kLargest<Units> : arc.units;
    int emptied = kNone, top = kNone;
    losers_.clear(), gainers_.clear();
    for (int start : {cycle.bidder, cycle.target}) {
      bool loses = onto;
      for (int node = start; node != cycle.apex; node = nodes_[node].parent, loses = !loses) {
        (loses ? losers_ : gainers_).push_back(node);
        if (loses && units_[node] < moved) moved = units_[node], emptied = node, top = start;
      }
    }
    for (int node : losers_) units_[node] -= moved;
    for (int node : gainers_) units_[node] += moved;
    arc.units += onto ? moved : -moved;
    if (top != kNone) hang(top, top == cycle.bidder ? cycle.target : cycle.bidder, arc, emptied);
  }

  void attach(int node, int parent, Arc arc) {
    nodes_[node].parent = parent, nodes_[node].rise = is_bidder(node) ? arc.cost : -arc.cost;
    units_[node] = arc.units;
  }

  // Cuts the arc above `cut` (kNone: takes the whole tree) and hangs that subtree by `top` from `parent`.
  void hang(int top, int parent, Arc arc, int cut) {
    for (int node = top; node != kNone;) {
      const int next = node == cut ? kNone : nodes_[node].parent;
      attach(node, parent, std::exchange(arc, {units_[node], magnitude(nodes_[node].rise)}));
      parent = std::exchange(node, next);
    }
  }

  int targets_;
  Cost cost_;
  std::vector<Vertex> nodes_;
  Masses units_;  // on each node's arc to its parent
  std::vector<int> order_, last_order_, losers_, gainers_;
  unsigned visit_ = 0;
};

}  // namespace flemme::FLEMME_ISA
