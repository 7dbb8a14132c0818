// One phase of bidding, for equal and for unequal sizes.
//
// Both kinds start from nothing sold, stop early when the budget is spent, and return the number of bids.
#pragma once

#include <algorithm>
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

// Equal sizes: a bid takes a whole target and evicts its holder.
template <typename Real, typename Market>
int64_t assign(Market& market, Schedule& schedule, Plan& plan, Team team) {
  std::vector<int> holder(plan.targets(), -1);
  BidderQueue queue(plan.bidders());
  int64_t bids = 0;
  for (; !queue.empty() && schedule.spend(1); ++bids) {
    if (bids % kBidsPerCheckpoint == 0) team.checkpoint();
    const int bidder = queue.pop();
    market.prefetch(queue.peek());
    const auto bid = market.bid(bidder, Real(schedule.epsilon()));
    market.prices()[bid.target] = bid.price;
    const int evicted = std::exchange(holder[bid.target], bidder);
    if (evicted >= 0) queue.push(evicted);
  }
  plan.shares.clear();
  for (int j = 0; j < plan.targets(); ++j) {
    if (holder[j] >= 0) plan.shares.push_back({holder[j], j, 1});
  }
  return bids;
}

// Unequal sizes (Bertsekas and Castañón, 1989): a target is sold in lots, each at the price that was paid for
// it, and quotes the lowest. A bid takes as much of the cheapest lot as the bidder has left to place.
template <typename Real>
class Transport {
 public:
  explicit Transport(const Plan& plan) : lots_(plan.targets()), unplaced_(plan.bidders()) {}

  template <typename Market>
  int64_t run(Market& market, Schedule& schedule, Plan& plan, Team team) {
    for (int j = 0; j < plan.targets(); ++j) lots_[j].assign(1, {market.prices()[j], kUnsold, plan.demand()});
    std::fill(unplaced_.begin(), unplaced_.end(), plan.supply());
    BidderQueue queue(plan.bidders());
    int64_t bids = 0;
    while (!queue.empty()) {
      const int bidder = queue.pop();
      for (; unplaced_[bidder] && schedule.spend(1); ++bids) {
        if (bids % kBidsPerCheckpoint == 0) team.checkpoint();
        const auto bid = market.bid(bidder, Real(schedule.epsilon()));
        std::vector<Lot>& lots = lots_[bid.target];
        buy(lots, bidder, bid.price, unplaced_[bidder] < plan.supply(), queue);
        market.prices()[bid.target] = lots.front().price;
      }
    }
    plan.shares.clear();
    for (int j = 0; j < plan.targets(); ++j) {
      for (const Lot& lot : lots_[j]) {
        if (lot.holder != kUnsold) plan.shares.push_back({lot.holder, j, lot.units});
      }
    }
    return bids;
  }

 private:
  static constexpr int kUnsold = -1;

  struct Lot {
    Real price;
    int holder, units;

    bool operator<(const Lot& other) const { return price > other.price; }  // the cheapest tops the heap
  };

  void buy(std::vector<Lot>& lots, int bidder, Real price, bool holds_something, BidderQueue& queue) {
    Lot& cheapest = lots.front();
    int units = 0;
    if (cheapest.holder != bidder) {
      units = lesser(unplaced_[bidder], cheapest.units);
      unplaced_[bidder] -= units;
      cheapest.units -= units;
      if (cheapest.holder != kUnsold) {
        if (unplaced_[cheapest.holder] == 0) queue.push(cheapest.holder);
        unplaced_[cheapest.holder] += units;
      }
      if (cheapest.units == 0) {
        std::pop_heap(lots.begin(), lots.end());
        lots.pop_back();
      }
    }
    const auto own = holds_something ? std::find_if(lots.begin(), lots.end(),
                                                    [&](const Lot& lot) { return lot.holder == bidder; })
                                     : lots.end();
    if (own == lots.end()) {
      lots.push_back({price, bidder, units});
      std::push_heap(lots.begin(), lots.end());
    } else {
      *own = {greater(price, own->price), bidder, own->units + units};
      std::make_heap(lots.begin(), lots.end());
    }
  }

  std::vector<std::vector<Lot>> lots_;
  std::vector<int> unplaced_;
};

}  // namespace flemme::FLEMME_ISA
