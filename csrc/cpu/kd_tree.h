// A cloud sorted into tiles of kLanes neighbouring points.
#pragma once

#include <optional>
#include <vector>

#include "common/clouds.h"
#include "cpu/box_layers.h"
#include "cpu/buffer.h"
#include "cpu/kth_smallest.h"
#include "cpu/team.h"

namespace flemme::FLEMME_ISA {

// A range of tiles. Its left half is a power of two long, so every aligned range of 2^k tiles is a node, and
// the boxes of BoxLayers enclose whole subtrees.
struct Node {
  int begin, end;

  bool is_leaf() const { return end - begin == 1; }
  int middle() const { return begin + (1 << (31 - __builtin_clz(end - begin - 1))); }
  Node left() const { return {begin, middle()}; }
  Node right() const { return {middle(), end}; }
};

// Splits keep the points' order, so their indices ascend within a tile. The last tile is filled up with
// copies of its last point.
template <typename T>
class KdTree {
 public:
  using Index = IntegerLike<T>;

  explicit KdTree(Cloud<T> cloud)
      : cloud_(cloud),
        tiles_(divide_up(cloud.size, kLanes)),
        stride_(size_t(tiles_ + 1) * kLanes),
        columns_(stride_ * cloud.dims),
        indices_(stride_),
        extremes_(2 * cloud.dims) {}

  Cloud<T> cloud() const { return cloud_; }
  int size() const { return cloud_.size; }
  int dims() const { return cloud_.dims; }
  int tiles() const { return tiles_; }
  Node root() const { return {0, tiles_}; }
  const T* column(int axis) const { return &columns_[axis * stride_]; }
  const Index* indices() const { return indices_.data(); }

  // These two are known only after sorting.
  const T* extremes() const { return extremes_.data(); }  // low and high of each axis
  const BoxLayers<T>& boxes() const { return *boxes_; }

  // Whether it has points, all finite. Only then may it be sorted or read.
  bool is_valid() const { return is_valid_; }

  // Copies the points in their given order.
  void load() {
    if (!size()) return;
    switch (dims()) {
      case 2:
        transpose<2>();
        break;
      case 3:
        transpose<3>();
        break;
      default:
        transpose<kAnyDims>();
    }
    for (int i = 0; i < size(); ++i) indices_[i] = i;
    fill_last_tile();
    // A number minus itself is 0, but infinity or NaN minus itself is NaN.
    Lanes<T> zero_unless_bad(0);
    for (int axis = 0; axis < dims(); ++axis) {
      for (int tile = 0; tile < tiles_; ++tile) {
        const auto block = Lanes<T>::load(column(axis) + tile * kLanes);
        zero_unless_bad = zero_unless_bad + (block - block);
      }
    }
    is_valid_ = bits(zero_unless_bad == Lanes<T>(0)) == first_lanes(kLanes);
  }

  // Sorts trees that have been loaded. Large nodes are split a level at a time, until there are enough
  // subtrees to keep every thread busy.
  static void sort(const std::vector<KdTree*>& trees, Team team) {
    std::vector<std::pair<KdTree*, Node>> pending;
    int64_t tiles = 0;
    for (KdTree* tree : trees) {
      if (!tree->is_valid()) continue;
      tree->boxes_.emplace(tree->tiles_, tree->dims());
      pending.push_back({tree, tree->root()});
      tiles += tree->tiles_;
    }
    const int64_t share = greater<int64_t>(kLeastSharedTiles, tiles / (4 * team.size()));
    while (!pending.empty()) {
      const auto is_shared = [&](Node node) { return team.size() > 1 && node.end - node.begin > share; };
      team.for_each(pending.size(), [&](int64_t task) {
        const auto [tree, node] = pending[task];
        Scratch scratch(node);
        is_shared(node) ? tree->split(node, scratch) : tree->sort_subtree(node, scratch, team);
      });
      for (const auto& [tree, node] : std::exchange(pending, {})) {
        if (is_shared(node)) pending.insert(pending.end(), {{tree, node.left()}, {tree, node.right()}});
      }
    }
    for (KdTree* tree : trees) {
      if (tree->is_valid()) tree->boxes_->merge_upwards();
    }
  }

 private:
  static constexpr int kLeastSharedTiles = 512;

  struct Scratch {
    explicit Scratch(Node node)
        : values(size_t(node.end - node.begin + 1) * kLanes), goes_left(node.end - node.begin) {}

    Buffer<T> values;
    Buffer<uint16_t> goes_left;
  };

  template <int kDims>
  void transpose() {
    const int dims = dims_of<kDims>(cloud_.dims);
    const T* __restrict from = cloud_.coordinates;
    T* __restrict to = columns_.data();
    for (size_t i = 0, count = size(); i < count; ++i) {
      for (int axis = 0; axis < dims; ++axis) to[axis * stride_ + i] = from[i * dims + axis];
    }
  }

  void fill_last_tile() {
    const auto fill = [&](auto* values) {
      std::fill(values + size(), values + tiles_ * kLanes, values[size() - 1]);
    };
    for (int axis = 0; axis < dims(); ++axis) fill(&columns_[axis * stride_]);
    fill(indices_.data());
  }

  void sort_subtree(Node node, Scratch& scratch, Team team) {
    if (node.end - node.begin > 4096) team.checkpoint();
    split(node, scratch);
    if (node.is_leaf()) return;
    sort_subtree(node.left(), scratch, team);
    sort_subtree(node.right(), scratch, team);
  }

  // Returns the node's widest axis, and records the box of a tile or of the root.
  int measure(Node node) {
    int widest = 0;
    T widest_width = 0;
    for (int axis = 0; axis < dims(); ++axis) {
      Lanes<T> low(kInfinity<T>), high(-kInfinity<T>);
      for (int tile = node.begin; tile < node.end; ++tile) {
        const auto block = Lanes<T>::load(column(axis) + tile * kLanes);
        low = lesser(low, block);
        high = greater(high, block);
      }
      const T from = least(low), to = greatest(high), width = to - from;
      if (node.is_leaf())
        boxes_->bound(0, node.begin, 2 * axis) = from, boxes_->bound(0, node.begin, 2 * axis + 1) = to;
      if (node.end - node.begin == tiles_) extremes_[2 * axis] = from, extremes_[2 * axis + 1] = to;
      widest = width > widest_width ? axis : widest;
      widest_width = greater(width, widest_width);
    }
    if (node.is_leaf()) boxes_->lowest(0, node.begin) = indices_[node.begin * kLanes];
    return widest;
  }

  void split(Node node, Scratch& scratch) {
    const int axis = measure(node);
    if (node.is_leaf()) return;
    const int first = node.begin * kLanes, count = lesser(node.end * kLanes, size()) - first;
    const int on_left = node.middle() * kLanes - first;
    const T* keys = column(axis) + first;
    const T pivot = kth_smallest(keys, count, on_left, scratch.values.data());
    int ties_on_left = on_left - rank_of(pivot, keys, count).below;
    for (int i = 0; i < count; i += kLanes) {
      const auto block = Lanes<T>::load(keys + i);
      unsigned left = bits(block < Lanes<T>(pivot));
      for (unsigned ties = bits(block == Lanes<T>(pivot)); ties_on_left && ties;
           --ties_on_left, ties &= ties - 1) {
        left |= ties & -ties;
      }
      scratch.goes_left[i / kLanes] = left & first_lanes(count - i);
    }
    for (int moved = 0; moved < dims(); ++moved) partition(&columns_[moved * stride_ + first], node, scratch);
    partition(&indices_[first], node, scratch);
    if (node.end == tiles_) fill_last_tile();
  }

  // Moves the values that go left to the front. They can be packed in place, because the writes never get
  // ahead of the reads. The others wait in the scratch buffer.
  template <typename Value>
  static void partition(Value* values, Node node, Scratch& scratch) {
    Value* const aside = reinterpret_cast<Value*>(scratch.values.data());
    Value *left = values, *right = aside;
    for (int tile = 0; tile < node.end - node.begin; ++tile) {
      const auto block = Lanes<Value>::load(values + tile * kLanes);
      const unsigned goes_left = scratch.goes_left[tile];
      left = pack(left, block, goes_left);
      right = pack(right, block, ~goes_left);
    }
    for (int i = 0; i < right - aside; i += kLanes) Lanes<Value>::load(aside + i).store(left + i);
  }

  Cloud<T> cloud_;
  bool is_valid_ = false;
  int tiles_;
  size_t stride_;  // a tile longer than needed, so that columns do not share cache sets
  Buffer<T> columns_;
  Buffer<Index> indices_;
  Buffer<T> extremes_;
  std::optional<BoxLayers<T>> boxes_;
};

}  // namespace flemme::FLEMME_ISA
