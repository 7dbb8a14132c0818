// The targets and their prices, in tiles under a tree of kLanes boxes a node.
#pragma once

#include "auction/cpu/levels.h"

namespace flemme::FLEMME_ISA {

template <typename Real, int kDims>
class PriceTree {
 public:
  using V = Lanes<Real>;

  PriceTree(const Points& targets, bool squared)
      : size_(targets.size), dims_(targets.dims), squared_(squared), tiles_(divide_up(size_, kLanes)) {
    coordinates_.resize(size_t(tiles_) * dims());
    prices_.resize(size_t(tiles_) * kLanes, kInfinity<Real>);
    for (int tile = 0; tile < tiles_; ++tile) {
      for (int axis = 0; axis < dims(); ++axis) {
        coordinates_[size_t(tile) * dims() + axis] =
            V::from_lanes([&](int lane) { return targets[lesser(tile * kLanes + lane, size_ - 1)][axis]; });
      }
    }
    for (int boxes = tiles_, span = 1; layers_.empty() || boxes > kTopNodes;
         boxes = divide_up(boxes, kLanes), span *= kLanes) {
      layers_.push_back({boxes, span, std::vector<V>(size_t(divide_up(boxes, kLanes)) * fields(), V(0))});
      measure(layers_.back());
    }
  }

  int tiles() const { return tiles_; }
  Real* prices() { return prices_.data(); }
  const Real* prices() const { return prices_.data(); }
  V tile_prices(int tile) const { return V::load(&prices_[size_t(tile) * kLanes]); }

  FLEMME_INLINE V tile_costs(const Real* bidder, int tile) const {
    return moving_cost<V>(squared_, dims(),
                          [&](int axis) { return coordinate(tile, axis) - V(bidder[axis]); });
  }

  // Sets each box's slope to cancel the mean gradient of the cost from holder(target), a bidder's
  // coordinates.
  template <typename Holder>
  void fit_slopes(Holder holder) {
    for (Layer& layer : layers_) {
      for (int box = 0; box < layer.boxes; ++box) {
        for (int axis = 0; axis < dims(); ++axis) field(layer, box, kSlope, axis) = 0;
      }
    }
    for (int tile = 0; tile < tiles_; ++tile) {
      const Real* from[kLanes];
      for (int lane = 0; lane < kLanes; ++lane) from[lane] = holder(lesser(tile * kLanes + lane, size_ - 1));
      const auto along = [&](int axis) {
        return coordinate(tile, axis) - V::from_lanes([&](int lane) { return from[lane][axis]; });
      };
      const V steepness = cost_steepness<Real>(squared_, moving_cost<V>(squared_, dims(), along));
      for (int axis = 0; axis < dims(); ++axis) {
        const V gradient = along(axis) * steepness;
        Real sum = 0;
        for (int lane = 0; lane < kLanes; ++lane) sum += gradient[lane];
        for (Layer& layer : layers_) {
          const int box = tile / layer.span;
          field(layer, box, kSlope, axis) -= sum / Real(kLanes * (end_tile(layer, box) - box * layer.span));
        }
      }
    }
    refresh_bases();
  }

  // Bases stay true as prices rise, but prune less and less.
  void refresh_bases() {
    for (Layer& layer : layers_) {
      for (int box = 0; box < layer.boxes; ++box) refresh_base(layer, box);
    }
  }

  // Calls scan(tile) for every tile that may hold a value below `limit`; `tighten` may lower it on the way.
  template <typename Scan, typename Tighten>
  FLEMME_INLINE void search(const Real* bidder, Real& limit, Scan scan, Tighten tighten) const {
    static constexpr int kFirstNodes[kTopNodes] = {0, 1, 2, 3, 4, 5, 6, 7};
    // Depth first between batches of kLanes nodes, but breadth first within one: its tests do not wait for
    // each other, and take no branch.
    struct Batch {
      int nodes[kLanes * kLanes + kLanes];
      int *next, *end;
    } opened[kMostLayers];
    const int top = int(layers_.size()) - 1;
    const int *nodes = kFirstNodes, *nodes_end = nodes + divide_up(layers_[top].boxes, kLanes);
    for (int layer = top;;) {
      Batch& batch = opened[layer];
      int* end = batch.next = batch.nodes;
      for (; nodes < nodes_end; ++nodes) {
        end = pack(end, Lanes<int>(*nodes * kLanes) + lane_numbers<int>(),
                   promising(bidder, layer, *nodes, limit));
      }
      batch.end = end;
      if (layer == 0) {
        for (const int* tile = batch.nodes; tile < end; ++tile) scan(*tile);
        layer = 1;
        if (top > 0) tighten();
      }
      while (layer <= top && opened[layer].next == opened[layer].end) ++layer;
      if (layer > top) return;
      nodes = opened[layer].next;
      nodes_end = opened[layer].next = lesser(opened[layer].next + kLanes, opened[layer].end);
      --layer;
    }
  }

 private:
  // Testing this many nodes takes no longer than waiting for a test of their parent.
  static constexpr int kTopNodes = 8;
  static constexpr int kMostLayers = 6;

  enum Field { kCentre, kHalfWidth, kSlope, kBase };

  struct Layer {
    int boxes;
    int span;               // tiles per box
    std::vector<V> fields;  // per node of kLanes boxes: centres, half widths, slopes, bases
  };

  FLEMME_INLINE int dims() const { return dims_of<kDims>(dims_); }
  FLEMME_INLINE int fields() const { return 3 * dims() + 1; }
  FLEMME_INLINE V coordinate(int tile, int axis) const { return coordinates_[size_t(tile) * dims() + axis]; }
  FLEMME_INLINE int end_tile(const Layer& layer, int box) const {
    return lesser((box + 1) * layer.span, tiles_);
  }

  FLEMME_INLINE Real& field(Layer& layer, unsigned box, Field which, int axis = 0) {
    return reinterpret_cast<Real*>(
        &layer.fields[size_t(box / kLanes) * fields() + which * dims() + axis])[box % kLanes];
  }

  void measure(Layer& layer) {
    for (int box = 0; box < layer.boxes; ++box) {
      for (int axis = 0; axis < dims(); ++axis) {
        V low(kInfinity<Real>), high(-kInfinity<Real>);
        for (int tile = box * layer.span; tile < end_tile(layer, box); ++tile) {
          low = lesser(low, coordinate(tile, axis));
          high = greater(high, coordinate(tile, axis));
        }
        const Real from = least(low), to = greatest(high), centre = (from + to) / 2;
        field(layer, box, kCentre, axis) = centre;
        field(layer, box, kHalfWidth, axis) = greater(to - centre, centre - from);
      }
    }
    for (int box = layer.boxes; box % kLanes; ++box) field(layer, box, kBase) = kInfinity<Real>;
  }

  FLEMME_INLINE void refresh_base(Layer& layer, int box) {
    V base(kInfinity<Real>);
    for (int tile = box * layer.span; tile < end_tile(layer, box); ++tile) {
      base = lesser(
          base, untilted_price(
                    tile_prices(tile), dims(),
                    [&](int axis) { return V(field(layer, box, kCentre, axis)) - coordinate(tile, axis); },
                    [&](int axis) { return V(field(layer, box, kSlope, axis)); }));
    }
    field(layer, box, kBase) = least(base);
  }

  FLEMME_INLINE unsigned promising(const Real* bidder, int layer, int node, Real limit) const {
    const V* at = &layers_[layer].fields[size_t(node) * fields()];
    const V bound = value_bound<Real>(
        squared_, dims(), at[kBase * dims()],
        [&](int axis) { return at[kCentre * dims() + axis] - V(bidder[axis]); },
        [&](int axis) { return at[kHalfWidth * dims() + axis]; },
        [&](int axis) { return at[kSlope * dims() + axis]; });
    return bits(bound < V(limit));
  }

  int size_, dims_;
  bool squared_;
  int tiles_;
  std::vector<V> coordinates_;
  std::vector<Real> prices_;  // infinite on padding
  std::vector<Layer> layers_;
};

}  // namespace flemme::FLEMME_ISA
