// The arrays of one pair's auction: in shared memory as far as it reaches, and in the workspace beyond.
#pragma once

#include "auction/cuda/levels.cuh"

// Shares a loop among the block. Unrolling such loops would make the auction's kernel spill registers.
#define FLEMME_BLOCK_FOR(i, count) \
  _Pragma("unroll 1") for (int i = thread_in_block(); i < (count); i += kThreads)

namespace flemme::cuda {

// What a level hands to the next, or float32 to float64.
struct Outcome {
  double* price;
  int* holder;
  int* partner;
};

// Boxes over the targets, each with a field per axis for its centre, half width and slope, and a floor.
template <typename Real>
struct BoxLayer {
  Real* fields;
  int stride;
};

template <typename Real>
struct Arrays {
  Outcome outcome;
  int stride;  // the capacity, in whole leaves

  // Per target.
  Real* price;  // infinite on padding
  int* holder;
  Real* targets;  // by axis
  BoxLayer<Real> layers[2];

  // Per bidder.
  Real* bidders;
  int* partner;
  Real* outside;  // bounds the values of the targets that are not on the shortlist
  // The shortlist: per lane, the best target that the last search saw in that lane of any leaf.
  int* listed_target;
  Real* listed_cost;

  // Per target, for the search of augmenting paths.
  Word64* label;
  unsigned* settled;
  int* frontier[2];

  // The outcome comes first in the workspace, so that both precisions find it there. The rest is in order of
  // how often a round waits for it.
  FLEMME_INLINE static Arrays lay_out(int capacity, int dims, Arena& near, size_t near_limit, Arena& far) {
    const size_t n = divide_up(capacity, kWarp) * kWarp;
    const int leaves = int(n / kWarp), groups = divide_up(leaves, kWarp);
    const auto take = [&](auto*& array, size_t count) {
      using T = std::remove_reference_t<decltype(*array)>;
      const bool fits = near.used() + count * sizeof(T) + Arena::kAlignment <= near_limit;
      array = fits ? near.take<T>(count) : far.take<T>(count);
    };
    Arrays arrays;
    arrays.outcome = {far.take<double>(n), far.take<int>(n), far.take<int>(n)};
    arrays.stride = int(n), arrays.layers[0].stride = leaves, arrays.layers[1].stride = groups;
    take(arrays.price, n);
    take(arrays.layers[0].fields, (3 * size_t(dims) + 1) * leaves);
    take(arrays.layers[1].fields, (3 * size_t(dims) + 1) * groups);
    take(arrays.settled, n);
    take(arrays.holder, n);
    take(arrays.targets, n * dims);
    take(arrays.outside, n);
    take(arrays.label, n);
    take(arrays.partner, n);
    take(arrays.frontier[0], n);
    take(arrays.frontier[1], n);
    take(arrays.bidders, n * dims);
    take(arrays.listed_target, n * kWarp);
    take(arrays.listed_cost, n * kWarp);
    return arrays;
  }
};

template <typename Real>
struct Offer {
  int target;  // -1 for none
  Real price;
};

// The start of shared memory. Keeping all that the block has in common here leaves the registers to the
// loops.
template <typename Real>
struct Block {
  Arrays<Real> arrays;
  Schedule schedule;
  Level level;
  bool squared;

  // Set by one thread between two barriers, for all to read.
  Real epsilon;
  int decision;

  int carried[kWarp];  // the unassigned bidder that each warp is busy with, or -1
  Offer<Real> offers[kWarp];
  int unsold[kWarp];
  int unsold_count, frontier_size[2];
  Real path_units_per_cost;
  unsigned path_limit, path_reach;
  double partial[kWarp];
};

}  // namespace flemme::cuda
