// A plan whose support is a forest, with the prices that make every arc of it exactly as good as the next.
//
// Between unequal sizes the optimum is such a tree, and bidding rebuilds it anew in every phase. Exchanging
// the last few wrong arcs, as the network simplex method does, is several times faster.
#pragma once

#include <vector>

#include "auction/cpu/plan.h"
#include "cpu/team.h"

namespace flemme::FLEMME_ISA {

// `Cost` maps (bidder, target) to a double. Nodes are the targets, then the bidders.
template <typename Real, typename Cost>
class Basis {
 public:
  // Cancels the plan's cycles, which never raises its cost. Each tree's root keeps its price.
  Basis(const Plan& plan, Real* prices, Cost cost, Team team)
      : targets_(plan.targets()), prices_(prices), cost_(cost), nodes_(plan.targets() + plan.bidders()) {
    for (int j = 0; j < targets_; ++j) nodes_[j].potential = prices[j];
    for (const Share& share : span(plan)) {
      team.checkpoint();
      exchange(share.bidder, share.target, share.units);
    }
  }

  // How much a unit moved along this arc would save.
  double saving(int bidder, int target) const {
    return nodes_[targets_ + bidder].potential - cost_(bidder, target) - nodes_[target].potential;
  }

  // Takes an arc that carries `units` from outside the forest, and moves mass round its cycle, the cheaper
  // way, until some arc is empty.
  void exchange(int bidder, int target, int units) {
    const double gain = saving(bidder, target);
    const int bidder_node = targets_ + bidder, apex = common_ancestor(bidder_node, target);
    if (apex == kNone) return hang(bidder_node, target, units, kNone, -gain);

    // With more on the new arc, the bidder's path loses at bidders and the target's at targets.
    const int sign = gain > 0 ? 1 : -1;
    const auto change = [&](int start, int node) {
      return is_bidder(node) == is_bidder(start) ? -sign : sign;
    };
    int moved = sign > 0 ? kLargest<int> : units, emptied = kNone, emptied_above = kNone;
    for (int start : {bidder_node, target}) {
      for (int node = start; node != apex; node = nodes_[node].parent) {
        if (change(start, node) < 0 && nodes_[node].units < moved) {
          moved = nodes_[node].units, emptied = node, emptied_above = start;
        }
      }
    }
    for (int start : {bidder_node, target}) {
      for (int node = start; node != apex; node = nodes_[node].parent)
        nodes_[node].units += change(start, node) * moved;
    }
    if (emptied_above == bidder_node) hang(bidder_node, target, units + sign * moved, emptied, -gain);
    if (emptied_above == target) hang(target, bidder_node, units + sign * moved, emptied, gain);
  }

  void write(Plan& plan) const {
    plan.shares.clear();
    for (int node = 0; node < int(nodes_.size()); ++node) {
      const Vertex& at = nodes_[node];
      if (at.parent != kNone && at.units) {
        plan.shares.push_back({greater(node, at.parent) - targets_, lesser(node, at.parent), at.units});
      }
    }
  }

 private:
  static constexpr int kNone = -1;

  struct Vertex {
    int parent = kNone, units = 0;  // of the arc to the parent
    int first_child = kNone, next = kNone, previous = kNone;
    unsigned visit = 0;
    double potential = 0;  // a target's price, or a bidder's value for any of its arcs
  };

  bool is_bidder(int node) const { return node >= targets_; }

  void set_potential(int node, double potential) {
    nodes_[node].potential = potential;
    if (!is_bidder(node)) prices_[node] = Real(potential);
  }

  // Grows a forest breadth first, and returns the shares that would close a cycle.
  std::vector<Share> span(const Plan& plan) {
    std::vector<int> first(nodes_.size(), kNone), following(2 * plan.shares.size()), queue;
    for (int end = 0; end < int(following.size()); ++end) {
      const Share& share = plan.shares[end / 2];
      following[end] = std::exchange(first[end % 2 ? targets_ + share.bidder : share.target], end);
    }
    std::vector<bool> reached(nodes_.size()), used(plan.shares.size());
    std::vector<Share> left_over;
    for (int root = 0; root < targets_; ++root) {
      if (reached[root]) continue;
      reached[root] = true;
      queue.assign(1, root);
      for (size_t head = 0; head < queue.size(); ++head) {
        for (int node = queue[head], end = first[node]; end != kNone; end = following[end]) {
          if (used[end / 2]) continue;
          used[end / 2] = true;
          const Share& share = plan.shares[end / 2];
          const int other = is_bidder(node) ? share.target : targets_ + share.bidder;
          if (reached[other]) {
            left_over.push_back(share);
            continue;
          }
          reached[other] = true;
          queue.push_back(other);
          attach(other, node, share.units);
          set_potential(other, nodes_[node].potential +
                                   (is_bidder(other) ? 1 : -1) * cost_(share.bidder, share.target));
        }
      }
    }
    return left_over;
  }

  // Climbs from both nodes in turn, so that a short cycle costs little in a deep tree.
  int common_ancestor(int a, int b) {
    for (++visit_; a != kNone || b != kNone; std::swap(a, b)) {
      if (a == kNone) continue;
      if (std::exchange(nodes_[a].visit, visit_) == visit_) return a;
      a = nodes_[a].parent;
    }
    return kNone;
  }

  void attach(int node, int parent, int units) {
    Vertex& at = nodes_[node];
    at.parent = parent, at.units = units, at.previous = kNone;
    at.next = std::exchange(nodes_[parent].first_child, node);
    if (at.next != kNone) nodes_[at.next].previous = node;
  }

  void detach(int node) {
    const Vertex& at = nodes_[node];
    if (at.parent == kNone) return;
    (at.previous == kNone ? nodes_[at.parent].first_child : nodes_[at.previous].next) = at.next;
    if (at.next != kNone) nodes_[at.next].previous = at.previous;
  }

  // Cuts the arc above `cut` (kNone: takes the whole tree) and hangs that subtree by `top` from `parent`.
  void hang(int top, int parent, int units, int cut, double shift) {
    for (int node = top; node != kNone;) {
      const Vertex before = nodes_[node];
      detach(node);
      attach(node, parent, units);
      parent = node, units = before.units;
      node = node == cut ? kNone : before.parent;
    }
    for (int node = top;;) {
      set_potential(node, nodes_[node].potential + shift);
      if (nodes_[node].first_child != kNone) {
        node = nodes_[node].first_child;
        continue;
      }
      while (node != top && nodes_[node].next == kNone) node = nodes_[node].parent;
      if (node == top) return;
      node = nodes_[node].next;
    }
  }

  int targets_;
  Real* prices_;
  Cost cost_;
  std::vector<Vertex> nodes_;
  unsigned visit_ = 0;
};

}  // namespace flemme::FLEMME_ISA
