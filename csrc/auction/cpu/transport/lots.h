// A target that is sold in parts, each at the price that was paid for it.
#pragma once

#include "auction/cpu/plan.h"

namespace flemme::FLEMME_ISA {

inline constexpr int kUnsold = -1;

template <typename Real>
class Lots {
 public:
  struct Lot {
    Real price;
    int holder;
    Units units;
  };

  void offer(Real price, Units units) { heap_.assign(1, {price, kUnsold, units}); }

  const Lot& cheapest() const { return heap_[0]; }
  auto begin() const { return heap_.begin(); }
  auto end() const { return heap_.end(); }

  void raise_to(Real price) {
    for (Lot& lot : heap_) lot.price = greater(lot.price, price);
  }

  // Sells the bidder up to `wanted` units at `price`: from the lots that are cheaper.
  // Calls evict(holder, units) for each part, and returns their sum.
  template <typename Evict>
  FLEMME_INLINE Units sell(int bidder, Units wanted, Real price, Evict evict) {
    Units bought = 0, kept = 0;
    do {
      Lot& lot = heap_[0];
      if (lot.holder == bidder) {
        kept += lot.units;
      } else {
        const Units units = lesser(wanted - bought, lot.units);
        bought += units;
        evict(lot.holder, units);
        if (lot.units -= units) break;
      }
      const Lot last = heap_.back();
      heap_.pop_back();
      if (heap_.empty()) break;
      sink(0, last);
    } while (bought < wanted && heap_[0].price < price);
    add({price, bidder, bought + kept});
    return bought;
  }

 private:
  // A target with more lots than this may have several of one holder.
  static constexpr size_t kSearchedLots = 16;

  FLEMME_INLINE void add(Lot lot) {
    for (size_t at = 0; at < lesser(heap_.size(), kSearchedLots); ++at) {
      if (heap_[at].holder != lot.holder) continue;
      return sink(at, {greater(lot.price, heap_[at].price), lot.holder, lot.units + heap_[at].units});
    }
    size_t at = heap_.size();
    heap_.push_back(lot);
    for (; at && lot.price < heap_[(at - 1) / 2].price; at = (at - 1) / 2) heap_[at] = heap_[(at - 1) / 2];
    heap_[at] = lot;
  }

  // The standard heap cannot change a lot in place.
  FLEMME_INLINE void sink(size_t at, Lot lot) {
    for (size_t child; (child = 2 * at + 1) < heap_.size(); at = child) {
      child += heap_[lesser(child + 1, heap_.size() - 1)].price < heap_[child].price;
      if (lot.price <= heap_[child].price) break;
      heap_[at] = heap_[child];
    }
    heap_[at] = lot;
  }

  std::vector<Lot> heap_;
};

}  // namespace flemme::FLEMME_ISA
