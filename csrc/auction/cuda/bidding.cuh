// One phase of bidding, from nothing sold to a permutation.
#pragma once

#include "auction/cuda/paths.cuh"
#include "auction/cuda/rounds.cuh"

namespace flemme::cuda {

// Every thread takes the same decisions, on its own copy of the `Position`.
template <typename Team>
class Bidding {
  using Real = typename Team::Real;

 public:
  // `allowance` is the work after which to pause, roughly in cycles.
  FLEMME_DEVICE Bidding(Team& team, Position& position, float allowance)
      : team_(team), at_(position), queues_(position.queues), allowance_(allowance) {}

  // Ends in a barrier. Returns false if it paused, and goes on when called again.
  FLEMME_DEVICE bool run_phase() {
    if (!at_.is_under_way) begin_phase();
    const Ending& ending = Team::block().ending;
    while (true) {
      if (!renew_queued() || allowance_ <= 0) return false;
      const int waiting = queues_.active + queues_.stale;
      if (!waiting) break;
      if (!Team::block().has_budget || waiting <= ending.by_leftovers) {
        pair_leftovers();
        break;
      }
      const bool wants_paths = waiting <= ending.by_paths && !at_.rounds_due && at_.setbacks < kMostSetbacks;
      // Renewals take longer than a round, so they wait until they are most of the work.
      if (queues_.stale && (queues_.stale >= queues_.active || wants_paths)) {
        at_.renewing = Renewing::kWaiting;
      } else if (wants_paths) {
        follow_paths(waiting <= ending.by_rough_paths && !at_.setbacks);
      } else {
        run_round();
      }
    }
    at_.is_under_way = false;
    return true;
  }

  // Renews every list that may miss its bidder's best target. Returns false if it paused.
  FLEMME_DEVICE bool find_best_targets() {
    if (!queues_.stale) queue_stale_lists(0);
    return renew_queued();
  }

  // One thread of each block: takes bids from the budget, and tells the block what the schedule now says.
  FLEMME_DEVICE static void spend(int bids) {
    BlockState& block = Team::block();
    block.has_budget = block.schedule.spend(bids) && block.schedule.spend(0);
    block.epsilon = block.schedule.epsilon();
  }

 private:
  // Each search that places nobody doubles the next one's reach. After so many, plain bidding takes over.
  static constexpr int kMostSetbacks = 60;
  // For each block, between two chances to pause.
  static constexpr int kRenewalsAtOnce = 1 << 15;

  FLEMME_DEVICE static Ending ending_for(const Schedule& schedule, int size) {
    // Where paths keep leading to failed certificates, plain bidding has the last word.
    const int few = schedule.failed_certificates() < 4 ? most_paths(size) : 0;
    // The last few bidders take most of a phase's time, but their regret is a small part of the allowed gap.
    // Twice as many as these make certificates fail.
    const double spare = schedule.failed_certificates() ? 0 : size * schedule.tolerance();
    if (schedule.wants_certificate()) return {few, int(lesser(0.3 * spare, few / 3.0)), 0};
    return {few, 0, int(lesser(0.1 * spare, few / 6.0))};
  }

  FLEMME_DEVICE void charge(int barriers, float lists_read, int renewals) {
    allowance_ -= 2000.f * barriers + (40.f * lists_read + 600.f * renewals) / Team::blocks();
  }

  FLEMME_DEVICE void begin_phase() {
    Team::consult([&](Schedule& schedule) {
      spend(0);
      Team::block().ending = ending_for(schedule, team_.size);
      return true;
    });
    FLEMME_FOR_THREADS(Team, i, team_.size) {
      team_.arrays.holder[i] = -1;
      team_.arrays.active[i] = i;
    }
    at_ = {};
    at_.is_under_way = true, at_.price_rises = queues_.active = team_.size;
    Team::sync();
  }

  FLEMME_DEVICE void run_round() {
    if (!at_.stamp) {
      FLEMME_FOR_THREADS(Team, j, team_.size) team_.arrays.label[j] = kNoLabel;
      at_.stamp = Round<Team>::kStamps;
      Team::sync();
    }
    const int active = queues_.active, stale = queues_.stale;
    const int won = Round<Team>::run(team_, queues_, --at_.stamp, [&] {
      if (thread_in_block() == kThreads - 1) spend(at_.unpaid_bids);
    });
    // The bids of one round cannot see each other, so many lose. Those count for little.
    const int lost = active - won - (queues_.stale - stale);
    at_.unpaid_bids = won + lost / 8;
    at_.price_rises = lesser(at_.price_rises + won, team_.size);
    at_.rounds_due = greater(at_.rounds_due - 1, 0);
    charge(2, active, 0);
  }

  FLEMME_DEVICE PathLimits path_limits(bool is_rough) const {
    // A path crosses the cloud in about √n hops of under ε each. A search that finds none so short costs less
    // than checking the prices that a longer one would raise.
    const float epsilon = float(Team::epsilon()), usual = epsilon * (root(float(team_.size)) / 2 + 2);
    // Rough paths leave their length as regret, so the last few may use up more of the allowed gap.
    const float longest = is_rough ? greater(4 * usual, 0.25f * epsilon * team_.size / queues_.active)
                                   : lesser(usual * float(Word64(1) << at_.setbacks), 4 + usual);
    // Lengths are summed in float32, in which the shortest hop must still count.
    return {longest, greater(is_rough ? 16 * epsilon : epsilon, longest / (1 << 14)),
            /*lifts_prices=*/!is_rough};
  }

  FLEMME_DEVICE void follow_paths(bool is_rough) {
    const PathReport report = Paths<Team>(team_, queues_, path_limits(is_rough)).augment();
    at_.setbacks = report.placed ? greater(at_.setbacks - 1, 0) : at_.setbacks + 1;
    at_.stamp = 0, at_.price_rises = team_.size;
    // Each hop has two barriers, and looks at every label.
    charge(2 * report.hops, report.expansions + team_.size + team_.size / 256.f * report.hops, report.checks);
    // Paths that are this short, or had to be checked, are a sign of poor lists. Bidding renews the waiting
    // ones.
    at_.rounds_due = report.checks || report.hops < 16 ? 2 : 0;
    // Small lifts go unchecked, and their regret adds up until the lists show what they missed.
    if ((at_.lifted += report.lift) > 8 * Team::epsilon()) queue_stale_lists(2 * Team::epsilon());
  }

  // Of all bidders, those whose best target may be better than any listed one by over `tolerance`.
  FLEMME_DEVICE void queue_stale_lists(Real tolerance) {
    survey_lists(team_, [&](int bidder, Real best, Real outside) {
      if (outside < best - tolerance) team_.arrays.stale[team_.count(0)] = bidder;
    });
    queues_.stale = team_.take_tally().count[0];
    at_.price_rises = team_.size, at_.lifted = 0;
    at_.renewing = queues_.stale ? Renewing::kAny : Renewing::kNone;
    charge(1, team_.size, 0);
  }

  // Prices stand still meanwhile, so the order of renewals does not matter. Returns false to pause.
  FLEMME_DEVICE bool renew_queued() {
    while (at_.renewing != Renewing::kNone) {
      if (allowance_ <= 0) return false;
      if (at_.price_rises > team_.size / 4) Boxes<Team>(team_).refresh_bases(), at_.price_rises = 0;
      const int count = lesser(queues_.stale, kRenewalsAtOnce * Team::blocks());
      queues_.stale -= count;
      renew(queues_.stale, count);
      if (at_.renewing == Renewing::kWaiting) queues_.active += count;
      if (!queues_.stale) at_.renewing = Renewing::kNone;
      charge(2, 0, count);
    }
    return true;
  }

  // A part of the queue of stale bidders, with a warp for each. Those that are waiting become active again.
  FLEMME_DEVICE void renew(int first, int count) {
    const auto& arrays = team_.arrays;
    FLEMME_FOR_THREADS(Team, place, at_.renewing == Renewing::kWaiting ? count : 0)
    arrays.active_on(queues_.side, queues_.active + place) = arrays.stale[first + place];
    team_.share_out(
        count, [&](int place) { return arrays.stale[first + place]; },
        [&](int bidder) {
          team_.squared ? Renewal<Team, true>(team_, bidder).run()
                        : Renewal<Team, false>(team_, bidder).run();
        });
  }

  // Pairs the waiting bidders with the unsold targets, both in sorted order.
  FLEMME_DEVICE void pair_leftovers() {
    const auto& arrays = team_.arrays;
    const auto& is_waiting = arrays.scratch;
    FLEMME_FOR_THREADS(Team, i, team_.size) is_waiting[i] = true;
    Team::sync();
    FLEMME_FOR_THREADS(Team, j, team_.size) {
      if (arrays.holder[j] >= 0) is_waiting[arrays.holder[j]] = false;
    }
    Team::sync();
    // One warp lists the bidders, and another the targets.
    if (const int side = Team::warp(); side < 2) {
      constexpr int kAtOnce = 8;
#pragma unroll 1
      for (int first = lane(), count = 0; first - lane() < team_.size; first += kAtOnce * kWarp) {
        bool is_left[kAtOnce];
        for (int k = 0; k < kAtOnce; ++k) {
          const int i = first + k * kWarp,
                    mark = (side ? arrays.holder : is_waiting)[lesser(i, team_.size - 1)];
          is_left[k] = i < team_.size && (side ? mark < 0 : mark);
        }
        for (int k = 0; k < kAtOnce; ++k) {
          const unsigned left = ballot(is_left[k]);
          if (is_left[k]) arrays.active_on(side, count + bits_below(left, lane())) = first + k * kWarp;
          count += __popc(left);
        }
      }
    }
    Team::sync();
    FLEMME_FOR_THREADS(Team, k, queues_.active + queues_.stale)
    arrays.holder[arrays.active_on(1, k)] = arrays.active_on(0, k);
    queues_ = {};
    Team::sync();
  }

  Team& team_;
  Position& at_;
  Queues& queues_;
  float allowance_;
};

}  // namespace flemme::cuda
