#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/team.h"
#include "mean_cost/rules.h"

namespace flemme::FLEMME_ISA {

// Sums are grouped by chunk, not by thread, so they do not depend on the number of threads.
inline constexpr int kTermsPerChunk = 8192;

inline double points_in(const Pairs& pairs) {
  return double(pairs.batch) * (double(pairs.sides.x.capacity) + pairs.sides.y.capacity);
}

inline void mean_cost(const MeanCostJob& job, const Resources& resources) {
  const Pairs& pairs = job.partners.pairs;
  Workers workers(resources);
  const int chunks = divide_up(pairs.largest_capacity(), kTermsPerChunk);
  std::vector<double> sums(pairs.batch * 2 * chunks);
  with_layout(pairs, [&](auto scalar, auto dims) {
    using T = decltype(scalar);
    workers.team(2 * points_in(pairs)).for_each(sums.size(), [&](int64_t task) {
      const int64_t sample = task / chunks / 2;
      const int side = task / chunks % 2, capacity = pairs.sides[side].capacity;
      if (!job.partners.index[side]) return;
      const Direction<T, dims> direction(job.partners, sample, side);
      T* const terms = static_cast<T*>(job.terms[side]);
      const int begin = task % chunks * kTermsPerChunk, end = lesser(capacity, begin + kTermsPerChunk);
      double sum = 0;
      for (int point = begin; point < end; ++point) {
        const T term = direction.term(point);
        if (terms) terms[sample * capacity + point] = term;
        sum += term;
      }
      sums[task] = sum * direction.weight();
    });
    for (int64_t sample = 0; sample < pairs.batch; ++sample) {
      const double* first = &sums[sample * 2 * chunks];
      static_cast<T*>(job.value)[sample] = T(std::accumulate(first, first + 2 * chunks, 0.0));
    }
  });
}

// A task owns one cloud's gradient and adds to it in a fixed order.
inline void mean_cost_gradient(const MeanCostGradientJob& job, const Resources& resources) {
  const Pairs& pairs = job.partners.pairs;
  Workers workers(resources);
  with_layout(pairs, [&](auto scalar, auto dims) {
    using T = decltype(scalar);
    workers.team(4 * points_in(pairs)).for_each(2 * pairs.batch, [&](int64_t task) {
      const int64_t sample = task % pairs.batch;
      const int side = task / pairs.batch, capacity = pairs.sides[side].capacity;
      if (!job.gradient[side]) return;
      const Direction<T, dims> out(job.partners, sample, side), in(job.partners, sample, 1 - side);
      const T upstream = static_cast<const T*>(job.upstream)[sample];
      T* const gradient = static_cast<T*>(job.gradient[side]) + sample * capacity * pairs.dims;
      const auto row = [&](int64_t point) { return gradient + point * out.dims(); };
      for (int point = 0; point < out.terms(); ++point) {
        out.differentiate(point, upstream, [&](int axis, T part) { row(point)[axis] = part; });
      }
      for (int point = out.terms(); point < capacity; ++point) {
        std::fill_n(row(point), out.dims(), out.idle_gradient(point));
      }
      for (int point = 0; point < in.terms(); ++point) {
        in.differentiate(point, upstream, [&](int axis, T part) { row(in.partner(point))[axis] -= part; });
      }
    });
  });
}

}  // namespace flemme::FLEMME_ISA
