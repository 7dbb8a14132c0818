// Settles what needs no bidding: invalid pairs, the points that both clouds have, and pairs on a line.
#pragma once

#include "auction/cuda/levels.cuh"

namespace flemme::cuda {

inline constexpr int kShortcutThreads = 512;

#define FLEMME_FOR_BLOCK(i, count) \
  _Pragma("unroll 2") for (int i = thread_in_block(); i < (count); i += kShortcutThreads)

template <typename T>
class Shortcuts {
 public:
  FLEMME_DEVICE Shortcuts(const AuctionJob& job, const Pyramids& pyramids, int64_t sample)
      : job_(job),
        pyramids_(pyramids),
        sample_(sample),
        clouds_{job.pairs.cloud<T>(sample, 0), job.pairs.cloud<T>(sample, 1)},
        index_(job.index + sample * job.pairs.sides.x.capacity) {}

  FLEMME_DEVICE void run() const {
    const int given = pyramids_.order.is_valid(job_.pairs, sample_) ? clouds_.x.size : 0;
    FLEMME_FOR_BLOCK(i, job_.pairs.sides.x.capacity - given) index_[given + i] = -1;
    if (!given) return settle(kNaN<double>, Verdict::kInvalid);
    const int size = cancel_twins(given);
    if (!size) return settle(0, Verdict::kConverged);

    Progress& progress = pyramids_.progress[sample_];
    const double extent = measure(), share = double(size) / given;
    // The auction sees only the points that are left, so it gets their part of the rounding and all the
    // budget.
    AuctionOptions options = job_.options;
    options.floor /= share;
    if (const double bound = bound_along_line(size, options); bound >= 0)
      return settle(in_units(options, bound, extent) * share, Verdict::kConverged);

    if (thread_in_block()) return;
    progress.stage = progress.coarsest = coarsest_level(size);
    progress.is_paused = false, progress.step = Step::kBid, progress.position = {}, progress.ending = {};
    progress.size = size, progress.share = share;
    progress.schedule = Schedule(options, given);
  }

 private:
  FLEMME_DEVICE static double* partial() { return shared<double[kWarp]>(); }
  FLEMME_DEVICE int* kept(int side) const { return pyramids_.kept(job_.pairs, sample_, side); }

  FLEMME_DEVICE void settle(double lower_bound, Verdict verdict) const {
    if (thread_in_block()) return;
    pyramids_.progress[sample_].stage = kNoStage;
    report(job_, sample_, lower_bound, verdict);
  }

  // Matches the points that both clouds have, lists the others in sorted order, and returns their number.
  //
  // Leaving such mass in place is optimal if the cost obeys the triangle inequality. The squared one does
  // not, so there only a whole shuffle cancels.
  FLEMME_DEVICE int cancel_twins(int given) const {
    int twins = 0;
    FLEMME_FOR_BLOCK(i, given) twins += kept(0)[i] >= 0;
    twins = int(block_sum(twins, partial()));
    const bool cancels = twins == given || (twins && !job_.options.squared);
    for (int side = 0; side < 2; ++side) {
      const int* const order = pyramids_.order.of(job_.pairs, sample_, side);
      if (!cancels) {
        FLEMME_FOR_BLOCK(i, given) kept(side)[i] = order[i];
        continue;
      }
      for (int first = 0, count = 0; first < given; first += kShortcutThreads) {
        const int i = first + thread_in_block(), twin = i < given ? kept(side)[i] : 0;
        if (side == 0 && i < given && twin >= 0) index_[order[i]] = twin;
        const BlockRank rank = rank_in_block(twin < 0, shared<int[kWarp]>());
        if (twin < 0) kept(side)[count + rank.before] = order[i];
        count += rank.total;
      }
    }
    __syncthreads();
    return cancels ? given - twins : given;
  }

  // Notes the centre and the extent of the box around both clouds, and returns the extent.
  FLEMME_DEVICE double measure() const {
    Diagonal diagonal;
    for (int axis = 0; axis < clouds_.x.dims; ++axis) {
      T low = kInfinity<T>, high = -kInfinity<T>;
      FLEMME_FOR_BLOCK(i, clouds_.x.size) {
        for (int side = 0; side < 2; ++side)
          low = lesser(low, clouds_[side][i][axis]), high = greater(high, clouds_[side][i][axis]);
      }
      const double least = block_min(low, partial()),
                   centre = diagonal.add_axis(least, -block_min(-high, partial()));
      if (thread_in_block() == 0) pyramids_.centres[sample_ * clouds_.x.dims + axis] = centre;
    }
    if (thread_in_block() == 0) pyramids_.progress[sample_].extent = diagonal.length();
    __syncthreads();
    return diagonal.length();
  }

  // On a line, matching in order is optimal. Projection shortens every move, so the cost between the
  // positions is a lower bound even for points beside the line. Writes that plan and returns the bound if it
  // is tight enough, and -1 otherwise.
  FLEMME_DEVICE double bound_along_line(int size, const AuctionOptions& options) const {
    const Line line = pyramids_.order.line_of(job_.pairs, sample_);
    if (!line.exists) return -1;
    // Of term(move), where move(axis) leads from a point to the one of the same rank.
    const auto mean = [&](auto term) {
      double sum = 0;
      FLEMME_FOR_BLOCK(i, size) {
        sum += term([&](int axis) {
          return pyramids_.normalised(sample_, clouds_.y, kept(1)[i], axis) -
                 pyramids_.normalised(sample_, clouds_.x, kept(0)[i], axis);
        });
      }
      return block_sum(sum, partial()) / size;
    };
    const auto cost_below = [&](double cap) {
      return mean([&](auto move) {
        const double cost = moving_cost<double>(options.squared, clouds_.x.dims, move);
        return cost <= cap ? cost : 0;
      });
    };
    const double cost = cost_below(kInfinity<double>);
    const double bound = mean([&](auto move) { return as_cost(options, magnitude(line.along(move))); });
    if (cost - bound > allowed_gap_among(size, options, bulk_cost(cost, cost_below))) return -1;
    FLEMME_FOR_BLOCK(i, size) index_[kept(0)[i]] = kept(1)[i];
    return lesser(bound, cost);
  }

  const AuctionJob& job_;
  const Pyramids& pyramids_;
  const int64_t sample_;
  const Both<Cloud<T>> clouds_;
  int64_t* const index_;
};

#undef FLEMME_FOR_BLOCK

// A block per pair. It lists the points that are left to bid, and starts their schedule.
template <typename T>
__global__ void __launch_bounds__(kShortcutThreads, 1)
    take_shortcuts(const __grid_constant__ AuctionJob job, const __grid_constant__ Pyramids pyramids) {
  Shortcuts<T>(job, pyramids, blockIdx.x).run();
}

}  // namespace flemme::cuda
