// One round of bidding. All bids see the same prices, and ties go to the lowest bidder.
#pragma once

#include "auction/cuda/shortlists.cuh"

namespace flemme::cuda {

template <typename Team>
class Round {
  using Real = typename Team::Real;
  using Part = ListPart<Real, kUsualReaders>;

 public:
  // An offer carries a stamp that beats those of all earlier rounds, so labels need clearing only this often.
  static constexpr int kStamps = 1 << 16;

  // Stale bidders join their queue, and losers and the evicted are active in the next round. `stamp` counts
  // down. Calls between() after the offers. Returns how many bids won.
  template <typename Between>
  FLEMME_DEVICE static int run(Team& team, Queues& queues, int stamp, Between between) {
    const auto& arrays = team.arrays;
    Part::template share<Team>(queues.active, [&](int place, bool is_wanted) {
      offer(team, arrays.active_on(queues.side, place), place, is_wanted, queues.stale, stamp);
    });
    queues.stale += team.take_tally().count[0];
    between();
    FLEMME_FOR_THREADS(Team, place, queues.active) {
      const int target = arrays.scratch[place];
      if (target < 0) continue;
      int unplaced = arrays.active_on(queues.side, place);
      if (unplaced == int(unsigned(arrays.label[target]))) {
        const int evicted = arrays.holder[target];
        arrays.price[target] = arrays.quote[place].price;
        arrays.holder[target] = unplaced;
        unplaced = evicted;
        team.count(1);
      }
      if (unplaced >= 0) arrays.active_on(queues.side ^ 1, team.count(0)) = unplaced;
    }
    const Tally tally = team.take_tally();
    queues.active = tally.count[0], queues.side ^= 1;
    return tally.count[1];
  }

 private:
  // The least label wins. Any bid may, so the leading bits of the increment are enough to rank them.
  FLEMME_DEVICE static Word64 label_of(int stamp, float increment, int bidder) {
    const unsigned rank = ~bits_as<unsigned>(increment) << 1 >> 16;
    return Word64(unsigned(stamp) << 16 | rank) << 32 | unsigned(bidder);
  }

  FLEMME_DEVICE static void offer(const Team& team, int bidder, int place, bool is_wanted, int stale,
                                  int stamp) {
    const auto& arrays = team.arrays;
    const Part part(arrays.shortlist[bidder]);
    const Real outside = arrays.outside[bidder], epsilon = team.epsilon();
    Real value[Part::kEntries], best = kInfinity<Real>, second = kInfinity<Real>;
#pragma unroll
    for (int e = 0; e < Part::kEntries; ++e) {
      value[e] = part.cost.at[e] + arrays.price[part.target.at[e]];
      second = lesser(second, greater(best, value[e])), best = lesser(best, value[e]);
    }
    for (int step = kUsualReaders / 2; step; step /= 2) {
      const Real other = from_partner(best, step);
      second = lesser(lesser(second, from_partner(second, step)), greater(best, other));
      best = lesser(best, other);
    }

    // Each bidder starts from another reader among the nearly best, or alike bidders would win one at a time.
    int target = -1;
    Real chosen = best;
#pragma unroll
    for (int e = 0; e < Part::kEntries; ++e) {
      if (value[e] <= best + epsilon / 4) target = part.target.at[e], chosen = value[e];
    }
    const unsigned willing = ballot(target >= 0) >> (lane() - Part::reader()) & ((1 << kUsualReaders) - 1);
    const unsigned ahead = willing & (~0u << unsigned(bidder) % kUsualReaders);
    if (!is_wanted || Part::reader() != lowest_bit(ahead ? ahead : willing)) return;

    if (is_stale(best, outside, epsilon)) {
      arrays.stale[stale + team.count(0)] = bidder;
      arrays.scratch[place] = -1;
      return;
    }
    const Real price = arrays.price[target];
    const Real offered = bid_price(price, chosen, lesser(outside, chosen == best ? second : best), epsilon);
    atomicMin(&arrays.label[target], label_of(stamp, float(offered - price), bidder));
    arrays.scratch[place] = target;
    arrays.quote[place].price = offered;
  }
};

}  // namespace flemme::cuda
