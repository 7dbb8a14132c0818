// Runs the schedule over one pair's levels.
#pragma once

#include <optional>

#include "auction/cpu/basis.h"
#include "auction/cpu/bidding.h"
#include "auction/cpu/market.h"

namespace flemme::FLEMME_ISA {

template <int kDims>
class Solver {
 public:
  Solver(const std::vector<Level>& levels, const AuctionOptions& options, Team team)
      : squared_(options.squared),
        team_(team),
        schedule_(options, greater(levels[0].bidders.size, levels[0].targets.size)),
        best_(levels[0].bidders.size, levels[0].targets.size) {
    const int coarsest = int(levels.size()) - 1;
    for (int level = coarsest; level >= 0; --level)
      solve<float>(levels[level], levels[lesser(level + 1, coarsest)]);
    if (schedule_.needs_more_precision()) solve<double>(levels[0], levels[0]);
    if (int64_t(best_.shares.size()) > plan_capacity(best_.bidders(), best_.targets()))
      drop_cycles(levels[0]);
  }

  Solution solution(double extent) const {
    return {best_, schedule_.lower_bound(extent), schedule_.converged()};
  }

 private:
  template <typename Real>
  void solve(const Level& level, const Level& parent) {
    Market<Real, kDims> market(level, squared_, parent, outcome_);
    Plan plan(level.bidders.size, level.targets.size);
    std::optional<Transport<Real>> transport;
    if (plan.bidders() != plan.targets()) transport.emplace(plan);
    outcome_.holder.resize(plan.targets());
    outcome_.partner.resize(plan.bidders());
    schedule_.begin_level(
        {level.is_coarse, level.spread, plan.bidders(), plan.supply() > 1, market.rounding(0)});
    // Exchanges in float64 go on from where those in float32 ended.
    bool resume = std::is_same_v<Real, double> && exchanging_;
    while (true) {
      if (std::exchange(resume, false)) {
        plan = best_;
      } else {
        const int64_t bids = transport ? transport->run(market, schedule_, plan, team_)
                                       : assign<Real>(market, schedule_, plan, team_);
        plan.complete();
        record(market, plan);
        exchanging_ = prefers_exchanges(plan, bids);
      }
      if (exchanging_) {
        exchanging_ = exchange_arcs(market, plan, schedule_.last_epsilon() / 2);
        record(market, plan);
        if (exchanging_) schedule_.skip_to_goal();
      }
      if (schedule_.wants_certificate()) schedule_.certify(mean_regret(market, plan));
      for (const Share& share : plan.shares) {
        outcome_.holder[share.target] = share.bidder;
        outcome_.partner[share.bidder] = share.target;
      }
      if (!schedule_.advance()) break;
      market.prepare_phase([&](int target) { return outcome_.holder[target]; });
    }
    if (schedule_.wants_neighbor_bound()) {
      std::fill_n(market.prices(), plan.targets(), 0);
      market.forget_bounds();
      record(market, plan);
      schedule_.certify(mean_regret(market, plan));
    }
    outcome_.price.assign(market.prices(), market.prices() + plan.targets());
  }

  // A plan needs about one exchange per cycle, and each takes as long as a bid for every 100 points. Where no
  // bidder has to split, the optimum is no tree, and bidding is always faster.
  bool prefers_exchanges(const Plan& plan, int64_t bids_per_phase) const {
    if (plan.supply() == 1 || !schedule_.far_from_goal()) return false;
    const double cycles = double(plan.shares.size()) - plan.bidders() - plan.targets();
    return cycles * plan.bidders() / 100 < bids_per_phase * schedule_.phases_to_goal();
  }

  // Offers each bidder's best targets to the basis, and returns true once none saves anything. Ties can make
  // exchanges go in circles, so their number is capped.
  template <typename Real>
  bool exchange_arcs(Market<Real, kDims>& market, Plan& plan, double worthwhile) {
    Basis basis(plan, market.prices(), [&](int i, int j) { return market.cost(i, j); }, team_);
    int64_t exchanges_left = 16 * (int64_t(plan.bidders()) + plan.targets());
    const auto sweep = [&](auto offer) {
      const int64_t before = exchanges_left;
      for (int i = 0; i < plan.bidders() && exchanges_left && schedule_.spend(1);) {
        if ((i + exchanges_left) % 16 == 0) team_.checkpoint();
        // A bidder keeps its turn while it gains, since one may have to serve most of the targets.
        const int target = offer(i);
        basis.saving(i, target) > worthwhile ? (basis.exchange(i, target), --exchanges_left) : ++i;
      }
      return exchanges_left < before;
    };
    // Searches need prices that have not fallen since their bounds were taken; the lists alone do not.
    while (market.forget_bounds(), sweep([&](int i) { return market.bid(i, 0).target; })) {
      while (sweep([&](int i) { return market.best_listed(i); })) continue;
    }
    basis.write(plan);
    return exchanges_left > 0;
  }

  // Leaves fewer shares than there are points.
  void drop_cycles(const Level& level) {
    const auto cost = [&](int i, int j) {
      return cost_between(squared_, level.bidders.dims, level.bidders[i], level.targets[j]);
    };
    Basis(best_, outcome_.price.data(), cost, team_).write(best_);
  }

  template <typename Real>
  void record(Market<Real, kDims>& market, const Plan& plan) {
    costs_.resize(plan.shares.size());
    for (size_t s = 0; s < costs_.size(); ++s)
      costs_[s] = market.cost(plan.shares[s].bidder, plan.shares[s].target);
    const auto [cost, bulk] = plan.mean_and_bulk(costs_);
    if (schedule_.record({cost, bulk, market.rounding(cost)})) best_ = plan;
  }

  // Of the plan that was recorded last.
  template <typename Real>
  double mean_regret(Market<Real, kDims>& market, const Plan& plan) {
    constexpr int kBiddersPerTask = 128;
    market.refresh_floors();
    std::vector<Real> best(plan.bidders());
    team_.for_each(divide_up(plan.bidders(), kBiddersPerTask), [&](int64_t task) {
      const int begin = task * kBiddersPerTask, end = lesser(begin + kBiddersPerTask, plan.bidders());
      for (int i = begin; i < end; ++i) best[i] = market.best_value(i);
    });
    double sum = 0;
    for (size_t s = 0; s < costs_.size(); ++s) {
      const Share& share = plan.shares[s];
      sum += (costs_[s] + market.prices()[share.target] - best[share.bidder]) * share.units;
    }
    return sum * plan.unit_mass();
  }

  bool squared_;
  Team team_;
  Schedule schedule_;
  Plan best_;
  Outcome outcome_;
  bool exchanging_ = false;
  std::vector<double> costs_;  // of the last phase's shares
};

}  // namespace flemme::FLEMME_ISA
