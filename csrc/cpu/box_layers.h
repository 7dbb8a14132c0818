// A tree of bounding boxes. Layer 0 has a box for each tile, and each higher box encloses a node: kLanes
// boxes of the layer below, which one vector can test at once.
#pragma once

#include <algorithm>
#include <vector>

#include "common/clouds.h"
#include "cpu/lanes.h"

namespace flemme::FLEMME_ISA {

template <typename T>
class BoxLayers {
 public:
  using Index = IntegerLike<T>;

  struct Layer {
    int boxes;
    std::vector<Lanes<T>> bounds;  // for each node, the low and the high edge on each axis
    std::vector<Index> lowest;     // for each box, the lowest index of a point in it
  };

  BoxLayers(int tiles, int dims) : dims_(dims) {
    for (int boxes = tiles; layers_.empty() || boxes > 1; boxes = divide_up(boxes, kLanes)) {
      layers_.push_back({boxes,
                         std::vector<Lanes<T>>(size_t(divide_up(boxes, kLanes)) * 2 * dims, Lanes<T>(0)),
                         std::vector<Index>(boxes)});
    }
  }

  int top() const { return int(layers_.size()) - 1; }
  const Layer& operator[](int layer) const { return layers_[layer]; }

  // The boxes of a node's children, a lane each, as one vector for each edge.
  template <int kDims>
  FLEMME_INLINE const Lanes<T>* children(int layer, unsigned node) const {
    return &layers_[layer].bounds[size_t(node) * 2 * dims_of<kDims>(dims_)];
  }

  // `edge` is 2 * axis for the low side, and one more for the high.
  T& bound(int layer, unsigned box, int edge) {
    return reinterpret_cast<T*>(
        &layers_[layer].bounds[size_t(box / kLanes) * 2 * dims_ + edge])[box % kLanes];
  }
  Index& lowest(int layer, int box) { return layers_[layer].lowest[box]; }

  // Derives the upper layers from the tiles' boxes.
  void merge_upwards() {
    for (int layer = 0; layer < top(); ++layer) {
      const Layer& below = layers_[layer];
      for (int node = 0; node < layers_[layer + 1].boxes; ++node) {
        const int children = lesser(kLanes, below.boxes - node * kLanes);
        for (int edge = 0; edge < 2 * dims_; ++edge) {
          const Lanes<T> all = below.bounds[size_t(node) * 2 * dims_ + edge];
          const Lanes<T> used = select(lane_numbers<T>() < Integers<T>(children), all, Lanes<T>(all.first()));
          bound(layer + 1, node, edge) = edge % 2 ? greatest(used) : least(used);
        }
        const Index* first = &below.lowest[node * kLanes];
        lowest(layer + 1, node) = *std::min_element(first, first + children);
      }
    }
  }

 private:
  int dims_;
  std::vector<Layer> layers_;
};

}  // namespace flemme::FLEMME_ISA
