// Finds, for each target, the cheapest chain of evictions that leads to it from any waiting bidder.
//
// A path's length is the sum of what its bidders lose by moving on to another target of their shortlists.
#pragma once

#include "auction/cuda/shortlists.cuh"

namespace flemme::cuda {

struct PathLimits {
  float longest;
  float grain;  // differences well below this are ignored, which saves hops
  bool lifts_prices;
};

// The last bit of a length says that it has fallen since its target was last expanded.
inline constexpr unsigned kPending = 1;

// A path's length above the target that it came from, or above ~bidder at its start. The least label wins, so
// the order of threads does not matter. The length in kNoLabel is NaN.
FLEMME_DEVICE Word64 path_label(float distance, int from) {
  return Word64(bits_as<unsigned>(distance) | kPending) << 32 | unsigned(from);
}

template <typename Team>
class PathSearch {
  using Real = typename Team::Real;
  // A hop reads few lists, and the next one waits for them.
  using Part = ListPart<Real, 8>;

 public:
  float limit;  // no longer path is of use
  int hops = 0, expansions = 0;

  // The search stops at the distance of half the unsold targets.
  FLEMME_DEVICE PathSearch(Team& team, PathLimits limits, int unsold)
      : limit(limits.longest), team_(team), grain_(limits.grain), unsold_left_(unsold / 2 + 1) {}

  FLEMME_DEVICE float distance_of(int j) const { return bits_as<float>(length_bits(j)); }
  FLEMME_DEVICE int came_from(int j) const { return int(unsigned(team_.arrays.label[j])); }
  // Every hop has some length, so that labels never form a loop.
  FLEMME_DEVICE float shortest_hop() const { return grain_ / 64; }

  // For each target, and for the last leaf's padding.
  FLEMME_DEVICE bool reset_and_find_unsold(int j) const {
    const auto& arrays = team_.arrays;
    arrays.label[j] = kNoLabel;
    arrays.quote[j] = {arrays.price[j], limit};
    if (j >= team_.size) return false;
    const int holder = arrays.holder[j];
    arrays.held_value[j] = holder < 0 ? kNotReached : team_.cost(team_.bidder(holder), j) + arrays.price[j];
    return holder < 0;
  }

  // Follows the lists of `count` queued starts: each a waiting ~bidder, or a target that was expanded before.
  // Ends in a barrier.
  template <typename Queued>
  FLEMME_DEVICE void start_from(int count, Queued queued) const {
    const auto& arrays = team_.arrays;
    Part::template share<Team>(count, [&](int place, bool is_wanted) {
      const int from = queued(place);
      const Part part(arrays.shortlist[from < 0 ? ~from : arrays.holder[from]]);
      const Real best = part.best_value([&](int j) { return arrays.quote[j].price; });
      if (is_wanted)
        relax(part, from, from < 0 ? 0 : expanded_at(from), from < 0 ? best : arrays.held_value[from]);
    });
    Team::sync();
  }

  // Δ-stepping: each hop expands the pending targets that are nearly the nearest. Returns whether there were
  // any.
  FLEMME_DEVICE bool explore() {
    // Wider steps take fewer hops, but expand more targets twice.
    const int wanted = int(root(float(team_.size))), hops_before = hops;
    float nearest = 0, width = 2 * grain_, threshold = 0;
    // Labels only fall, and by the tolerance or more, so the hops end.
    for (;; ++hops) {
      const float last_threshold = threshold;
      threshold = lesser(nearest + width, limit);
      const Tally tally = choose(threshold);
      if (unsold_left_ > 0 && (unsold_left_ -= tally.count[1]) <= 0)
        limit = greater(last_threshold, threshold);
      nearest = bits_as<float>(~tally.greatest);
      if (!(nearest < limit)) return hops > hops_before;
      const int chosen = tally.count[0];
      if (chosen > 2 * wanted) width = greater(width * (2 / 3.f), grain_ / 4);
      if (chosen < wanted && tally.count[2]) width *= 1.5f;
      Part::template share<Team>(chosen, [&](int place, bool is_wanted) {
        if (is_wanted) expand(team_.arrays.scratch[place]);
      });
      Team::sync();
      expansions += chosen;
    }
  }

 private:
  // What an unsold target has for its holder's value, until it is counted as reached.
  static constexpr Real kNotReached = 1;

  FLEMME_DEVICE unsigned& length_bits(int j) const {
    return reinterpret_cast<unsigned*>(&team_.arrays.label[j])[1];
  }

  // A path must be this much shorter than the one that was expanded.
  FLEMME_DEVICE float tolerance() const { return grain_ / 16; }

  // Labels change while lists are followed, so this reads the quote.
  FLEMME_DEVICE float expanded_at(int j) const {
    return team_.arrays.quote[j].distance_to_beat + tolerance();
  }

  // Looking at every label costs less than keeping a queue of the pending ones. Queues and counts the chosen
  // targets, counts the threads that leave some waiting, and finds the least pending distance.
  FLEMME_DEVICE Tally choose(float threshold) {
    constexpr int kAtOnce = Team::kIsOnChip ? 4 : 8;
    // Positive floats order as their bits do.
    const unsigned below = bits_as<unsigned>(threshold), beyond = bits_as<unsigned>(limit);
    unsigned least = beyond;
    bool defers = false;
#pragma unroll 1
    for (int first = Team::thread(); first < team_.size; first += kAtOnce * Team::threads()) {
      unsigned length[kAtOnce], least_here = beyond;
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        const int j = first + k * Team::threads();
        length[k] = length_bits(j < team_.size ? j : first);
        if (!(length[k] & kPending) || j >= team_.size) length[k] = beyond;
        least_here = lesser(least_here, length[k]);
      }
      if (least_here == beyond) continue;
      least = lesser(least, least_here);
      int taken = 0;
      for (const unsigned each : length) taken += each < below, defers |= each >= below && each < beyond;
      if (!taken) continue;
      int place = team_.count(0, taken);
#pragma unroll
      for (int k = 0; k < kAtOnce; ++k) {
        if (length[k] >= below) continue;
        const int j = first + k * Team::threads();
        length_bits(j) = length[k] - kPending;
        team_.arrays.quote[j].distance_to_beat = bits_as<float>(length[k]) - tolerance();
        team_.arrays.scratch[place++] = j;
      }
    }
    if (least < beyond) team_.maximise(~least);
    if (defers) team_.count(2);
    return team_.take_tally();
  }

  // Evicts the target's holder in thought, or counts the target if it is unsold.
  FLEMME_DEVICE void expand(int j) const {
    const auto& arrays = team_.arrays;
    const int holder = arrays.holder[j];
    if (holder >= 0) {
      relax(Part(arrays.shortlist[holder]), j, expanded_at(j), arrays.held_value[j]);
    } else if (!Part::reader() && arrays.held_value[j] == kNotReached) {
      arrays.held_value[j] = 0;
      team_.count(1);
    }
  }

  // Offers a bidder the targets on its list, in place of one that it values at `value`.
  FLEMME_DEVICE void relax(const Part& part, int from, float distance, Real value) const {
    // All loads start before the first branch, so that they wait together.
    Quote<Real> quotes[Part::kEntries];
#pragma unroll
    for (int e = 0; e < Part::kEntries; ++e) quotes[e] = team_.arrays.quote[part.target.at[e]];
    const Real offset = distance - value;
    const float least = distance + shortest_hop();
#pragma unroll
    for (int e = 0; e < Part::kEntries; ++e) {
      const float found = greater(float(part.cost.at[e] + quotes[e].price + offset), least);
      if (found < quotes[e].distance_to_beat)
        atomicMin(&team_.arrays.label[part.target.at[e]], path_label(found, from));
    }
  }

  Team& team_;
  const float grain_;
  int unsold_left_;
};

}  // namespace flemme::cuda
