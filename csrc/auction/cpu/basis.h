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
    for (const Share& share : span(plan)) {
      team.checkpoint();
      const Arc arc{share.units, cost_(share.bidder, share.target)};
      const int bidder = targets_ + share.bidder, apex = common_ancestor(bidder, share.target);
      const double gain = rise_from(apex, bidder) - arc.cost - rise_from(apex, share.target);
      move_round_cycle(bidder, share.target, arc, apex, gain > 0);
    }
    for (int root = 0; root < targets_; ++root) {
      if (nodes_[root].parent != kNone) continue;
      nodes_[root].potential = prices[root];
      for (int child = nodes_[root].first_child; child != kNone; child = nodes_[child].next) reprice(child);
    }
  }

  // How much a unit moved along this arc would save.
  double saving(int bidder, int target) const {
    return nodes_[targets_ + bidder].potential - cost_(bidder, target) - nodes_[target].potential;
  }

  // Takes an arc that saves something into the forest.
  void exchange(int bidder, int target) {
    const Arc arc{0, cost_(bidder, target)};
    const int node = targets_ + bidder, apex = common_ancestor(node, target);
    reprice(apex == kNone ? hang(node, target, arc, kNone) : move_round_cycle(node, target, arc, apex, true));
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

  struct Arc {
    int units;
    double cost;
  };

  struct Vertex {
    int parent = kNone, first_child = kNone, next = kNone, previous = kNone;
    int units = 0;  // on the arc to the parent
    unsigned visit = 0;
    double rise = 0;       // over the parent's potential: the arc's cost for a bidder, minus it for a target
    double potential = 0;  // a target's price, or a bidder's value for any of its arcs
  };

  bool is_bidder(int node) const { return node >= targets_; }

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
          attach(other, node, {share.units, cost_(share.bidder, share.target)});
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

  double rise_from(int ancestor, int node) const {
    double rise = 0;
    for (; node != ancestor; node = nodes_[node].parent) rise += nodes_[node].rise;
    return rise;
  }

  // Moves mass onto (or off) an arc from outside the forest, and round its cycle, until some arc is empty.
  // Returns the top of the subtree that then hangs elsewhere, if any does.
  int move_round_cycle(int bidder, int target, Arc arc, int apex, bool onto) {
    // With more on the new arc, the bidder's path loses at bidders and the target's at targets.
    const int sign = onto ? 1 : -1;
    const auto change = [&](int start, int node) {
      return is_bidder(node) == is_bidder(start) ? -sign : sign;
    };
    int moved = onto ? kLargest<int> : arc.units, emptied = kNone, top = kNone;
    for (int start : {bidder, target}) {
      for (int node = start; node != apex; node = nodes_[node].parent) {
        if (change(start, node) < 0 && nodes_[node].units < moved)
          moved = nodes_[node].units, emptied = node, top = start;
      }
    }
    for (int start : {bidder, target}) {
      for (int node = start; node != apex; node = nodes_[node].parent)
        nodes_[node].units += change(start, node) * moved;
    }
    arc.units += sign * moved;
    return top == kNone ? kNone : hang(top, top == bidder ? target : bidder, arc, emptied);
  }

  void attach(int node, int parent, Arc arc) {
    Vertex& at = nodes_[node];
    at.parent = parent, at.previous = kNone, at.units = arc.units,
    at.rise = is_bidder(node) ? arc.cost : -arc.cost;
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
  int hang(int top, int parent, Arc arc, int cut) {
    for (int node = top; node != kNone;) {
      const Vertex before = nodes_[node];
      detach(node);
      attach(node, parent, arc);
      parent = node, arc = {before.units, magnitude(before.rise)};
      node = node == cut ? kNone : before.parent;
    }
    return top;
  }

  // Derives a subtree's potentials from its parent's.
  void reprice(int top) {
    for (int node = top;;) {
      nodes_[node].potential = nodes_[nodes_[node].parent].potential + nodes_[node].rise;
      if (!is_bidder(node)) prices_[node] = Real(nodes_[node].potential);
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
