// What each bidder would buy at the current prices. A warp answers for one bidder, with a lane per target.
#pragma once

#include "auction/cuda/memory.cuh"

namespace flemme::cuda {

// A view of the block's shared state; it holds nothing itself.
template <typename RealType, int kDims>
struct Market {
  using Real = RealType;

  FLEMME_DEVICE static Block<Real>& block() { return shared<Block<Real>>(); }
  FLEMME_DEVICE static const Arrays<Real>& arrays() { return block().arrays; }
  FLEMME_DEVICE static int size() { return block().level.size; }
  FLEMME_DEVICE static int dims() { return dims_of<kDims>(block().level.dims); }
  FLEMME_DEVICE static int leaves() { return divide_up(size(), kWarp); }
  FLEMME_DEVICE static Real* bidder(int i) { return arrays().bidders + int64_t(i) * dims(); }
  FLEMME_DEVICE static Real& target(int j, int axis) {
    return arrays().targets[int64_t(axis) * arrays().stride + j];
  }
  FLEMME_DEVICE static int64_t listed(int i, int position) { return int64_t(i) * kWarp + position; }

  FLEMME_DEVICE static Real cost(const Real* from, int j) {
    return moving_cost<Real>(block().squared, dims(), [&](int axis) { return target(j, axis) - from[axis]; });
  }

  // The block: measures the boxes, and sets each one's slope to cancel the mean gradient of the cost from its
  // targets' holders.
  FLEMME_DEVICE static void fit_boxes() {
    for_each_box([](int layer, int box, int begin, int end) {
      for (int axis = 0; axis < dims(); ++axis) {
        Real low = kInfinity<Real>, high = -kInfinity<Real>, gradient = 0;
#pragma unroll 1
        for (int j = begin + lane(); j < end; j += kWarp) {
          const Real* from = bidder(arrays().holder[lesser(j, size() - 1)]);
          low = lesser(low, target(j, axis)), high = greater(high, target(j, axis));
          gradient += (target(j, axis) - from[axis]) * cost_steepness<Real>(block().squared, cost(from, j));
        }
        low = warp_min(low), high = warp_max(high), gradient = warp_sum(gradient);
        if (lane()) continue;
        const Real centre = field(layer, box, kCentre, axis) = (low + high) / 2;
        field(layer, box, kHalfWidth, axis) = greater(high - centre, centre - low);
        field(layer, box, kSlope, axis) = -gradient / Real(end - begin);
      }
    });
    refresh_floors();
  }

  // The block. Floors stay true as prices rise, but prune less and less.
  FLEMME_DEVICE static void refresh_floors() {
    for_each_box([](int layer, int box, int begin, int end) {
      Real floor = kInfinity<Real>;
#pragma unroll 1
      for (int j = begin + lane(); j < end; j += kWarp) {
        const auto to_centre = [&](int axis) { return field(layer, box, kCentre, axis) - target(j, axis); };
        const auto slope = [&](int axis) { return field(layer, box, kSlope, axis); };
        floor = lesser(floor, untilted_price(arrays().price[j], dims(), to_centre, slope));
      }
      floor = warp_min(floor);
      if (lane() == 0) field(layer, box, kFloor, 0) = floor;
    });
  }

  FLEMME_DEVICE static Offer<Real> bid(int i, Real epsilon) {
    Entry entry = listed_entry(i);
    Real outside = arrays().outside[i], best = warp_min(entry.value);
    if (is_stale(best, outside, epsilon)) {
      outside = renew_shortlist(i, entry);
      best = warp_min(entry.value);
    }
    // Each warp starts from another lane among the nearly best, or alike bidders would win one at a time.
    const unsigned good = ballot(entry.value <= best + epsilon / 4), ahead = good >> warp_in_block();
    const int chosen = ahead ? warp_in_block() + lowest_bit(ahead) : lowest_bit(good);
    const Real rival = warp_min(lane() == chosen ? outside : entry.value);
    const int j = from_lane(entry.target, chosen);
    return {j, bid_price(arrays().price[j], from_lane(entry.value, chosen), rival, epsilon)};
  }

  FLEMME_DEVICE static Real best_value(int i) {
    Real limit = warp_min(listed_entry(i).value), found = limit;
    if (arrays().outside[i] >= limit) return limit;
    search(
        bidder(i), limit, [&](int j) { found = lesser(found, cost(bidder(i), j) + arrays().price[j]); },
        [] {});
    return warp_min(found);
  }

  struct Entry {
    int target;
    Real cost, value;
  };

  FLEMME_DEVICE static Entry listed_entry(int i) {
    const int j = arrays().listed_target[listed(i, lane())];
    const Real cost = arrays().listed_cost[listed(i, lane())];
    return {j, cost, cost + arrays().price[j]};
  }

 private:
  enum Field { kCentre, kHalfWidth, kSlope, kFloor };

  // Testing one or two groups of leaves would take as long as testing their leaves.
  FLEMME_DEVICE static bool has_groups() { return leaves() > 2 * kWarp; }

  FLEMME_DEVICE static Real& field(int layer, int box, Field which, int axis) {
    const BoxLayer<Real>& boxes = arrays().layers[layer];
    return boxes.fields[int64_t(which * dims() + axis) * boxes.stride + box];
  }

  // A warp per box, which gets its layer, its number and its range of targets. Ends in a barrier.
  template <typename Visit>
  FLEMME_DEVICE static void for_each_box(Visit visit) {
    const int groups = has_groups() ? divide_up(leaves(), kWarp) : 0;
    for (int task = warp_in_block(); task < groups + leaves(); task += kWarp) {
      const int layer = task < groups, box = layer ? task : task - groups,
                span = layer ? kWarp * kWarp : kWarp;
      visit(layer, box, box * span, lesser((box + 1) * span, leaves() * kWarp));
    }
    __syncthreads();
  }

  // Which of a warp's width of boxes, from `first`, may hold a value below the limit.
  FLEMME_DEVICE static unsigned promising(const Real* from, int layer, int first, int count, Real limit) {
    const int box = lesser(first + lane(), count - 1);
    const Real bound = value_bound<Real>(
        block().squared, dims(), field(layer, box, kFloor, 0),
        [&](int axis) { return field(layer, box, kCentre, axis) - from[axis]; },
        [&](int axis) { return field(layer, box, kHalfWidth, axis); },
        [&](int axis) { return field(layer, box, kSlope, axis); });
    return ballot(first + lane() < count && bound < limit);
  }

  // Calls scan(target) in each lane of every promising leaf; `tighten` may lower the limit on the way.
  template <typename Scan, typename Tighten>
  FLEMME_DEVICE static void search(const Real* from, Real& limit, Scan scan, Tighten tighten) {
    const int groups = divide_up(leaves(), kWarp);
    for (int first = 0; first < groups; first += kWarp) {
      for (unsigned open = has_groups() ? promising(from, 1, first, groups, limit) : (1u << groups) - 1; open;
           open &= open - 1) {
        const int first_leaf = (first + lowest_bit(open)) * kWarp;
        unsigned open_leaves = promising(from, 0, first_leaf, leaves(), limit);
        if (!open_leaves) continue;
        for (; open_leaves; open_leaves &= open_leaves - 1)
          scan((first_leaf + lowest_bit(open_leaves)) * kWarp + lane());
        tighten();
      }
    }
  }

  // A quarter of the list or more is within this. A higher limit makes a dearer search, but a list that
  // lasts.
  FLEMME_DEVICE static Real search_limit(Real value) {
    value = lesser(value, from_partner(value, 16));
    return warp_max(lesser(value, from_partner(value, 8)));
  }

  // Returns the new bound on the values outside the list.
  FLEMME_DEVICE static Real renew_shortlist(int i, Entry& entry) {
    Real limit = search_limit(entry.value), second = kInfinity<Real>;
    const auto scan = [&](int j) {
      const Real away = cost(bidder(i), j), value = away + arrays().price[j];
      if (j != entry.target) second = lesser(second, greater(value, entry.value));
      if (value < entry.value) entry = {j, away, value};
    };
    search(bidder(i), limit, scan, [&] { limit = lesser(limit, search_limit(entry.value)); });
    const Real outside = lesser(warp_min(second), limit);
    arrays().listed_target[listed(i, lane())] = entry.target;
    arrays().listed_cost[listed(i, lane())] = entry.cost;
    __syncwarp();  // every lane has read the old bound
    if (lane() == 0) arrays().outside[i] = outside;
    return outside;
  }
};

}  // namespace flemme::cuda
