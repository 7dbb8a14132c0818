// What each bidder would buy at the current prices.
#pragma once

#include "auction/cpu/price_tree.h"

namespace flemme::FLEMME_ISA {

// What a level hands to the next, or float32 to float64.
struct Outcome {
  std::vector<double> price;  // per target
  std::vector<int> holder;    // per target, one of its bidders
  std::vector<int> partner;   // per bidder, one of its targets

  void note_partners(const Level& level, const Plan& plan) {
    holder.resize(level.targets.size);
    partner.resize(level.bidders.size);
    for (const Share& share : plan) holder[share.target] = share.bidder, partner[share.bidder] = share.target;
  }
};

template <typename Real, int kDims>
class Market {
 public:
  using V = Lanes<Real>;

  struct Bid {
    int target;
    Real price;
  };

  // Starts from zero prices when there is no `previous` outcome, which is one on the level `parent`.
  Market(const Level& level, bool squared, const Level& parent, const Outcome& previous)
      : level_(level),
        squared_(squared),
        bidders_(level.bidders.coordinates.begin(), level.bidders.coordinates.end()),
        tree_(level.targets, squared),
        shortlists_(level.bidders.size),
        outside_(level.bidders.size, -kInfinity<Real>) {
    const bool fresh = previous.price.empty();
    const int bidder_group = parent.bidders.size == level.bidders.size ? 1 : kCoarsening;
    const int target_group = parent.targets.size == level.targets.size ? 1 : kCoarsening;
    for (int j = 0; j < level.targets.size; ++j) {
      const int k = j / target_group;
      const auto cost = [&](const double* to) {
        return cost_between(squared, dims(), parent.bidders[previous.holder[k]], to);
      };
      prices()[j] =
          fresh ? 0
                : Real(inherited_price(previous.price[k], cost(parent.targets[k]), cost(level.targets[j])));
    }
    for (int i = 0; i < level.bidders.size; ++i) {
      const int tile = fresh ? 0 : previous.partner[i / bidder_group] * target_group / kLanes;
      shortlists_[i] = {tree_.tile_costs(bidder(i), tile),
                        Integers<Real>(tile * kLanes) + lane_numbers<Real>()};
    }
    if (fresh) {
      tree_.refresh_bases();
    } else {
      prepare_phase([&](int j) { return previous.holder[j / target_group] * bidder_group; });
    }
  }

  Real* prices() { return tree_.prices(); }

  double rounding(double mean_cost) {
    double sum = 0;
    for (int j = 0; j < level_.targets.size; ++j) sum += magnitude(prices()[j]);
    return value_rounding<Real>(squared_, sum / level_.targets.size, mean_cost);
  }

  double cost(int bidder, int target) const {
    return cost_between(squared_, dims(), level_.bidders[bidder], level_.targets[target]);
  }

  // Centres the prices, so that they keep their precision, and fits the tree to the last plan.
  template <typename Holder>
  void prepare_phase(Holder holder) {
    const Real mean =
        Real(std::accumulate(prices(), prices() + level_.targets.size, 0.0) / level_.targets.size);
    for (int j = 0; j < level_.targets.size; ++j) prices()[j] -= mean;
    for (Real& bound : outside_) bound -= mean;
    tree_.fit_slopes([&](int j) { return bidder(holder(j)); });
  }

  FLEMME_INLINE Bid bid(int bidder, Real epsilon) {
    V values = listed_values(bidder);
    V best = least_across<8, 4, 2, 1>(values);
    if (is_stale(best.first(), outside_[bidder], epsilon)) {
      values = renew_shortlist(bidder, values);
      best = least_across<8, 4, 2, 1>(values);
    }
    const int lane = lowest_bit(bits(values == best));
    const V others = select(lane_numbers<Real>() == Integers<Real>(lane), V(outside_[bidder]), values);
    const int target = shortlists_[bidder].target[lane];
    return {target, bid_price(prices()[target], best.first(), least(others), epsilon)};
  }

  FLEMME_INLINE void prefetch(int bidder) const {
    for (size_t at = 0; at < sizeof(Shortlist); at += 64)
      __builtin_prefetch(reinterpret_cast<char*>(&shortlists_[bidder]) + at);
  }

  FLEMME_INLINE Real best_listed_value(int bidder) const { return least(listed_values(bidder)); }

  // Calls use(target, value) for each listed target whose value is below `limit`.
  template <typename Use>
  FLEMME_INLINE void for_listed_below(int bidder, Real limit, Use use) const {
    const V values = listed_values(bidder);
    for (unsigned below = bits(values < V(limit)); below; below &= below - 1)
      use(int(shortlists_[bidder].target[lowest_bit(below)]), values[lowest_bit(below)]);
  }

  // Afterwards the list holds the bidder's best target.
  void relist(int bidder) { renew_shortlist(bidder, listed_values(bidder)); }

  // Returns the bidder's best value, or `limit` if that is lower.
  Real best_value(int bidder, Real limit = kInfinity<Real>) const {
    Real best = lesser(best_listed_value(bidder), limit);
    if (outside_[bidder] >= best) return best;
    V found(best);
    tree_.search(
        this->bidder(bidder), best,
        [&](int tile) {
          found = lesser(found, tree_.tile_costs(this->bidder(bidder), tile) + tree_.tile_prices(tile));
        },
        [] {});
    return least(found);
  }

  void refresh_bases() {
    tree_.refresh_bases();
    searches_since_refresh_ = 0;
  }

  // The bounds hold only while prices rise, so this must follow any fall.
  void forget_bounds() {
    std::fill(outside_.begin(), outside_.end(), -kInfinity<Real>);
    refresh_bases();
  }

 private:
  // Each lane has the best target that the last search saw in that lane of any tile.
  struct Shortlist {
    V cost;
    Integers<Real> target;
  };

  FLEMME_INLINE int dims() const { return dims_of<kDims>(level_.bidders.dims); }
  FLEMME_INLINE const Real* bidder(int i) const { return &bidders_[size_t(i) * dims()]; }

  FLEMME_INLINE V listed_values(int bidder) const {
    const Shortlist& list = shortlists_[bidder];
    return list.cost + V::from_lanes([&](int lane) { return tree_.prices()[list.target[lane]]; });
  }

  // Half of the list or more has values within this limit. A higher one makes the search slower, but the list
  // lasts longer.
  FLEMME_INLINE static Real search_limit(V values) {
    return greatest_across<4, 2, 1>(least_across<8>(values)).first();
  }

  __attribute__((noinline)) FLEMME_FLATTEN V renew_shortlist(int bidder, V stale_values) {
    if (++searches_since_refresh_ > 4 * tree_.tiles()) refresh_bases();
    const Real* from = this->bidder(bidder);
    Shortlist list = shortlists_[bidder];
    V best = stale_values, second(kInfinity<Real>);
    Real limit = search_limit(stale_values);
    tree_.search(
        from, limit,
        [&](int tile) {
          const V cost = tree_.tile_costs(from, tile), value = cost + tree_.tile_prices(tile);
          const Integers<Real> target = Integers<Real>(tile * kLanes) + lane_numbers<Real>();
          second = select(target == list.target, second, lesser(second, greater(value, best)));
          list.cost = select(value < best, cost, list.cost);
          list.target = select(value < best, target, list.target);
          best = lesser(value, best);
        },
        [&] { limit = lesser(limit, search_limit(best)); });
    shortlists_[bidder] = list;
    outside_[bidder] = lesser(least(second), limit);
    return best;
  }

  const Level& level_;
  bool squared_;
  std::vector<Real> bidders_;
  PriceTree<Real, kDims> tree_;
  Buffer<Shortlist> shortlists_;
  std::vector<Real> outside_;
  int searches_since_refresh_ = 0;
};

}  // namespace flemme::FLEMME_ISA
