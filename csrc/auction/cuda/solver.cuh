// Runs the phases of one level, with a team for each pair that decides by itself when to stop.
#pragma once

#include "auction/cuda/bidding.cuh"

namespace flemme::cuda {

// One launch's share of the work.
template <typename Real, bool kOnChip>
struct Stage {
  int number;       // the level, or kFloat64Stage
  float allowance;  // the work after which a team pauses
  Outcome outcome;
  Arrays<Real, kOnChip> arrays;
};

// The driver of run_phases.
template <typename Team>
class Solver {
  using Real = typename Team::Real;

 public:
  FLEMME_DEVICE Solver(Team& team, Position& position, float allowance, const AuctionJob& job,
                       const Pyramids& pyramids, bool is_coarse)
      : team_(team),
        bidding_(team, position, allowance),
        job_(job),
        pyramids_(pyramids),
        is_coarse_(is_coarse) {}

  // Starts from the outcome on the level `parent`, or from zero prices if that has no points.
  FLEMME_DEVICE void begin_level(Level parent, const Outcome& previous, Both<double> spread) {
    load_level();
    const int group = parent.size == team_.size ? 1 : kCoarsening;
    FLEMME_FOR_THREADS(Team, j, team_.size) {
      team_.arrays.price[j] = parent.size ? Real(first_price(j, j / group, parent, previous)) : 0;
      team_.arrays.holder[j] = parent.size ? previous.holder[j / group] * group : j;
    }
    FLEMME_FOR_WARPS(Cluster, i, team_.size)
    seed_shortlist(team_, i, (parent.size ? previous.partner[i / group] * group : i) / kWarp);
    Team::sync();
    centre_prices();
    const double first_rounding = rounding(0);
    consult([&](Schedule& schedule) {
      schedule.begin_level({is_coarse_, spread, team_.size, false, first_rounding});
      return true;
    });
    Boxes<Team>(team_).fit();
  }

  FLEMME_DEVICE void hand_on(const Outcome& outcome) const {
    FLEMME_FOR_THREADS(Cluster, j, team_.size) {
      outcome.price[j] = team_.arrays.price[j];
      outcome.partner[outcome.holder[j] = team_.arrays.holder[j]] = j;
    }
  }

  template <typename Question>
  FLEMME_DEVICE bool consult(Question question) const {
    return Team::consult(question);
  }

  FLEMME_DEVICE bool bid() {
    if (!bidding_.run_phase()) return false;
    record();
    return true;
  }

  FLEMME_DEVICE bool certify() {
    if (!bidding_.find_best_targets()) return false;
    const auto& arrays = team_.arrays;
    survey_lists(team_, [&](int bidder, Real best, Real outside) {
      arrays.quote[bidder].price = lesser(best, outside);
    });
    Team::sync();
    const double regret = team_.mean(
        [&](int j) { return held_cost(j) + arrays.price[j] - arrays.quote[arrays.holder[j]].price; });
    return consult([&](Schedule& schedule) { return schedule.certify(regret), true; });
  }

  FLEMME_DEVICE void prepare_phase() {
    centre_prices();
    Boxes<Team>(team_).fit();
  }

  FLEMME_DEVICE void clear_prices() {
    change_all_prices([](Real) { return 0; }, [](Real) { return -kInfinity<Real>; });
    record();
  }

 private:
  FLEMME_DEVICE static const Level& level() { return Team::block().level; }

  FLEMME_DEVICE void load_level() const {
    FLEMME_FOR_THREADS(Team, j, team_.leaves() * kWarp) {
      for (int axis = 0; axis < team_.dims(); ++axis)
        team_.target(j / kWarp, lane(), axis) = Real(level().point(1, lesser(j, team_.size - 1))[axis]);
      team_.arrays.price[j] = kInfinity<Real>;
    }
    FLEMME_FOR_THREADS(Cluster, i, team_.size) {
      for (int axis = 0; axis < team_.dims(); ++axis) team_.bidder(i)[axis] = Real(level().point(0, i)[axis]);
      team_.arrays.outside[i] = -kInfinity<Real>;
    }
    Cluster::sync();
  }

  FLEMME_DEVICE double first_price(int j, int coarse, Level parent, const Outcome& previous) const {
    const double* const from = parent.point(0, previous.holder[coarse]);
    const auto cost = [&](const double* to) { return cost_between(team_.squared, team_.dims(), from, to); };
    return inherited_price(previous.price[coarse], cost(parent.point(1, coarse)), cost(level().point(1, j)));
  }

  // So that they keep their precision.
  FLEMME_DEVICE void centre_prices() const {
    const Real mean = Real(team_.mean([&](int j) { return team_.arrays.price[j]; }));
    const auto centred = [&](Real value) { return value - mean; };
    change_all_prices(centred, centred);
  }

  template <typename NewPrice, typename NewBound>
  FLEMME_DEVICE void change_all_prices(NewPrice new_price, NewBound new_bound) const {
    Cluster::sync();
    FLEMME_FOR_THREADS(Team, j, team_.size) team_.arrays.price[j] = new_price(team_.arrays.price[j]);
    FLEMME_FOR_THREADS(Cluster, i, team_.size) team_.arrays.outside[i] = new_bound(team_.arrays.outside[i]);
    Cluster::sync();
  }

  FLEMME_DEVICE double held_cost(int j) const {
    return cost_between(team_.squared, team_.dims(), level().point(0, team_.arrays.holder[j]),
                        level().point(1, j));
  }

  FLEMME_DEVICE double rounding(double mean_cost) const {
    const double mean_price = team_.mean([&](int j) { return magnitude(team_.arrays.price[j]); });
    return value_rounding<Real>(team_.squared, mean_price, mean_cost);
  }

  // The labels are free between phases, and keep the costs meanwhile.
  FLEMME_DEVICE void record() const {
    const auto& costs = team_.arrays.label;
    const double cost =
        team_.mean([&](int j) { return bits_as<double>(costs[j] = bits_as<Word64>(held_cost(j))); });
    const double bulk = bulk_cost(cost, [&](double cap) {
      return team_.mean(
          [&](int j) { return bits_as<double>(costs[j]) <= cap ? bits_as<double>(costs[j]) : 0; });
    });
    const PhaseSummary summary{cost, bulk, rounding(cost)};
    if (!consult([&](Schedule& schedule) { return schedule.record(summary); })) return;
    const int64_t sample = cluster_in_grid();
    const int *x = pyramids_.kept(job_.pairs, sample, 0), *y = pyramids_.kept(job_.pairs, sample, 1);
    int64_t* const index = job_.index + sample * job_.pairs.sides.x.capacity;
    FLEMME_FOR_THREADS(Cluster, j, team_.size) index[x[team_.arrays.holder[j]]] = y[j];
  }

  Team& team_;
  Bidding<Team> bidding_;
  const AuctionJob& job_;
  const Pyramids& pyramids_;
  const bool is_coarse_;
};

// A block for each pair, or a cluster. It begins the stage's level, or goes on where the last launch paused.
template <typename Real, int kDims, bool kOnChip>
__global__ void __launch_bounds__(kThreads, 1)
    run_auction(const __grid_constant__ AuctionJob job, const __grid_constant__ Pyramids pyramids,
                const __grid_constant__ Stage<Real, kOnChip> stage) {
  using Team = Team<Real, kDims, kOnChip>;
  const int64_t sample = cluster_in_grid();
  Progress& progress = pyramids.progress[sample];
  if (progress.stage != stage.number) return;
  const int which = greater(stage.number, 0);
  const Level level = pyramids.level(sample, which);
  BlockState& block = Team::block();
  if (thread_in_block() == 0) {
    block.schedule = progress.schedule, block.level = level, block.ending = progress.ending;
    Bidding<Team>::spend(0);
  }
  Team team(stage.arrays, level.size, pyramids.dims, job.options.squared);
  const bool is_paused = !kOnChip && progress.is_paused;
  Position position = is_paused ? progress.position : Position{};
  Step step = is_paused ? progress.step : Step::kBid;
  Team::sync();

  Solver<Team> solver(team, position, kOnChip ? kInfinity<float> : stage.allowance, job, pyramids, which > 0);
  if (!is_paused) {
    const bool has_parent = stage.number < progress.coarsest;
    solver.begin_level(stage.number == kFloat64Stage ? level
                       : has_parent                  ? level.coarser()
                                                     : Level{},
                       stage.outcome, progress.spread[which]);
  }
  step = run_phases(solver, step);
  if (step == Step::kDone) solver.hand_on(stage.outcome);
  Cluster::sync();
  if (Cluster::thread()) return;
  progress.schedule = block.schedule;
  progress.is_paused = step != Step::kDone, progress.step = step, progress.position = position,
  progress.ending = block.ending;
  if (progress.is_paused) return;
  progress.stage = which ? which - 1 : block.schedule.needs_more_precision() ? kFloat64Stage : kNoStage;
  report(job, sample, block.schedule.lower_bound(progress.extent) * progress.share,
         Verdict(block.schedule.converged()));
}

}  // namespace flemme::cuda
