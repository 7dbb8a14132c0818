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

  // Depth first, taking the child that is nearer to most of the queries.
  FLEMME_INLINE void walk() {
    Node waiting[32];
    Lanes<T> waiting_distance[32];
    int depth = 0;
    for (Node node = targets_.root();;) {
      if (node.is_leaf()) {
        scan(node.begin);
      } else {
        const Node children[2] = {node.left(), node.right()};
        const Lanes<T> away[2] = {distance_to(children[0]), distance_to(children[1])};
        const int near = count_bits(bits(away[1] < away[0])) > count_bits(bits(away[0] < away[1]));
        waiting[depth] = children[1 - near];
        waiting_distance[depth] = away[1 - near];
        depth += may_improve(children[1 - near], away[1 - near]);
        node = children[near];
        if (may_improve(node, away[near])) continue;
      }
      do {
        if (depth == 0) return;
        node = waiting[--depth];
      } while (!may_improve(node, waiting_distance[depth]));
    }
  }

  FLEMME_INLINE void write(int64_t* index) const {
    const Integers<T> found = best_index_;
    for (int lane = 0; lane < kLanes; ++lane) index[queries_.indices()[first_query_ + lane]] = found[lane];
  }

 private:
  FLEMME_INLINE Lanes<T> query(int axis) const {
    return kDims == kAnyDims ? Lanes<T>::load(queries_.column(axis) + first_query_) : held_[axis];
  }

  FLEMME_INLINE Lanes<T> distance_to(Node node) const {
    const T* box = targets_.box(node);
    return distance<Norm>(dims_of<kDims>(targets_.dims()), [&](int axis) {
      return difference_to_interval<Lanes<T>>(query(axis), box[2 * axis], box[2 * axis + 1]);
    });
  }

  FLEMME_INLINE bool may_improve(Node node, Lanes<T> away) const {
    return bits(is_closer<Lanes<T>, Integers<T>>(away, targets_.lowest_index(node), best_, best_index_));
  }

  // Indices ascend within a tile, so a strict comparison settles its ties.
  FLEMME_INLINE void scan(int tile) {
    const size_t first = size_t(tile) * kLanes;
    Lanes<T> nearest(kInfinity<T>);
    Integers<T> index(targets_.indices()[first]);
#pragma GCC unroll 16
    for (size_t point = first; point < first + kLanes; ++point) {
      const Lanes<T> away = distance<Norm>(dims_of<kDims>(targets_.dims()), [&](int axis) {
        return query(axis) - Lanes<T>(targets_.column(axis)[point]);
      });
      index = select(away < nearest, Integers<T>(targets_.indices()[point]), index);
      nearest = lesser(away, nearest);
    }
    best_index_ = select(is_closer(nearest, index, best_, best_index_), index, best_index_);
    best_ = lesser(nearest, best_);
  }

  const KdTree<T>&queries_, &targets_;
  int first_query_;
  Lanes<T> held_[kDims == kAnyDims ? 1 : kDims];
  Lanes<T> best_{kInfinity<T>};
  Integers<T> best_index_{kNoNeighbor};
};

template <typename T, int kDims, typename Norm>
__attribute__((flatten)) void search_tiles(const KdTree<T>& queries, int begin, int end,
                                           const KdTree<T>& targets, bool sorted, int64_t* index) {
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
  team.for_each(trees.size(), [&](int64_t tree) { trees[tree]->load(); });
  if (sorted) KdTree<T>::sort(trees, team);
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
  const int tiles_per_task = dims <= 3 ? 16 : 1;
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
