// Places the last bidders of a phase by shortest augmenting paths.
//
// Left to bid, each would raise nearly every price in turn before it reached an unsold target, while the rest
// of the team waited. Instead the team finds the cheapest chains of evictions from all of them at once, lifts
// the prices so that no holder on a chain regrets its move, and carries the chains out.
#pragma once

#include "auction/cuda/path_search.cuh"

namespace flemme::cuda {

struct PathReport {
  int placed, hops, expansions, checks;
  float lift;  // the most that a price rose
};

template <typename Team>
class Paths {
  using Real = typename Team::Real;

 public:
  FLEMME_DEVICE Paths(Team& team, Queues& queues, PathLimits limits)
      : team_(team), queues_(queues), search_(team, limits, queues.active), limits_(limits) {}

  // Needs an empty queue of stale bidders. Ends in a barrier.
  FLEMME_DEVICE PathReport augment() {
    PathReport report{};
    const int count = queues_.active;
    reset();
    search_.start_from(count, [&](int place) { return ~waiting(place); });
    for (int pass = 0; search_.explore() || !pass; ++pass) {
      const float lift = choose_paths();
      if (!limits_.lifts_prices) break;
      // A lift that is still too high would start a bidding war, so then the prices stay as they were.
      const bool gives_up = pass == kMostPasses || report.checks > kMostChecks;
      lift_prices(report.lift = gives_up ? 0 : lift);
      if (report.lift <= slack()) break;
      report.checks += list_missed_targets(lift, /*varies=*/pass >= kPassesAlike);
    }
    carry_out();
    report.placed = count - queues_.active, report.hops = search_.hops,
    report.expansions = search_.expansions;
    return report;
  }

 private:
  // These keep a kernel short. Past them, paths leave their length as regret, which the certificate shows.
  static constexpr int kMostPasses = 32, kMostChecks = 1 << 21;

  // Copies of one point all miss the same best target, so they would find one way on in each pass.
  static constexpr int kPassesAlike = 4;

  // The regret that a lift may cause. Half as much takes several times as many checks.
  FLEMME_DEVICE float slack() const { return 8 * limits_.grain; }

  FLEMME_DEVICE auto& waiting(int place) const { return team_.arrays.active_on(queues_.side, place); }
  FLEMME_DEVICE auto& spare_queue(int place) const { return team_.arrays.active_on(queues_.side ^ 1, place); }
  FLEMME_DEVICE auto& unsold(int place) const { return team_.arrays.stale[place]; }

  FLEMME_DEVICE void reset() {
    FLEMME_FOR_THREADS(Team, j, team_.leaves() * kWarp) {
      if (search_.reset_and_find_unsold(j)) unsold(team_.count(0)) = j;
    }
    team_.take_tally();
  }

  // A thread per unsold target. Paths from different bidders share no target, and each bidder gets its
  // shortest. Returns the longest of those, or how far the search went if there is none.
  FLEMME_DEVICE float choose_paths() {
    const auto& arrays = team_.arrays;
    const auto& place_of_bidder = arrays.scratch;
    FLEMME_FOR_THREADS(Team, place, queues_.active)
    place_of_bidder[waiting(place)] = place, arrays.best_path[place] = kNoLabel;
    Team::sync();
    FLEMME_FOR_THREADS(Team, place, queues_.active) {
      const int end = unsold(place);
      const float distance = search_.distance_of(end);
      if (!(distance < search_.limit)) continue;
      int start = end;
      while (start >= 0) start = search_.came_from(start);
      atomicMin(&arrays.best_path[place_of_bidder[~start]], path_label(distance, end));
    }
    Team::sync();
    FLEMME_FOR_THREADS(Team, place, queues_.active) {
      if (arrays.best_path[place] != kNoLabel) team_.maximise(unsigned(arrays.best_path[place] >> 32));
    }
    const unsigned longest = team_.take_tally().greatest;
    if (!longest) return search_.limit;
    search_.limit = lesser(search_.limit, bits_as<float>(longest) + search_.shortest_hop());
    return bits_as<float>(longest);
  }

  // From the prices at the start, which the quotes keep.
  FLEMME_DEVICE void lift_prices(float lift) const {
    FLEMME_FOR_THREADS(Team, j, team_.size)
    team_.arrays.price[j] = team_.arrays.quote[j].price + Real(greater(lift - search_.distance_of(j), 0.f));
    Team::sync();
  }

  // The search follows the shortlists only, and may take a long way round a gap in them. The lift is then too
  // high for the holders before the gap. This finds the targets that they would rather have, and goes on with
  // the search from there. Returns how many bidders it had to check.
  FLEMME_DEVICE int list_missed_targets(float lift, bool varies) {
    const auto& arrays = team_.arrays;
    const auto least_fair_value = [&](int j) {
      return arrays.held_value[j] + Real(lift - search_.distance_of(j) - slack());
    };
    FLEMME_FOR_THREADS(Team, place, queues_.active) spare_queue(team_.count(0)) = ~waiting(place);
    FLEMME_FOR_THREADS(Team, j, team_.size) {
      const int holder = arrays.holder[j];
      if (holder >= 0 && search_.distance_of(j) < lift - slack() &&
          arrays.outside[holder] < least_fair_value(j))
        spare_queue(team_.count(0)) = j;
    }
    const int count = team_.take_tally().count[0];
    Boxes<Team>(team_).refresh_bases();
    const auto queued = [&](int place) { return int(spare_queue(place)); };
    team_.share_out(count, queued, [&](int from) {
      const int bidder = from < 0 ? ~from : arrays.holder[from];
      const auto& list = arrays.shortlist[bidder];
      const Real limit = from >= 0 ? least_fair_value(from)
                                   : warp_min(list.cost[lane()] + arrays.quote[list.target[lane()]].price) +
                                         Real(lift - slack());
      team_.squared ? list_best_below<true>(team_, bidder, limit, varies)
                    : list_best_below<false>(team_, bidder, limit, varies);
    });
    search_.start_from(count, queued);
    return count;
  }

  FLEMME_DEVICE void carry_out() {
    const auto& arrays = team_.arrays;
    FLEMME_FOR_THREADS(Team, place, queues_.active) {
      const int bidder = waiting(place);
      const Word64 path = arrays.best_path[place];
      if (path == kNoLabel) {
        spare_queue(team_.count(0)) = bidder;
        continue;
      }
      int j = int(unsigned(path));
      for (int from = search_.came_from(j); from >= 0;) {
        const int before = search_.came_from(from);
        arrays.holder[j] = arrays.holder[from];
        j = from, from = before;
      }
      arrays.holder[j] = bidder;
    }
    queues_.active = team_.take_tally().count[0], queues_.side ^= 1;
  }

  Team& team_;
  Queues& queues_;
  PathSearch<Team> search_;
  const PathLimits limits_;
};

}  // namespace flemme::cuda
