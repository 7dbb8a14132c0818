// Both clouds are sorted into tiles, and each tile of queries walks the other cloud's tree as one vector.
#pragma once

#include <deque>

#include "cpu/kd_tree.h"
#include "nearest/rules.h"

namespace flemme::FLEMME_ISA {

template <typename T, int kDims, typename Norm>
class TileSearch {
 public:
  TileSearch(const KdTree<T>& queries, int tile, const KdTree<T>& targets)
      : queries_(queries), targets_(targets), first_query_(tile * kLanes) {
    for (int axis = 0; axis < kDims; ++axis)
      held_[axis] = Lanes<T>::load(queries.column(axis) + first_query_);
  }

  FLEMME_INLINE void scan_all() {
    for (int tile = 0; tile < targets_.tiles(); ++tile) scan(tile);
  }

  FLEMME_INLINE void walk() {
    const BoxLayers<T>& boxes = targets_.boxes();
    if (boxes.top() == 0) return visit_tiles(0);
    // Per layer, the order in which to take the node's children, and those that are left.
    Lanes<T> turn[kMostLayers], gap[kMostLayers];
    unsigned left[kMostLayers];
    int layer = boxes.top(), node = 0;
    const auto open = [&] {
      gap[layer] = gaps(layer, node);
      turn[layer] = distances_from_centre(layer, node);
      left[layer] = first_lanes(boxes[layer].boxes - node * kLanes);
    };
    for (open();;) {
      left[layer] &= bits(gap[layer] <= worst_);
      if (!left[layer]) {
        if (layer++ == boxes.top()) return;
        node /= kLanes;
        continue;
      }
      const auto is_taken = (Integers<T>(left[layer]) &
                             Integers<T>::from_lanes([](int lane) { return 1 << lane; })) == Integers<T>(0);
      const Lanes<T> turns = select(is_taken, Lanes<T>(kInfinity<T>), turn[layer]);
      const int lane = lowest_bit(bits(turns == least_across<8, 4, 2, 1>(turns)) & left[layer]),
                child = node * kLanes + lane;
      left[layer] &= ~(1u << lane);
      if (!may_improve(layer, child)) continue;
      if (layer == 1) {
        visit_tiles(child);
      } else {
        --layer, node = child;
        open();
      }
    }
  }

  FLEMME_INLINE void write(int64_t* index) const {
    const Integers<T> found = best_index_;
    for (int lane = 0; lane < kLanes; ++lane) index[queries_.indices()[first_query_ + lane]] = found[lane];
  }

 private:
  static constexpr int kMostLayers = 7;
  // Each term of a sum waits for the last, so long sums run side by side, in half of the registers.
  static constexpr int kSumsAtOnce = kDims == kAnyDims ? kRegisters / 2 / Lanes<T>::kParts : 1;

  FLEMME_INLINE Lanes<T> query(int axis) const {
    return kDims == kAnyDims ? Lanes<T>::load(queries_.column(axis) + first_query_) : held_[axis];
  }

  FLEMME_INLINE int dims() const { return dims_of<kDims>(targets_.dims()); }

  FLEMME_INLINE const Lanes<T>* bounds(const KdTree<T>& tree, int layer, unsigned node) const {
    return &tree.boxes()[layer].bounds[size_t(node) * 2 * dims()];
  }

  // An edge of the box around the queries.
  FLEMME_INLINE Lanes<T> around(int edge) const {
    const unsigned tile = first_query_ / kLanes;
    return bounds(queries_, 0, tile / kLanes)[edge][tile % kLanes];
  }

  // From that box to each of a node's children.
  FLEMME_INLINE Lanes<T> gaps(int layer, int node) const {
    const Lanes<T>* box = bounds(targets_, layer, node);
    return distance<Norm>(dims(), [&](int axis) {
      return gap_between_intervals(box[2 * axis], box[2 * axis + 1], around(2 * axis), around(2 * axis + 1));
    });
  }

  FLEMME_INLINE Lanes<T> distances_from_centre(int layer, int node) const {
    const Lanes<T>* box = bounds(targets_, layer, node);
    return distance<Norm>(dims(), [&](int axis) {
      const Lanes<T> half(0.5), centre = around(2 * axis) * half + around(2 * axis + 1) * half;
      return difference_to_interval(centre, box[2 * axis], box[2 * axis + 1]);
    });
  }

  // Whether any one query may find something better in a box.
  FLEMME_INLINE bool may_improve(int layer, unsigned box) const {
    const Lanes<T>* node = bounds(targets_, layer, box / kLanes);
    const Lanes<T> away = distance<Norm>(dims(), [&](int axis) {
      return difference_to_interval<Lanes<T>>(query(axis), node[2 * axis][box % kLanes],
                                              node[2 * axis + 1][box % kLanes]);
    });
    return bits(
        is_closer<Lanes<T>, Integers<T>>(away, targets_.boxes()[layer].lowest[box], best_, best_index_));
  }

  // The tiles nearest to the queries go first, to tighten the bounds for the rest. Each batch is tested
  // before any of it is scanned: a mispredicted branch costs as much as a needless scan.
  FLEMME_INLINE void visit_tiles(int node) {
    const int count = targets_.tiles() - node * kLanes;
    const Lanes<T> gap =
        select(lane_numbers<T>() < Integers<T>(count), gaps(0, node), Lanes<T>(kInfinity<T>));
    unsigned left = first_lanes(count);
    for (Lanes<T> reach = least_across<8, 4, 2, 1>(gap);; reach = worst_) {
      unsigned batch = bits(gap <= reach) & left, needed = 0;
      if (!batch) return;
      left &= ~batch;
      for (; batch; batch &= batch - 1)
        needed |= unsigned(may_improve(0, node * kLanes + lowest_bit(batch))) << lowest_bit(batch);
      for (; needed; needed &= needed - 1) scan(node * kLanes + lowest_bit(needed));
      worst_ = greatest_across<8, 4, 2, 1>(best_);
    }
  }

  // Indices ascend within a tile, so a strict comparison settles its ties.
  FLEMME_INLINE void scan(int tile) {
    const size_t first = size_t(tile) * kLanes;
    Lanes<T> nearest(kInfinity<T>);
    Integers<T> index(targets_.indices()[first]);
#pragma GCC unroll 16
    for (size_t point = first; point < first + kLanes; point += kSumsAtOnce) {
      const auto along = [&](int axis, int k) {
        return query(axis) - Lanes<T>(targets_.column(axis)[point + k]);
      };
      Lanes<T> away[kSumsAtOnce];
      unrolled<kSumsAtOnce>([&](int k) { away[k] = Norm::first(along(0, k)); });
      for (int axis = 1; axis < dims(); ++axis)
        unrolled<kSumsAtOnce>([&](int k) { away[k] = Norm::add(away[k], along(axis, k)); });
      unrolled<kSumsAtOnce>([&](int k) {
        index = select(away[k] < nearest, Integers<T>(targets_.indices()[point + k]), index);
        nearest = lesser(away[k], nearest);
      });
    }
    best_index_ = select(is_closer(nearest, index, best_, best_index_), index, best_index_);
    best_ = lesser(nearest, best_);
  }

  const KdTree<T>&queries_, &targets_;
  int first_query_;
  Lanes<T> held_[kDims == kAnyDims ? 1 : kDims];
  Lanes<T> best_{kInfinity<T>};
  Lanes<T> worst_{kInfinity<T>};  // of the best, in every lane
  Integers<T> best_index_{kNoNeighbor};
};

template <typename T, int kDims, typename Norm>
FLEMME_FLATTEN void search_tiles(const KdTree<T>& queries, int begin, int end, const KdTree<T>& targets,
                                 bool sorted, int64_t* index) {
  for (int tile = begin; tile < end; ++tile) {
    TileSearch<T, kDims, Norm> search(queries, tile, targets);
    sorted ? search.walk() : search.scan_all();
    search.write(index);
  }
}

// Below this many comparisons a point, sorting costs more than it saves.
inline constexpr int kBruteForceComparisons = 64;

inline bool repays_sorting(int64_t n, int64_t m) { return n * m > kBruteForceComparisons * (n + m); }

template <typename T>
void prepare(const std::vector<KdTree<T>*>& trees, bool sorted, Team team) {
  // A small cloud is sorted by the thread that loaded it, whose cache it is in.
  const bool are_small =
      std::all_of(trees.begin(), trees.end(), [](auto* tree) { return tree->size() <= 8192; });
  team.for_each(trees.size(), [&](int64_t tree) {
    trees[tree]->load();
    if (sorted && are_small) KdTree<T>::sort({trees[tree]}, team.alone());
  });
  if (sorted && !are_small) KdTree<T>::sort(trees, team);
}

template <typename T, typename Norm>
void search_sample(const NearestJob& job, int64_t sample, Both<const KdTree<T>*> trees, bool sorted,
                   Team team) {
  const bool valid = trees.x->is_valid() && trees.y->is_valid();
  const auto row = [&](int side) { return job.index[side] + sample * job.pairs.sides[side].capacity; };
  for (int side : {0, 1}) {
    if (!job.index[side]) continue;
    std::fill(row(side) + (valid ? trees[side]->size() : 0), row(side) + job.pairs.sides[side].capacity, -1);
  }
  if (!valid) return;

  const int dims = job.pairs.dims;
  const auto search = dims == 3   ? search_tiles<T, 3, Norm>
                      : dims == 2 ? search_tiles<T, 2, Norm>
                                  : search_tiles<T, kAnyDims, Norm>;
  // In many dimensions one tile may scan the whole cloud, and a task must end soon enough for Ctrl-C.
  // Otherwise tasks are long, because threads in one direction write to the same cache lines of the index.
  const int per_thread = divide_up(trees.x->tiles() + trees.y->tiles(), team.size());
  const int tiles_per_task = dims <= 3 ? lesser(per_thread, 256) : 1;
  const auto tasks = [&](int side) {
    return job.index[side] ? divide_up(trees[side]->tiles(), tiles_per_task) : 0;
  };
  team.for_each(tasks(0) + tasks(1), [&](int64_t task) {
    const int side = task >= tasks(0), begin = (task - side * tasks(0)) * tiles_per_task;
    search(*trees[side], begin, lesser(begin + tiles_per_task, trees[side]->tiles()), *trees[1 - side],
           sorted, row(side));
  });
}

template <typename T, typename Norm>
void search_batch(const NearestJob& job, Workers& workers) {
  const Pairs& pairs = job.pairs;
  const double points = double(pairs.sides.x.capacity) + pairs.sides.y.capacity;
  const Team team = workers.team(8 * points * pairs.dims * pairs.batch);
  // A few large pairs share the team one after another; otherwise each thread takes whole pairs.
  const bool one_by_one = pairs.batch == 1 || (points >= 32768 && pairs.batch < 4 * team.size());
  const Team across = one_by_one ? team.alone() : team, within = one_by_one ? team : team.alone();

  if (!pairs.sides.x.selection) {
    // Each pair is sorted just before its search, while it is in the cache.
    return across.for_each(pairs.batch, [&](int64_t sample) {
      KdTree<T> x(pairs.cloud<T>(sample, 0)), y(pairs.cloud<T>(sample, 1));
      const bool sorted = repays_sorting(x.size(), y.size());
      prepare<T>({&x, &y}, sorted, within);
      search_sample<T, Norm>(job, sample, {&x, &y}, sorted, within);
    });
  }
  std::deque<KdTree<T>> storage;
  std::vector<KdTree<T>*> trees;
  for (int side : {0, 1}) {
    for (int64_t cloud = 0; cloud < pairs.sides[side].clouds; ++cloud) {
      trees.push_back(&storage.emplace_back(pairs.each_cloud_once().cloud<T>(cloud, side)));
    }
  }
  prepare(trees, true, team);
  across.for_each(pairs.batch, [&](int64_t sample) {
    const int64_t x = pairs.sides.x.cloud_of(sample),
                  y = pairs.sides.x.clouds + pairs.sides.y.cloud_of(sample);
    search_sample<T, Norm>(job, sample, {trees[x], trees[y]}, true, within);
  });
}

inline void nearest(const NearestJob& job, const Resources& resources) {
  Workers workers(resources);
  with_coordinate_type(job.pairs, [&](auto scalar) {
    with_norm(job, [&](auto norm) { search_batch<decltype(scalar), decltype(norm)>(job, workers); });
  });
}

}  // namespace flemme::FLEMME_ISA
