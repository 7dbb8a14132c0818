// Runs the schedule over one pair's levels, in one block that decides by itself when to stop.
#pragma once

#include "auction/cuda/bidding.cuh"

namespace flemme::cuda {

template <typename Real, int kDims>
class Solver {
  using M = Market<Real, kDims>;

 public:
  // `parent` is the level of the last outcome: the next coarser, or this one in float32, or none.
  FLEMME_DEVICE static void solve_level(const AuctionJob& job, const Pyramids& pyramids, int level,
                                        int parent) {
    const Progress& progress = pyramids.progress[blockIdx.x];
    decide([&](Schedule&) {
      block().level = pyramids.level(blockIdx.x, progress.size, level);
      return true;
    });
    load_level();
    parent < 0 ? start_afresh() : inherit(pyramids.level(blockIdx.x, progress.size, parent));
    prepare_phase();
    const double first_rounding = rounding(0);
    decide([&](Schedule& schedule) {
      schedule.begin_level({level > 0, progress.spread[level], M::size(), false, first_rounding});
      return true;
    });
    for (bool is_bidding = true;;) {
      if (is_bidding) Bidding<M>::run_phase();
      const PhaseSummary summary = summarise();
      if (decide([&](Schedule& schedule) { return schedule.record(summary); }))
        write_index(job, pyramids.order);
      if (!is_bidding || decide([&](Schedule& schedule) { return schedule.wants_certificate(); })) {
        const double regret = mean_regret();
        if (thread_in_block() == 0) block().schedule.certify(regret);
      }
      is_bidding =
          decide([&](Schedule& schedule) { return is_bidding ? schedule.advance() : schedule.restart(); });
      if (is_bidding) {
        prepare_phase();
      } else if (decide([&](Schedule& schedule) { return schedule.wants_zero_prices(); })) {
        FLEMME_BLOCK_FOR (i, M::size()) arrays().price[i] = 0, arrays().outside[i] = -kInfinity<Real>;
      } else {
        break;
      }
    }
    FLEMME_BLOCK_FOR (i, M::size()) {
      arrays().outcome.price[i] = arrays().price[i];
      arrays().outcome.holder[i] = arrays().holder[i];
      arrays().outcome.partner[i] = arrays().partner[i];
    }
  }

 private:
  FLEMME_DEVICE static Block<Real>& block() { return M::block(); }
  FLEMME_DEVICE static const Arrays<Real>& arrays() { return M::arrays(); }

  // One thread consults the schedule, and all get its answer.
  template <typename Consult>
  FLEMME_DEVICE static bool decide(Consult consult) {
    __syncthreads();
    if (thread_in_block() == 0) block().decision = consult(block().schedule);
    __syncthreads();
    const bool decision = block().decision;
    __syncthreads();
    return decision;
  }

  template <typename Term>
  FLEMME_DEVICE static double mean_over_points(Term term) {
    double sum = 0;
    FLEMME_BLOCK_FOR (i, M::size()) sum += term(i);
    return block_sum(sum, block().partial) / M::size();
  }

  FLEMME_DEVICE static double held_cost(int i) {
    return cost_between(block().squared, M::dims(), block().level.point(0, i),
                        block().level.point(1, arrays().partner[i]));
  }

  FLEMME_DEVICE static double rounding(double mean_cost) {
    return value_rounding<Real>(
        block().squared, mean_over_points([](int j) { return magnitude(arrays().price[j]); }), mean_cost);
  }

  FLEMME_DEVICE static void load_level() {
    FLEMME_BLOCK_FOR (i, M::leaves() * kWarp) {
      for (int axis = 0; axis < M::dims(); ++axis) {
        M::bidder(i)[axis] = Real(block().level.point(0, lesser(i, M::size() - 1))[axis]);
        M::target(i, axis) = Real(block().level.point(1, lesser(i, M::size() - 1))[axis]);
      }
      arrays().price[i] = kInfinity<Real>;
      arrays().outside[i] = -kInfinity<Real>;
    }
    __syncthreads();
  }

  // A first shortlist is the leaf around `guess(bidder)`, and stale. Ends in a barrier.
  template <typename Guess>
  FLEMME_DEVICE static void seed_shortlists(Guess guess) {
#pragma unroll 1
    for (int i = warp_in_block(); i < M::size(); i += kWarp) {
      const int j = (guess(i) & -kWarp) + lane();
      arrays().listed_target[M::listed(i, lane())] = j;
      arrays().listed_cost[M::listed(i, lane())] = M::cost(M::bidder(i), j);
    }
    __syncthreads();
  }

  FLEMME_DEVICE static void start_afresh() {
    FLEMME_BLOCK_FOR (j, M::size()) arrays().price[j] = 0, arrays().holder[j] = j;
    seed_shortlists([](int i) { return i; });
  }

  FLEMME_DEVICE static void inherit(Level parent) {
    const Outcome& previous = arrays().outcome;
    const int group = parent.size == M::size() ? 1 : kCoarsening;
    FLEMME_BLOCK_FOR (j, M::size()) {
      const int k = j / group;
      const auto cost = [&](const double* to) {
        return cost_between(block().squared, M::dims(), parent.point(0, previous.holder[k]), to);
      };
      arrays().price[j] =
          Real(inherited_price(previous.price[k], cost(parent.point(1, k)), cost(block().level.point(1, j))));
      arrays().holder[j] = previous.holder[k] * group;
    }
    seed_shortlists([&](int i) { return previous.partner[i / group] * group; });
  }

  // Centres the prices, so that they keep their precision, and fits the boxes to the last plan.
  FLEMME_DEVICE static void prepare_phase() {
    const Real mean = Real(mean_over_points([](int j) { return arrays().price[j]; }));
    FLEMME_BLOCK_FOR (i, M::size()) arrays().price[i] -= mean, arrays().outside[i] -= mean;
    M::fit_boxes();
  }

  FLEMME_DEVICE static PhaseSummary summarise() {
    const auto cost_below = [](double cap) {
      return mean_over_points([&](int i) {
        const double cost = held_cost(i);
        return cost <= cap ? cost : 0;
      });
    };
    const double cost = cost_below(kInfinity<double>);
    return {cost, bulk_cost(cost, cost_below), rounding(cost)};
  }

  FLEMME_DEVICE static double mean_regret() {
    M::refresh_floors();
    double best = 0;
#pragma unroll 1
    for (int i = warp_in_block(); i < M::size(); i += kWarp) {
      best += M::best_value(i);
    }
    best = block_sum(lane() ? 0 : best, block().partial) / M::size();
    return mean_over_points([](int i) { return held_cost(i) + arrays().price[i]; }) - best;
  }

  FLEMME_DEVICE static void write_index(const AuctionJob& job, const CurveOrder& order) {
    const int *x = order.of(job.pairs, blockIdx.x, 0), *y = order.of(job.pairs, blockIdx.x, 1);
    int64_t* const index = job.index + int64_t(blockIdx.x) * job.pairs.sides.x.capacity;
    FLEMME_BLOCK_FOR (i, M::size()) index[x[i]] = y[arrays().partner[i]];
  }
};

struct Stage {
  char* workspace;
  size_t bytes_per_pair, shared_limit;
};

// A block per pair. The float32 stage runs every level; the float64 stage goes on with the last, for the
// pairs that need it.
template <typename Real, int kDims>
__global__ void __launch_bounds__(kThreads, 1) run_auction(AuctionJob job, Pyramids pyramids, Stage stage) {
  constexpr bool kIsFirst = std::is_same_v<Real, float>;
  Progress& progress = pyramids.progress[blockIdx.x];
  if (!progress.is_pending) return;
  Block<Real>& block = shared<Block<Real>>();
  if (thread_in_block() == 0) {
    Arena near(shared_bytes()), far(stage.workspace + blockIdx.x * stage.bytes_per_pair);
    near.take<Block<Real>>(1);
    block.arrays = Arrays<Real>::lay_out(pyramids.capacity, pyramids.dims, near, stage.shared_limit, far);
    block.schedule = kIsFirst ? Schedule(job.options, progress.size) : progress.schedule;
    block.squared = job.options.squared;
  }
  for (int level = kIsFirst ? progress.coarsest : 0; level >= 0; --level) {
    const int parent = !kIsFirst ? 0 : level == progress.coarsest ? -1 : level + 1;
    Solver<Real, kDims>::solve_level(job, pyramids, level, parent);
  }
  if (thread_in_block()) return;
  progress.schedule = block.schedule;
  progress.is_pending = block.schedule.needs_more_precision();
  const double bound = block.schedule.lower_bound(progress.extent);
  if (job.pairs.is_double) {
    static_cast<double*>(job.lower_bound)[blockIdx.x] = bound;
  } else {
    static_cast<float*>(job.lower_bound)[blockIdx.x] = float(bound);
  }
  job.verdict[blockIdx.x] = Verdict(block.schedule.converged());
}

}  // namespace flemme::cuda
