// Finds the k-th smallest of an array, counting from 0, by a quickselect on vectors.
#pragma once

#include <algorithm>

#include "cpu/lanes.h"

namespace flemme::FLEMME_ISA {

// Compares every key with every other, which suits a few keys. It reads kVectors whole vectors.
template <int kVectors, typename T>
FLEMME_INLINE T kth_by_ranking(const T* keys, int count, int k) {
  Lanes<T> mine[kVectors], answer(-kInfinity<T>);
  Integers<T> below[kVectors];
  for (int v = 0; v < kVectors; ++v) mine[v] = Lanes<T>::load(keys + v * kLanes), below[v] = 0;
  for (int i = 0; i < count; ++i) {
    for (int v = 0; v < kVectors; ++v) below[v] = below[v] - (Lanes<T>(keys[i]) < mine[v]);
  }
  for (int v = 0; v < kVectors; ++v) {
    const auto fits = (below[v] <= Integers<T>(k)) & (lane_numbers<T>() < Integers<T>(count - v * kLanes));
    answer = select(fits, greater(answer, mine[v]), answer);
  }
  return greatest(answer);
}

struct Rank {
  int below = 0, equal = 0;
};

template <typename T>
FLEMME_INLINE Rank rank_of(T value, const T* keys, int count) {
  Rank rank;
  for (int i = 0; i < count; i += kLanes) {
    const auto block = Lanes<T>::load(keys + i);
    rank.below += count_bits(bits(block < Lanes<T>(value)) & first_lanes(count - i));
    rank.equal += count_bits(bits(block == Lanes<T>(value)) & first_lanes(count - i));
  }
  return rank;
}

// `count` must exceed kLanes, and `keys` and `scratch` must both have room up to the next multiple of kLanes.
template <typename T>
T kth_smallest(const T* keys, int count, int k, T* scratch) {
  // Sampled pivots finish real inputs in a few rounds. Any other input goes to std::nth_element.
  for (int round = 0; count > 2 * kLanes; ++round) {
    if (round == 64) {
      std::nth_element(scratch, scratch + k, scratch + count);
      return scratch[k];
    }
    T sample[kLanes];
    for (int s = 0; s < kLanes; ++s) sample[s] = keys[int64_t(2 * s + 1) * count / (2 * kLanes)];
    // A pivot a little nearer the median than k is likely to leave k in the smaller part, which is kept.
    const int aim = int(float(k) / float(count) * (kLanes - 4)) + 2;
    const T pivot = kth_by_ranking<1>(sample, kLanes, aim);
    const Rank rank = rank_of(pivot, keys, count);
    const bool lower = k < rank.below;
    if (!lower && k < rank.below + rank.equal) return pivot;
    T* end = scratch;
    for (int i = 0; i < count; i += kLanes) {
      const auto block = Lanes<T>::load(keys + i);
      const unsigned kept = lower ? bits(block < Lanes<T>(pivot)) : bits(Lanes<T>(pivot) < block);
      end = pack(end, block, kept & first_lanes(count - i));
    }
    if (!lower) k -= rank.below + rank.equal;
    keys = scratch;
    count = int(end - scratch);
  }
  return count > kLanes ? kth_by_ranking<2>(keys, count, k) : kth_by_ranking<1>(keys, count, k);
}

}  // namespace flemme::FLEMME_ISA
