// Reads and renews the bidders' shortlists.
#pragma once

#include "auction/cuda/boxes.cuh"

namespace flemme::cuda {

// A list is read by a few neighbouring lanes, so that a block reads many lists at once. This is one such
// reader's part. Fewer readers do less work in all, and more finish a single list sooner.
template <typename Real, int kReaders>
struct ListPart {
  static constexpr int kEntries = kWarp / kReaders;

  template <typename T>
  struct alignas(16) Entries {
    T at[kEntries];
  };

  Entries<int> target;
  Entries<Real> cost;

  FLEMME_DEVICE explicit ListPart(const Shortlist<Real>& list)
      : target(reinterpret_cast<const Entries<int>*>(list.target)[reader()]),
        cost(reinterpret_cast<const Entries<Real>*>(list.cost)[reader()]) {}

  FLEMME_DEVICE static int reader() { return lane() % kReaders; }

  // Shares `count` lists among the team, and calls read(place, is_wanted) in each reader. Whole warps go
  // together, so the spare readers of the last one repeat its last place.
  template <typename Team, typename Read>
  FLEMME_DEVICE static void share(int count, Read read) {
    constexpr int kListsPerWarp = kWarp / kReaders;
#pragma unroll 1
    for (int first = Team::warp() * kListsPerWarp; first < count; first += Team::warps() * kListsPerWarp) {
      const int place = first + lane() / kReaders;
      read(lesser(place, count - 1), place < count);
    }
  }

  // Of the whole list. All lanes of the warp must ask.
  template <typename Prices>
  FLEMME_DEVICE Real best_value(Prices price_of) const {
    Real best = kInfinity<Real>;
#pragma unroll
    for (int e = 0; e < kEntries; ++e) best = lesser(best, cost.at[e] + price_of(target.at[e]));
    for (int step = kReaders / 2; step; step /= 2) best = lesser(best, from_partner(best, step));
    return best;
  }
};

inline constexpr int kUsualReaders = 4;

// Calls use(bidder, best listed value, bound on the others) for every bidder, in one thread.
template <typename Team, typename Use>
FLEMME_DEVICE void survey_lists(const Team& team, Use use) {
  using Part = ListPart<typename Team::Real, kUsualReaders>;
  Part::template share<Team>(team.size, [&](int bidder, bool is_wanted) {
    const auto outside = team.arrays.outside[bidder];
    const auto best =
        Part(team.arrays.shortlist[bidder]).best_value([&](int j) { return team.arrays.price[j]; });
    if (is_wanted && !Part::reader()) use(bidder, best, outside);
  });
}

// A first list is one leaf, and is stale. One warp writes it.
template <typename Team>
FLEMME_DEVICE void seed_shortlist(const Team& team, int bidder, int leaf) {
  auto& list = team.arrays.shortlist[bidder];
  list.target[lane()] = leaf * kWarp + lane();
  list.cost[lane()] = team.cost(team.bidder(bidder), leaf * kWarp + lane());
}

// One warp: if the bidder has an unlisted target whose value is below `limit`, its best one takes the place
// of the worst on the list. Prices may later fall back as far as their quotes, so those decide what leaves
// the list.
// If `varies`, bidders spread out: each takes the best that a lane of its own choice has seen.
template <bool kSquared, typename Team>
FLEMME_DEVICE void list_best_below(const Team& team, int bidder, typename Team::Real limit, bool varies) {
  using Real = typename Team::Real;
  const auto& arrays = team.arrays;
  const auto from = team.point_of(bidder);
  Real best = limit;
  int found = -1;
  Boxes<Team>(team).template search<kSquared>(from, limit, [&](int first, unsigned leaves) {
    if (!leaves) return;
    for (; leaves; leaves &= leaves - 1) {
      const int leaf = first + lowest_bit(leaves), j = leaf * kWarp + lane();
      const Real value = team.cost(kSquared, from, leaf, lane()) + arrays.price[j];
      if (value < best) best = value, found = j;
    }
    if (!varies) limit = warp_min(best);
  });
  const unsigned finders = ballot(found >= 0 && (varies || best == limit));
  if (!finders) return;
  const unsigned ahead = varies ? finders & (~0u << unsigned(bidder) % kWarp) : 0;
  found = from_lane(found, lowest_bit(ahead ? ahead : finders));
  Shortlist<Real>& list = arrays.shortlist[bidder];
  const Real value = list.cost[lane()] + arrays.quote[list.target[lane()]].price;
  const unsigned worst = ballot(value == warp_max(value));
  if (ballot(list.target[lane()] == found) || lane() != lowest_bit(worst)) return;
  list.target[lane()] = found, list.cost[lane()] = team.cost(from, found);
  arrays.outside[bidder] = lesser(arrays.outside[bidder], value);
}

// A warp renews one bidder's list. Each lane keeps the best target that it sees in its place in any leaf.
template <typename Team, bool kSquared>
class Renewal {
  using Real = typename Team::Real;

 public:
  FLEMME_DEVICE Renewal(const Team& team, int bidder)
      : team_(team), bidder_(bidder), from_(team.point_of(bidder)) {}

  FLEMME_DEVICE void run() {
    Shortlist<Real>& list = team_.arrays.shortlist[bidder_];
    const int listed = list.target[lane()];
    const Real listed_value = list.cost[lane()] + team_.arrays.price[listed];
    const int home =
        unsigned(from_lane(listed, lowest_bit(ballot(listed_value == warp_min(listed_value))))) / kWarp;
    limit_ = search_limit(listed_value);
    kept_ = candidate(home);
    int queued = 0;
    Boxes<Team>(team_).template search<kSquared>(from_, limit_, [&](int first, unsigned leaves) {
      if (unsigned(home - first) < kWarp) leaves &= ~(1u << (home - first));
      // Each bidder starts at another leaf, so that bidders with the same tastes keep different targets.
      const int turn =
          bits_below(__funnelshift_r(leaves, leaves, bidder_), unsigned(lane() - bidder_) % kWarp);
      if (leaves >> lane() & 1) queue()[queued + turn] = first + lane();
      queued += __popc(leaves);
      if (queued <= kLeavesQueued - kWarp) return;
      scan(queued), queued = 0;
      limit_ = lesser(limit_, search_limit(kept_.value));
    });
    scan(queued);

    const Real outside = lesser(warp_min(rejected_), limit_);
    const int place = place_by_leaf(kept_.leaf);
    list.target[place] = kept_.leaf * kWarp + lane();
    list.cost[place] = kept_.cost;
    if (lane() == 0) team_.arrays.outside[bidder_] = outside;
  }

 private:
  // In units of ε: a target must be this much better than the one seen before it. Under half, or the new list
  // could be stale.
  static constexpr double kTieMargin = 0.4;
  // Their loads and square roots overlap.
  static constexpr int kLeavesAtOnce = 4;

  struct Candidate {
    int leaf;
    Real cost, value;
  };

  FLEMME_DEVICE static int* queue() { return Team::block().leaves[warp_in_block()]; }

  FLEMME_DEVICE Candidate candidate(int leaf) const {
    const Real cost = team_.cost(kSquared, from_, leaf, lane());
    return {leaf, cost, cost + team_.arrays.price[leaf * kWarp + lane()]};
  }

  template <int kCount>
  FLEMME_DEVICE void consider(const int* leaves) {
    Candidate candidates[kCount];
    for (int k = 0; k < kCount; ++k) candidates[k] = candidate(leaves[k]);
    for (const Candidate& candidate : candidates) {
      const bool is_better = candidate.value < kept_.value - margin_;
      rejected_ = lesser(rejected_, is_better ? kept_.value : candidate.value);
      kept_ = {is_better ? candidate.leaf : kept_.leaf, is_better ? candidate.cost : kept_.cost,
               is_better ? candidate.value : kept_.value};
    }
  }

  FLEMME_DEVICE void scan(int count) {
    __syncwarp();
    const int* next = queue();
#pragma unroll 1
    for (; count >= kLeavesAtOnce; count -= kLeavesAtOnce, next += kLeavesAtOnce)
      consider<kLeavesAtOnce>(static_cast<const int*>(__builtin_assume_aligned(next, 16)));
    if (count & 2) consider<2>(next);
    if (count & 1) consider<1>(next + (count & 2));
    __syncwarp();
  }

  // A quarter of the list or more has values within this limit. A higher one makes the search slower, but the
  // list lasts longer.
  FLEMME_DEVICE static Real search_limit(Real value) {
    value = lesser(value, from_partner(value, 1));
    return warp_max(lesser(value, from_partner(value, 2)));
  }

  // Where a lane's entry goes, so that readers fetch the prices of one leaf together, from one cache line.
  FLEMME_DEVICE static int place_by_leaf(int leaf) {
    const unsigned peers = __match_any_sync(kAllLanes, leaf);
    const int leader = lowest_bit(peers), size = __popc(peers);
    const unsigned rank =
        from_lane(warp_prefix_sum(lane() == leader ? size : 0), leader) - size + bits_below(peers, lane());
    return rank % kUsualReaders * (kWarp / kUsualReaders) + rank / kUsualReaders;
  }

  const Team& team_;
  const int bidder_;
  const decltype(team_.point_of(0)) from_;
  const Real margin_ = Team::epsilon() * Real(kTieMargin);
  Real limit_;  // boxes whose values are all above this are left out
  Candidate kept_;
  Real rejected_ = kInfinity<Real>;  // the best value that this lane saw and did not keep
};

}  // namespace flemme::cuda
