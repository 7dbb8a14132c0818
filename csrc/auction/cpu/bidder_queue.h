// The order in which bidders take their turns.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

namespace flemme::FLEMME_ISA {

// After so many bids, a phase looks whether the user has pressed Ctrl-C.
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

}  // namespace flemme::FLEMME_ISA
