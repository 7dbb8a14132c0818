// The ε schedule and the certificate: which phase comes next, and when the auction may stop.
#pragma once

#include "auction/rules.h"

namespace flemme {

// What is known of the plan that a phase ended with.
struct PhaseSummary {
  double cost;      // the mean cost of a move
  double bulk;      // the part of it that is not due to outliers
  double rounding;  // see value_rounding
};

// A point that costs this many times the mean is an outlier.
inline constexpr int kOutlierRatio = 8;

// `cost_below(cap)` is the part of the mean cost that comes from moves no dearer than cap.
template <typename CostBelow>
FLEMME_INLINE double bulk_cost(double cost, CostBelow cost_below) {
  // Dropping the farthest outliers can uncover nearer ones.
  for (int round = 0; round < 8; ++round) {
    const double before = cost;
    cost = cost_below(kOutlierRatio * before);
    if (cost >= 0.7 * before) break;
  }
  return cost;
}

// The gap is a share of the bulk, so that outliers do not loosen the other points' matching. Among a few
// bidders no outlier can stand out, so they are matched exactly.
FLEMME_INLINE double allowed_gap_among(int bidders, const AuctionOptions& options, double bulk) {
  return allowed_gap_at(options, bidders > kOutlierRatio ? bulk : 0);
}

struct LevelSummary {
  bool is_coarse;
  Both<double> spread;  // if coarse: the RMS distance of the finer points from these centroids
  int bidders;
  bool splits_bidders;  // whether a bid moves only part of a point
  double rounding;      // see value_rounding
};

// A driver calls begin_level and then run_phases (phases.h) on each level, from the coarsest to the given
// clouds. It does so in float32, and then for the last level again in float64 if the schedule
// needs_more_precision.
class Schedule {
 public:
  Schedule() = default;
  FLEMME_INLINE Schedule(const AuctionOptions& options, int points)
      : options_(options),
        budget_(options.bids_per_point * points),
        patience_(kInfinity<double>),
        epsilon_(1 / kScaling),
        level_{},
        phase_{1, 1, 0},
        cost_(kInfinity<double>),
        bulk_(1),
        lower_bound_(0),
        failed_certificates_(0),
        out_of_precision_(false),
        tried_zero_prices_(false) {}

  FLEMME_INLINE double epsilon() const { return epsilon_; }
  FLEMME_INLINE double tolerance() const { return options_.rtol; }
  FLEMME_INLINE int failed_certificates() const { return failed_certificates_; }
  FLEMME_INLINE bool converged() const { return gap() <= allowed_gap_at(options_, cost_); }
  FLEMME_INLINE bool needs_more_precision() const { return out_of_precision_; }
  FLEMME_INLINE bool far_from_goal() const { return epsilon_ > 1.5 * goal(); }
  FLEMME_INLINE bool may_go_finer() const { return epsilon_ > as_cost(options_, options_.eps); }
  FLEMME_INLINE bool tells_targets_apart() const { return epsilon_ <= bulk_; }
  FLEMME_INLINE double phases_to_goal() const { return log(epsilon_ / goal()) / log(kScaling); }

  FLEMME_INLINE double lower_bound(double extent) const {
    return in_units(options_, lesser(lower_bound_, cost_), extent);
  }

  FLEMME_INLINE void begin_level(const LevelSummary& level) {
    // Where bids split a point, the coarse level's prices are more exact. A smaller first ε then leaves fewer
    // arcs to exchange.
    const double lead = level.splits_bidders ? 1.3 : kScaling;
    const double start = out_of_precision_ ? epsilon_ / kScaling : greater(epsilon_, lead * detail());
    level_ = level;
    phase_.rounding = level.rounding;
    patience_ = out_of_precision_ ? kInfinity<double> : patience(12, 5);
    epsilon_ = towards_goal(start);
  }

  // Takes bids from the budget, or returns false if it is spent. A level's first ε is a guess, and doubles
  // while the phase drags on: at too small an ε, mending a wrong price takes a bidding war.
  FLEMME_INLINE bool spend(int bids) {
    if (budget_ <= 0) return false;
    const double whole_bids = level_.splits_bidders ? bids / kPartialBids : bids;
    budget_ -= whole_bids;
    if ((patience_ -= whole_bids) < 0) {
      epsilon_ = greater(epsilon_, lesser(2 * epsilon_, 1.0));
      patience_ = patience(3, 0.6);
    }
    return true;
  }

  // Returns whether this is the best plan so far for the given clouds, which the driver must then keep.
  FLEMME_INLINE bool record(const PhaseSummary& phase) {
    phase_ = phase;
    patience_ = kInfinity<double>;
    if (!level_.is_coarse && phase.cost > cost_) return false;
    bulk_ = phase.bulk;
    if (!level_.is_coarse) cost_ = phase.cost;
    return !level_.is_coarse;
  }

  // The ε at which the level will end, and a way there for a driver that has other means than bidding.
  FLEMME_INLINE double last_epsilon() const { return greater(goal(), smallest_epsilon()); }
  FLEMME_INLINE void skip_to_goal() { epsilon_ = lesser(epsilon_, last_epsilon()); }

  // After the last phase of all: whether to certify once more, at zero prices. That bound is the mean cost
  // to the nearest neighbour, which is tight for near copies and free of the prices' rounding.
  FLEMME_INLINE bool wants_zero_prices() const {
    return !level_.is_coarse && !out_of_precision_ && !tried_zero_prices_ && !converged();
  }

  // Whether to bid on from zero prices. The first phases leave prices whose rounding can hide a tiny cost,
  // while none needs to exceed the plan's total.
  FLEMME_INLINE bool restart() {
    tried_zero_prices_ = true;
    const double total = cost_ * level_.bidders, finest = 8 * value_rounding<double>(false, total, cost_);
    const bool is_in_reach =
        greater(finest, as_cost(options_, options_.eps)) <= allowed_gap_at(options_, cost_);
    if (converged() || budget_ <= 0 || !is_in_reach) return false;
    epsilon_ = towards_goal(total);
    return true;
  }

  FLEMME_INLINE bool wants_certificate() const {
    return !level_.is_coarse && !is_done() && (!far_from_goal() || is_stuck());
  }

  // A bidder's regret is its value for what it holds less its best value. By duality, at any prices, no plan
  // is cheaper than the phase's by more than the mean regret.
  FLEMME_INLINE void certify(double mean_regret) {
    lower_bound_ = greater(lower_bound_, phase_.cost - mean_regret - phase_.rounding);
    failed_certificates_ += !is_done();
  }

  // Chooses the next phase's ε, or returns false when the level is over.
  FLEMME_INLINE bool advance() {
    if (level_.is_coarse ? !far_from_goal() : is_done()) return false;
    if (is_stuck()) {
      const bool is_last_try = out_of_precision_ || tried_zero_prices_;
      out_of_precision_ = !is_last_try && !level_.is_coarse && budget_ > 0 && may_go_finer();
      return false;
    }
    const double shrink =
        wants_certificate() ? clamped(0.8 * allowed_gap() / gap(), 1 / kScaling, 0.7) : 1 / kScaling;
    epsilon_ = towards_goal(epsilon_ * shrink);
    return true;
  }

 private:
  // From 3 to 6 takes about as many bids in all.
  static constexpr double kScaling = 4;
  // So many bids for part of a point count as one.
  static constexpr double kPartialBids = 16;

  // The bids after which a level's first ε doubles, given how many each bidder gets. Split bidders get fewer,
  // because kPartialBids of their bids count as one.
  FLEMME_INLINE double patience(double if_whole, double if_split) const {
    return (level_.splits_bidders ? if_split : if_whole) * level_.bidders;
  }

  FLEMME_INLINE double gap() const { return cost_ - lower_bound_; }
  FLEMME_INLINE bool is_done() const { return gap() <= allowed_gap(); }
  FLEMME_INLINE bool is_stuck() const {
    return budget_ <= 0 || epsilon_ <= greater(as_cost(options_, options_.eps), 1.5 * resolution());
  }

  // If the bulk is only rounding, the gap is a share of the whole cost.
  FLEMME_INLINE double allowed_gap() const {
    const bool is_exact = bulk_ <= allowed_gap_at(options_, 0) && !level_.is_coarse;
    return allowed_gap_among(level_.bidders, options_, is_exact ? cost_ : bulk_);
  }

  // The ε below which a coarse level's prices say no more about the next: a fraction of what two
  // neighbouring bidders gain by swapping two neighbouring targets.
  FLEMME_INLINE double detail() const {
    if (!level_.is_coarse) return 0;
    const Both<double> spread = level_.spread;
    const double curvature =
        options_.squared ? 2 : 1 / greater(greater(spread.x, spread.y), greater(bulk_, 1e-30));
    return 0.15 * spread.x * spread.y * curvature;
  }

  // The ε at which the level should end. A phase leaves a gap of a little over half its ε.
  FLEMME_INLINE double goal() const { return greater(1.3 * allowed_gap(), detail()); }

  // A smaller increment would be lost in rounding.
  FLEMME_INLINE double resolution() const { return greater(4 * phase_.rounding, 1e-30); }
  FLEMME_INLINE double smallest_epsilon() const {
    return greater(as_cost(options_, options_.eps), resolution());
  }

  // Adjusts ε, by at most a factor of 2, so that whole steps lead to the goal.
  FLEMME_INLINE double towards_goal(double epsilon) const {
    double aligned = last_epsilon();
    if (epsilon < aligned && failed_certificates_) return greater(epsilon, smallest_epsilon());
    while (2 * aligned < epsilon) aligned *= kScaling;
    return lesser(aligned, 1.0);
  }

  AuctionOptions options_;
  double budget_, patience_;  // in bids
  double epsilon_;
  LevelSummary level_;
  PhaseSummary phase_;
  double cost_, bulk_;  // of the best plan
  double lower_bound_;
  int failed_certificates_;
  bool out_of_precision_;  // from the end of float32 to the end of float64
  bool tried_zero_prices_;
};

}  // namespace flemme
