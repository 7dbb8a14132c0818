// Distances in a graph of short edges, by Dijkstra's search with a queue of buckets (Dial, 1969).
#pragma once

#include <numeric>
#include <vector>

#include "common/scalar.h"

namespace flemme::FLEMME_ISA {

class ShortestPaths {
 public:
  void clear(int nodes) {
    added_.clear();
    first_edge_.assign(size_t(nodes) + 2, 0);
    distance_.assign(nodes, kFarthest);
    for (std::vector<int>& bucket : buckets_) bucket.clear();
  }

  FLEMME_INLINE void add_edge(int from, int to, float length) {
    added_.push_back({from, {to, length}});
    ++first_edge_[from + 2];
  }

  void add_source(int node) { reach(node, 0); }

  // Returns true once is_last(node) holds for a node that it settles. Lengths are resolved to about 1/4.
  template <typename IsLast>
  bool search(IsLast is_last) {
    std::partial_sum(first_edge_.begin(), first_edge_.end(), first_edge_.begin());
    edges_.resize(added_.size());
    for (const auto& [from, edge] : added_) edges_[first_edge_[from + 1]++] = edge;
    std::vector<bool> settled(distance_.size());
    radius_ = 0;
    for (std::vector<int>& bucket : buckets_) {
      for (size_t next = 0; next < bucket.size(); ++next) {
        const int node = bucket[next];
        if (settled[node]) continue;
        settled[node] = true;
        radius_ = distance_[node];
        if (is_last(node)) return true;
        for (size_t e = first_edge_[node]; e < first_edge_[node + 1]; ++e)
          reach(edges_[e].to, radius_ + edges_[e].length);
      }
    }
    return false;
  }

  bool was_reached(int node) const { return distance_[node] <= radius_; }
  float radius() const { return radius_; }
  float distance(int node) const { return distance_[node]; }

 private:
  static constexpr int kBucketsPerUnit = 4;
  static constexpr float kFarthest = 1024;

  struct Edge {
    int to;
    float length;
  };

  FLEMME_INLINE void reach(int node, float distance) {
    if (!(distance < distance_[node])) return;
    distance_[node] = distance;
    buckets_[int(distance * kBucketsPerUnit)].push_back(node);
  }

  std::vector<std::pair<int, Edge>> added_;
  std::vector<Edge> edges_;
  std::vector<size_t> first_edge_;
  std::vector<float> distance_;
  std::vector<std::vector<int>> buckets_{size_t(kFarthest * kBucketsPerUnit)};
  float radius_ = 0;
};

}  // namespace flemme::FLEMME_ISA
