// A cloud in which each set of equal points is one heavier point. Scans repeat points by the thousand, and
// copies would tie in every bid and every exchange.
#pragma once

#include <string_view>
#include <unordered_map>

#include "auction/cpu/plan.h"
#include "cpu/kd_tree.h"

namespace flemme::FLEMME_ISA {

// Whether so many tiles of a sorted cloud hold only copies of one point that merging them saves time.
template <typename T>
bool has_heaps(const KdTree<T>& tree) {
  int heaped = 0;
  for (int tile = 0; tile < tree.size() / kLanes; ++tile) {
    unsigned same = first_lanes(kLanes);
    for (int axis = 0; axis < tree.dims(); ++axis) {
      const auto block = Lanes<T>::load(tree.column(axis) + tile * kLanes);
      same &= bits(block == Lanes<T>(block.first()));
    }
    heaped += same == first_lanes(kLanes);
  }
  return heaped > tree.tiles() / 64;
}

template <typename T>
class Distinct {
 public:
  Distinct(Cloud<T> cloud, Units units_per_copy, Team team)
      : dims_(cloud.dims), units_per_copy_(units_per_copy), next_copy_(cloud.size) {
    std::unordered_map<std::string_view, int> numbers(cloud.size);
    for (int i = cloud.size; i--;) {
      if (i % 65536 == 0) team.checkpoint();
      const std::string_view bytes(reinterpret_cast<const char*>(cloud[i]), dims_ * sizeof(T));
      const auto [found, is_new] = numbers.try_emplace(bytes, int(masses_.size()));
      if (is_new) {
        coordinates_.insert(coordinates_.end(), cloud[i], cloud[i + 1]);
        masses_.push_back(0), first_copy_.push_back(-1);
      }
      masses_[found->second] += units_per_copy;
      next_copy_[i] = std::exchange(first_copy_[found->second], i);
    }
  }

  Cloud<T> cloud() const { return {coordinates_.data(), int(masses_.size()), dims_}; }
  const Masses& masses() const { return masses_; }

  // Deals each point's shares out to its copies. `end` is the side of a share that this cloud is on.
  Plan among_copies(const Plan& plan, int Share::* end) const {
    std::vector<int> copy = first_copy_;
    Masses room(copy.size(), units_per_copy_);
    Plan dealt;
    for (Share share : plan) {
      const int point = share.*end;
      for (Units left = share.units; left; left -= share.units) {
        share.*end = copy[point], share.units = lesser(left, room[point]);
        dealt.push_back(share);
        if (!(room[point] -= share.units))
          copy[point] = next_copy_[copy[point]], room[point] = units_per_copy_;
      }
    }
    return dealt;
  }

 private:
  int dims_;
  Units units_per_copy_;
  std::vector<T> coordinates_;
  Masses masses_;
  std::vector<int> first_copy_, next_copy_;  // per distinct point, and per given point
};

}  // namespace flemme::FLEMME_ISA
