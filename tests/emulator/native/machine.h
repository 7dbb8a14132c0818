// The emulated card: it runs a launch one cluster at a time, a cluster's blocks in turns, and a block one
// warp at a time. In an ordinary launch each block is a cluster of its own.
#pragma once

#include <random>

#include "costs.h"
#include "memory.h"
#include "warp.h"

namespace emulator {

struct Settings {
  // Orders blocks, warps and the lanes of an atomic. Any seed but 0 also lets divergent lanes run in any
  // order and lets other warps in after an atomic, which the cycle model does not expect.
  uint32_t seed = 0;
  int architecture = 90, shared_limit = 227 * 1024, multiprocessors = 132;
  int error = 0;       // what every call of the runtime returns, unless it is zero
  bool checks = true;  // whether to look for races and unwritten reads
};

// In cycles. Between two barriers a block takes at least the larger, and at most the sum, of its slowest
// warp's latency and its busiest unit's issue time.
struct BlockTime {
  double lower = 0, latency = 0, issue = 0;
  double memory_issue = 0;  // the load and store unit's share, which `issue` is never below

  double upper() const { return latency + issue; }
};

// The time that a block spent on its way to one barrier.
struct BarrierTime {
  std::string line;
  int64_t visits = 0;
  BlockTime time = {};
};

struct LaunchRecord {
  std::string symbol;  // empty for a memset
  uint32_t threads = 0, shared = 0;
  int64_t instructions = 0;
  std::vector<BlockTime> blocks = {};
  std::vector<BarrierTime> barriers = {};  // of the slowest block
};

class Machine {
 public:
  Settings settings;
  Memory memory;
  Clock clock;
  std::mt19937 random;
  std::vector<LaunchRecord> launches;
  L1Cache* cache = nullptr;                   // of the running block's multiprocessor
  int barrier_votes = 0, barrier_voters = 0;  // at the barrier that is being released

  // `arguments` holds the address of each. Throws if the kernel does anything wrong.
  void launch(Kernel& kernel, Extent grid, Extent block, int cluster_size, uint32_t dynamic_shared,
              void** arguments);
  void set_bytes(void* address, int byte, size_t count);
  void forget_memory();

  const Kernel& kernel() const { return *kernel_; }

 private:
  struct Block {
    uint32_t index = 0;
    std::vector<Warp> warps;
    std::vector<Row> registers;
    std::vector<Ticks> ready;
    L1Cache* cache = nullptr;
    // Of its present turn.
    std::vector<std::pair<int, BlockTime>> intervals;  // each with the number of the barrier that ends it
    const Instruction* stop = nullptr;                 // the cluster's barrier at which it waits, if any
  };

  void prepare_warps(Block& block, uint32_t threads);
  void start_block(Block& block, Position position);
  void run_cluster();
  void take_turn(Block& block);
  const Instruction* run_to_barrier(Block& block);
  BlockTime time_of_interval(const Block& block);
  void account_for_turns();
  void release(Block& block, const Instruction& barrier);

  const Kernel* kernel_ = nullptr;
  Block blocks_[kMostBlocksInCluster];
  std::vector<Block*> cluster_;
  std::vector<L1Cache> caches_;
  std::vector<Warp*> runnable_;
  Ticks now_ = 0;
  std::vector<BarrierTime> barrier_times_;  // the last one is for the kernel's end
};

// The one that the stand-in runtime drives.
Machine& machine();

// Runs a warp until it reaches a barrier or ends, or returns false if it gives way to another warp before
// that.
bool run_warp(Warp& warp);

// A fault of a warp, with the instruction at which it happened.
struct LocatedFault {
  Fault fault;
  int warp, instruction;
};

}  // namespace emulator
