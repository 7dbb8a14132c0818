// What one pair's kernels hand on to each other, besides its arrays.
#pragma once

#include "auction/phases.h"
#include "cuda/device.cuh"

namespace flemme::cuda {

inline constexpr int kMostLevels = 13;  // for 2^30 points

// Stages count down the levels to 0 in float32. Some pairs then solve level 0 again in float64.
inline constexpr int kFloat64Stage = -1, kNoStage = -2;

// How many bidders are in each queue.
struct Queues {
  int active, stale;
  int side;  // which of the two queues of active bidders is in use
};

// Whose lists are in the queue of stale ones, while it is being emptied.
enum class Renewing : int8_t { kNone, kWaiting, kAny };

// How far a phase has come.
struct Position {
  bool is_under_way;
  Renewing renewing;
  Queues queues;
  int stamp;        // of the last round's offers, or 0 if the labels must be cleared first
  int unpaid_bids;  // not yet taken from the budget
  int price_rises;  // since the boxes' bases were refreshed
  int rounds_due;   // before the next search for paths
  float lifted;     // how far prices were lifted since all lists were last surveyed
  int setbacks;     // searches for paths that placed nobody, less those that did
};

// How a phase places its last bidders. Each is the most that may be waiting for that to begin.
struct Ending {
  int by_paths;
  int by_rough_paths;  // which are quicker to find, and leave the prices alone
  int by_leftovers;    // each takes one of the unsold targets, however dear
};

struct Progress {
  int stage;
  int size;      // of each cloud, without the points that cancel
  double share;  // that size over the given one
  int coarsest;
  double extent;
  Both<double> spread[kMostLevels];
  Schedule schedule;

  bool is_paused;
  Step step;
  Position position;
  Ending ending;
};

FLEMME_DEVICE void report(const AuctionJob& job, int64_t sample, double lower_bound, Verdict verdict) {
  if (job.pairs.is_double) {
    static_cast<double*>(job.lower_bound)[sample] = lower_bound;
  } else {
    static_cast<float*>(job.lower_bound)[sample] = float(lower_bound);
  }
  job.verdict[sample] = verdict;
}

}  // namespace flemme::cuda
