// Both clouds are sorted into tiles, and each tile of queries walks the other cloud's tree as one vector.
#pragma once

#include <deque>

#include "nearest/cpu/closest.h"
#include "nearest/cpu/point_leaves.h"
#include "nearest/cpu/walk.h"

namespace flemme::FLEMME_ISA {

template <typename T, int kDims, typename Norm>
FLEMME_FLATTEN void search_tiles(const KdTree<T>& from, int begin, int end, const KdTree<T>& targets,
                                 bool sorted, int64_t* index) {
  for (int tile = begin; tile < end; ++tile) {
    const QueryTile<T, kDims> queries(from, tile);
    const PointLeaves<T, kDims, Norm> leaves{queries, targets};
    Closest<T> closest;
    if (sorted) {
      walk<Norm>(queries, targets.boxes(), leaves, closest);
    } else {
      for (int leaf = 0; leaf < targets.tiles(); ++leaf) closest.take(leaves, leaf);
    }
    const Integers<T> found = closest.index();
    for (int lane = 0; lane < kLanes; ++lane) index[queries.index(lane)] = found[lane];
  }
}

// If brute force needs no more than this many comparisons per point, sorting costs more than it saves.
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
  // Otherwise tasks are long, because threads that search in the same direction write their results to the
  // same cache lines, and slow each other down.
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
  // Samples share clouds, so every cloud is sorted once, before any search.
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
