// The memory that kernels may touch, and the history of each word that shows races and unwritten reads.
#pragma once

#include <array>
#include <cstdlib>
#include <memory>
#include <vector>

#include "program.h"

namespace emulator {

enum class Space { kGeneric, kGlobal, kShared, kLocal, kConstant };
enum class Access { kRead, kWrite, kAtomic };

inline constexpr int kMostBlocksInCluster = 16;

// When the threads of the running block last synchronised. It ticks at each of these events. The blocks of a
// cluster take turns, each running to the cluster's next barrier.
struct Clock {
  uint32_t now = 0, launch_start = 0, cluster_start = 0, cluster_barrier = 0, turn_start = 0,
           block_barrier = 0;
  uint32_t warp_barrier[kLanes] = {};
  uint32_t lanes_met[kLanes][kLanes][kLanes] = {};  // by warp, lane and lane: in a barrier of part of a warp

  void start_launch() { launch_start = cluster_start = turn_start = ++now; }
  void start_cluster() { cluster_start = ++now; }
  void start_turn() { turn_start = ++now; }
  void synchronise_cluster() { cluster_barrier = ++now; }
  void synchronise_block() { block_barrier = ++now; }
  void synchronise_lanes(int warp, Mask lanes, Mask live);
};

// The accesses of one kind since they were last all ordered: when the latest was, and who made them.
struct Accesses {
  static constexpr int kManyWarps = -1, kManyBlocks = -2, kManyClusters = -3;

  uint32_t time;
  Mask lanes;
  int warp;
};

// What has happened to a word. Once a part of it is accessed alone, each byte has a history instead.
struct History {
  Accesses read, write, atomic;
  uint32_t bytes;  // one more than their index in the region's `byte_histories`, or zero
};

struct Region {
  uintptr_t begin = 0;
  uint32_t bytes = 0;
  Space space = Space::kGlobal;
  bool starts_written = true;
  // Where the cache takes it to be, so that modelled times do not change with the host's allocator.
  uint64_t address_on_card = 0;
  std::unique_ptr<History[], decltype(&free)> histories{nullptr, free};
  std::vector<std::array<History, 4>> byte_histories = {};

  bool holds(uintptr_t address) const { return address - begin < bytes; }
};

// One instruction's access to one region.
struct WarpAccess {
  Access kind;
  int warp;
  Mask lanes;
  const uint32_t* offsets;  // of each lane
  uint32_t bytes;
  bool needs_value;
  bool is_uniform = false;  // whether all lanes have one offset
};

// Adds the access to the region's history. Throws a Fault if it races, or reads what nothing wrote.
void record(Region& region, const WarpAccess& access, const Clock& clock);

// Throws a Fault such as "a read of 4 bytes at 256 of shared memory is out of bounds".
[[noreturn]] void refuse(Access kind, uint32_t bytes, const Region* region, uintptr_t address, int lane,
                         const char* problem);

class Memory {
 public:
  static constexpr size_t kMostSharedBytes = 227 * 1024;
  // As a float this is NaN, and as an index it is far out of bounds.
  static constexpr uint32_t kPoison = 0x7ffa7ffa;

  void declare(uintptr_t address, size_t bytes, bool is_written);
  void forget_all();

  // Sets up the memory that belongs to a launch: parameters, constant tables, local frames and shared memory.
  void start_launch(const Kernel& kernel, uint32_t threads, uint32_t shared_bytes, int cluster_size);
  // Chooses whose shared memory and local frames the next accesses see.
  void enter_block(int rank_in_cluster) { rank_ = rank_in_cluster; }
  void poison_shared();

  Region& shared() { return shared_[rank_]; }
  uintptr_t shared_window() const { return shared_[rank_].begin - kSharedOrigin; }
  uintptr_t local_frames() const { return uintptr_t(local_storage_.data()) + rank_ * local_bytes_of_block_; }

  Region* find(uintptr_t address) {
    if (shared().holds(address)) return &shared();
    for (auto* regions : {&of_launch_, &global_}) {
      for (Region& region : *regions) {
        if (region.holds(address)) return &region;
      }
    }
    return nullptr;
  }

 private:
  std::vector<Region> global_, of_launch_;
  std::array<Region, kMostBlocksInCluster> shared_;
  std::vector<Row> shared_storage_{kMostBlocksInCluster * kMostSharedBytes / sizeof(Row)}, local_storage_;
  uint32_t local_bytes_of_block_ = 0;
  int rank_ = 0;
};

}  // namespace emulator
