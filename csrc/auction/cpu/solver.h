// Runs the schedule over one pair's levels.
#pragma once

#include <optional>

#include "auction/cpu/assignment/bidding.h"
#include "auction/cpu/market.h"
#include "auction/cpu/transport/bidding.h"
#include "auction/cpu/transport/exchanges.h"
#include "auction/phases.h"

namespace flemme::FLEMME_ISA {

template <int kDims>
class Solver {
 public:
  // The budget is `options.bids_per_point` times `points`.
  Solver(const std::vector<Level>& levels, const AuctionOptions& options, int points, Team team)
      : squared_(options.squared),
        team_(team),
        schedule_(options, points),
        parts_(parts_per_bidder(levels[0])) {
    const Level& given = levels[0];
    const int coarsest = int(levels.size()) - 1;
    for (int level = coarsest; level >= 0; --level)
      solve<float>(levels[level], levels[lesser(level + 1, coarsest)]);
    if (schedule_.needs_more_precision()) solve<double>(given, given);
    if (int64_t(best_.size()) > plan_capacity(given.bidders.size, given.targets.size)) drop_cycles(given);
  }

  Solution solution(double extent) const {
    return {best_, schedule_.lower_bound(extent), schedule_.converged()};
  }

 private:
  // The driver of run_phases, for one level in one precision. It never pauses.
  template <typename Real>
  struct Phases {
    Solver& solver;
    const Level& level;
    Market<Real, kDims>& market;
    std::optional<Transport<Real, Market<Real, kDims>>> transport = {};
    Plan plan = {};
    // Exchanges in float64 go on from where those in float32 ended.
    bool resumes = std::is_same_v<Real, double> && solver.exchanging_;

    template <typename Question>
    bool consult(Question question) {
      return question(solver.schedule_);
    }

    bool bid() {
      if (std::exchange(resumes, false)) {
        plan = solver.best_;
      } else if (transport) {
        plan = solver.bid_for_parts(level, market, *transport);
      } else {
        plan = assign<Real>(level.bidders.size, market, solver.schedule_, solver.team_);
        solver.record(level, market, plan);
      }
      if (solver.exchanging_) solver.exchange(level, market, plan);
      solver.outcome_.note_partners(level, plan);
      return true;
    }

    bool certify() {
      solver.schedule_.certify(solver.mean_regret(level, market, plan));
      return true;
    }

    void prepare_phase() {
      market.prepare_phase([&](int target) { return solver.outcome_.holder[target]; });
    }

    void clear_prices() {
      std::fill_n(market.prices(), level.targets.size, 0);
      market.forget_bounds();
      solver.record(level, market, plan);
    }
  };

  template <typename Real>
  void solve(const Level& level, const Level& parent) {
    Market<Real, kDims> market(level, squared_, parent, outcome_);
    Phases<Real> phases{*this, level, market};
    if (!level.is_assignment) phases.transport.emplace(level, market);
    schedule_.begin_level(
        {level.is_coarse, level.spread, level.bidders.size, parts_ > 1.5, market.rounding(0)});
    run_phases(phases, Step::kBid);
    outcome_.price.assign(market.prices(), market.prices() + level.targets.size);
  }

  template <typename Real>
  void exchange(const Level& level, Market<Real, kDims>& market, Plan& plan) {
    exchanging_ = exchange_arcs<Real>(level, market, plan, schedule_.last_epsilon() / 2, schedule_, team_);
    record(level, market, plan);
    if (exchanging_) schedule_.skip_to_goal();
  }

  // Runs one phase of the transport auction, and decides whether exchanges follow it.
  template <typename Real>
  Plan bid_for_parts(const Level& level, Market<Real, kDims>& market,
                     Transport<Real, Market<Real, kDims>>& transport) {
    const bool saves_phases = prefers_exchanges(level.bidders.size);
    // Lifts stop after four failed certificates, because bids alone are sure to reach one in the end.
    const bool may_lift = is_finely_split() && schedule_.failed_certificates() < 4;
    Plan plan = transport.run(schedule_, may_lift, team_);
    record(level, market, plan);
    // Exchanges also repair the plan after lifts, where a smaller ε has not helped or is not allowed.
    const bool needs_mending =
        transport.was_cut_short() || schedule_.failed_certificates() >= 2 || !schedule_.may_go_finer();
    exchanging_ = (saves_phases && schedule_.tells_targets_apart()) || (may_lift && needs_mending);
    return plan;
  }

  // The mean number of parts into which an optimal plan may have to split a bidder.
  static double parts_per_bidder(const Level& level) {
    if (level.is_assignment) return 1;
    Units divisor = 0;
    for (const Points* points : {&level.bidders, &level.targets}) {
      for (Units mass : points->masses) divisor = std::gcd(divisor, mass);
    }
    return double(total_of(level.bidders.masses) / divisor) / level.bidders.size;
  }

  // With few parts per bidder, the optimal plan falls into many small trees, and a phase ends as quickly as
  // an assignment's. Lifts and exchanges then gain nothing.
  bool is_finely_split() const { return parts_ > 3.5; }

  // Exchanges replace the remaining phases if they are quicker. They slow down as the cloud grows, and at
  // 30,000 points take as long as one phase.
  bool prefers_exchanges(int bidders) const {
    return is_finely_split() && schedule_.far_from_goal() &&
           root(bidders / 30'000.0) < schedule_.phases_to_goal();
  }

  // Cancels the best plan's cycles, which leaves it fewer shares than there are points.
  void drop_cycles(const Level& level) {
    const auto cost = [&](int i, int j) {
      return cost_between(squared_, level.bidders.dims, level.bidders[i], level.targets[j]);
    };
    best_ = Basis(best_, level.bidders.size, level.targets.size, outcome_.price.data(), cost, team_).plan();
  }

  template <typename Real>
  void record(const Level& level, Market<Real, kDims>& market, const Plan& plan) {
    costs_.resize(plan.size());
    for (size_t s = 0; s < costs_.size(); ++s) costs_[s] = market.cost(plan[s].bidder, plan[s].target);
    const auto [cost, bulk] = mean_and_bulk(plan, costs_, level.bidders.masses);
    if (schedule_.record({cost, bulk, market.rounding(cost)})) best_ = plan;
  }

  // Needs the plan that was recorded last, whose costs are still in `costs_`.
  template <typename Real>
  double mean_regret(const Level& level, Market<Real, kDims>& market, const Plan& plan) {
    constexpr int kBiddersPerTask = 128;
    market.refresh_bases();
    std::vector<Real> best(level.bidders.size);
    team_.for_each(divide_up(level.bidders.size, kBiddersPerTask), [&](int64_t task) {
      const int begin = task * kBiddersPerTask, end = lesser(begin + kBiddersPerTask, level.bidders.size);
      for (int i = begin; i < end; ++i) best[i] = market.best_value(i);
    });
    double sum = 0;
    for (size_t s = 0; s < costs_.size(); ++s) {
      const Share& share = plan[s];
      sum += (costs_[s] + market.prices()[share.target] - best[share.bidder]) * double(share.units);
    }
    return sum / double(total_of(level.bidders.masses));
  }

  bool squared_;
  Team team_;
  Schedule schedule_;
  double parts_;
  Plan best_;
  Outcome outcome_;
  bool exchanging_ = false;
  std::vector<double> costs_;  // of the last phase's shares
};

}  // namespace flemme::FLEMME_ISA
