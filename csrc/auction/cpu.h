// The auction on the CPU: a thread per pair. A lone pair shares out its sorting and its certificate, but its
// bids come one after another, which keeps the result independent of the number of threads.
#pragma once

#include "auction/cpu/shortcuts.h"
#include "auction/cpu/small.h"
#include "auction/cpu/solver.h"

namespace flemme::FLEMME_ISA {

template <typename T>
std::optional<Solution> solve_pair(Both<Cloud<T>> clouds, const AuctionOptions& options, Team team) {
  if (auto solution = SmallSolver::solve(clouds, options)) return solution;
  // The larger cloud bids, so that most bidders need one target or two.
  const bool swapped = clouds.x.size < clouds.y.size;
  if (swapped) std::swap(clouds.x, clouds.y);
  Pyramid pyramid;
  {
    KdTree<T> x(clouds.x), y(clouds.y);
    x.load(), y.load();
    if (!x.is_valid() || !y.is_valid()) return {};
    KdTree<T>::sort({&x, &y}, team);
    if (auto plan = match_shuffle(clouds, {&x, &y})) return Solution{std::move(*plan), 0, true};
    pyramid = build_pyramid(clouds, {&x, &y}, team);
  }
  std::optional<Solution> solution = match_along_line(pyramid.levels[0], options, pyramid.extent);
  if (!solution) {
    solution = clouds.x.dims <= 3 ? Solver<3>(pyramid.levels, options, team).solution(pyramid.extent)
                                  : Solver<kAnyDims>(pyramid.levels, options, team).solution(pyramid.extent);
  }
  Plan plan(clouds[swapped].size, clouds[!swapped].size);
  for (const Share& share : solution->plan.shares) {
    const Both<int> ends{pyramid.original.x[share.bidder], pyramid.original.y[share.target]};
    plan.shares.push_back({ends[swapped], ends[!swapped], share.units});
  }
  solution->plan = std::move(plan);
  return solution;
}

template <typename T>
void write_solution(const std::optional<Solution>& solution, const AuctionJob& job, int64_t sample) {
  const int n = job.pairs.sides.x.capacity;
  const int64_t capacity = plan_capacity(n, job.pairs.sides.y.capacity);
  static_cast<T*>(job.lower_bound)[sample] = solution ? T(solution->lower_bound) : kNaN<T>;
  job.verdict[sample] = solution ? Verdict(solution->converged) : Verdict::kInvalid;

  const std::vector<Share> none;
  const std::vector<Share>& shares = solution ? solution->plan.shares : none;
  int64_t* const index = job.index + sample * n;
  std::fill_n(index, n, -1);
  std::vector<int> largest(n, 0);
  for (const Share& share : shares) {
    if (share.units <= largest[share.bidder]) continue;
    largest[share.bidder] = share.units;
    index[share.bidder] = share.target;
  }
  for (int64_t s = 0; job.plan.mass && s < capacity; ++s) {
    const Share share = s < int64_t(shares.size()) ? shares[s] : Share{-1, -1, 0};
    job.plan.source[sample * capacity + s] = share.bidder;
    job.plan.target[sample * capacity + s] = share.target;
    static_cast<T*>(job.plan.mass)[sample * capacity + s] =
        share.units ? T(share.units * solution->plan.unit_mass()) : 0;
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
