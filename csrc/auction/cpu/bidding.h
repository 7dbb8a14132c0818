// One phase of bidding between points of equal mass.
#pragma once

#include <vector>

#include "auction/cpu/plan.h"
#include "auction/schedule.h"
#include "cpu/team.h"

namespace flemme::FLEMME_ISA {

inline constexpr int kBidsPerCheckpoint = 256;

// The bidders with something left to place, first in first out; it starts with all of them.
class BidderQueue {
 public:
  explicit BidderQueue(int bidders) : ring_(bidders), waiting_(bidders) {
    std::iota(ring_.begin(), ring_.end(), 0);
  }

  bool empty() const { return waiting_ == 0; }

  int peek() const { return ring_[head_]; }  // any bidder, if none is waiting

  int pop() {
    --waiting_;
    return ring_[std::exchange(head_, next(head_))];
  }

  void push(int bidder) {
    ring_[std::exchange(tail_, next(tail_))] = bidder;
    ++waiting_;
  }

 private:
  size_t next(size_t at) const { return at + 1 == ring_.size() ? 0 : at + 1; }

  std::vector<int> ring_;
  size_t head_ = 0, tail_ = 0;
  int waiting_;
};

// A bid takes a whole target and evicts its holder. Starts from nothing sold, and stops early if the budget
// is spent.
template <typename Real, typename Market>
Plan assign(int size, Market& market, Schedule& schedule, Team team) {
  std::vector<int> holder(size, -1);
  BidderQueue queue(size);
  for (int64_t bids = 0; !queue.empty() && schedule.spend(1); ++bids) {
    if (bids % kBidsPerCheckpoint == 0) team.checkpoint();
    const int bidder = queue.pop();
    market.prefetch(queue.peek());
    const auto bid = market.bid(bidder, Real(schedule.epsilon()));
    market.prices()[bid.target] = bid.price;
    const int evicted = std::exchange(holder[bid.target], bidder);
    if (evicted >= 0) queue.push(evicted);
  }
  Plan plan;
  plan.reserve(size);
  for (int j = 0; j < size; ++j) {
    if (holder[j] >= 0) plan.push_back({holder[j], j, 1});
  }
  if (int(plan.size()) < size) complete(plan, Masses(size, 1), Masses(size, 1));
  return plan;
}

}  // namespace flemme::FLEMME_ISA
