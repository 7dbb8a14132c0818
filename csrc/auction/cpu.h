// The auction on the CPU: a thread per pair. A lone pair shares out its sorting and its certificate, but its
// bids come one after another, which keeps the result independent of the number of threads.
#pragma once

#include "auction/cpu/assignment/small.h"
#include "auction/cpu/shortcuts.h"
#include "auction/cpu/solver.h"
#include "auction/cpu/transport/distinct.h"

namespace flemme::FLEMME_ISA {

// Sorts both clouds, or returns false if either has a coordinate that is not finite.
template <typename T>
bool sort_both(KdTree<T>& x, KdTree<T>& y, Team team) {
  x.load(), y.load();
  if (!x.is_valid() || !y.is_valid()) return false;
  KdTree<T>::sort({&x, &y}, team);
  return true;
}

// The budget is `options.bids_per_point` times `points`.
inline Solution solve_levels(const Pyramid& pyramid, int points, const AuctionOptions& options, Team team) {
  const std::vector<Level>& levels = pyramid.levels;
  std::optional<Solution> solution = match_along_line(levels[0], options, pyramid.extent);
  if (!solution) {
    solution = levels[0].bidders.dims == 3
                   ? Solver<3>(levels, options, points, team).solution(pyramid.extent)
                   : Solver<kAnyDims>(levels, options, points, team).solution(pyramid.extent);
  }
  for (Share& share : solution->plan)
    share = {pyramid.original.x[share.bidder], pyramid.original.y[share.target], share.units};
  return std::move(*solution);
}

// Solves clouds of any sizes. Between equal sizes each point is one unit of mass, so the plan is still a
// permutation.
template <typename T>
std::optional<Solution> solve_transport(Both<Cloud<T>> clouds, const AuctionOptions& options, Team team) {
  const int n = clouds.x.size, m = clouds.y.size;
  const Distinct<T> x(clouds.x, m / std::gcd(n, m), team), y(clouds.y, n / std::gcd(n, m), team);
  // The larger cloud bids, so that most bidders need one target or two.
  const bool y_bids = x.cloud().size < y.cloud().size;
  const Distinct<T>&bidders = y_bids ? y : x, &targets = y_bids ? x : y;
  Pyramid pyramid;
  {
    KdTree<T> bidder_tree(bidders.cloud()), target_tree(targets.cloud());
    if (!sort_both(bidder_tree, target_tree, team)) return {};
    pyramid = build_pyramid<T>({&bidder_tree, &target_tree}, {&bidders.masses(), &targets.masses()}, team);
  }
  Solution solution = solve_levels(pyramid, greater(n, m), options, team);
  solution.plan = targets.among_copies(bidders.among_copies(solution.plan, &Share::bidder), &Share::target);
  for (Share& share : solution.plan) {
    if (y_bids) std::swap(share.bidder, share.target);
  }
  return solution;
}

// The plan's bidders are the points of x.
template <typename T>
std::optional<Solution> solve_pair(Both<Cloud<T>> clouds, const AuctionOptions& options, Team team) {
  if (!clouds.x.size || !clouds.y.size) return {};
  if (clouds.x.size != clouds.y.size) return solve_transport(clouds, options, team);
  if (auto solution = SmallSolver::solve(clouds, options)) return solution;
  Pyramid pyramid;
  {
    KdTree<T> x(clouds.x), y(clouds.y);
    if (!sort_both(x, y, team)) return {};
    if (auto plan = match_shuffle<T>({&x, &y})) return Solution{std::move(*plan), 0, true};
    if (has_heaps(x) || has_heaps(y)) return solve_transport(clouds, options, team);
    pyramid = build_pyramid<T>({&x, &y}, {}, team);
  }
  return solve_levels(pyramid, clouds.x.size, options, team);
}

template <typename T>
void write_solution(const std::optional<Solution>& solution, const AuctionJob& job, int64_t sample) {
  const int n = job.pairs.sides.x.capacity;
  const int64_t capacity = plan_capacity(n, job.pairs.sides.y.capacity);
  static_cast<T*>(job.lower_bound)[sample] = solution ? T(solution->lower_bound) : kNaN<T>;
  job.verdict[sample] = solution ? Verdict(solution->converged) : Verdict::kInvalid;

  const Plan none;
  const Plan& shares = solution ? solution->plan : none;
  int64_t* const index = job.index + sample * n;
  std::fill_n(index, n, -1);
  Masses largest(n, 0);
  Units total = 0;
  for (const Share& share : shares) {
    total += share.units;
    if (share.units <= largest[share.bidder]) continue;
    largest[share.bidder] = share.units;
    index[share.bidder] = share.target;
  }
  for (int64_t s = 0; job.plan.mass && s < capacity; ++s) {
    const Share share = s < int64_t(shares.size()) ? shares[s] : Share{-1, -1, 0};
    job.plan.source[sample * capacity + s] = share.bidder;
    job.plan.target[sample * capacity + s] = share.target;
    static_cast<T*>(job.plan.mass)[sample * capacity + s] =
        share.units ? T(double(share.units) / double(total)) : 0;
  }
}

inline void auction(const AuctionJob& job, const Resources& resources) {
  const Pairs& pairs = job.pairs;
  Workers workers(resources);
  const bool is_lone = pairs.batch == 1;
  const Team team = workers.team((is_lone ? 20.0 : 500.0) * pairs.batch * pairs.largest_capacity());
  with_coordinate_type(pairs, [&](auto scalar) {
    using T = decltype(scalar);
    team.for_each(pairs.batch, [&](int64_t sample) {
      const Both<Cloud<T>> clouds{pairs.cloud<T>(sample, 0), pairs.cloud<T>(sample, 1)};
      write_solution<T>(solve_pair(clouds, job.options, is_lone ? team : team.alone()), job, sample);
    });
  });
}

}  // namespace flemme::FLEMME_ISA
