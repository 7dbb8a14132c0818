#include "machine.h"

#include <cstring>
#include <numeric>

#include "module.h"

namespace emulator {
namespace {

// Blocks this large are taken to have a multiprocessor, and so a cold cache, to themselves.
constexpr size_t kWarpsOfLoneBlock = 16;

void add(BlockTime& total, const BlockTime& part) {
  total.lower += part.lower;
  total.latency += part.latency;
  total.issue += part.issue;
  total.memory_issue += part.memory_issue;
}

}  // namespace

Machine& machine() {
  static Machine instance;
  return instance;
}

void Machine::launch(Kernel& kernel, Extent grid, Extent block, int cluster_size, uint32_t dynamic_shared,
                     void** arguments) {
  kernel_ = &kernel;
  for (const Span& parameter : kernel.parameters) {
    memcpy(reinterpret_cast<char*>(kernel.parameter_space.data()) + parameter.offset, *arguments++,
           parameter.bytes);
  }
  const uint32_t threads = block.count(), shared = kernel.static_shared + dynamic_shared;
  memory.start_launch(kernel, threads, shared, cluster_size);
  clock.start_launch();
  cluster_.clear();
  for (int rank = 0; rank < cluster_size; ++rank)
    prepare_warps(*cluster_.emplace_back(&blocks_[rank]), threads);
  caches_.resize(std::min<size_t>(settings.multiprocessors, grid.count()));
  for (L1Cache& each : caches_) each.reset(shared);

  LaunchRecord& record = launches.emplace_back(LaunchRecord{kernel.symbol, threads, shared});
  record.blocks.resize(grid.count());
  std::vector<uint32_t> order(grid.count() / cluster_size);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  double slowest = 0;
  for (uint32_t cluster : order) {
    clock.start_cluster();
    for (int rank = 0; rank < cluster_size; ++rank) {
      memory.enter_block(rank);
      start_block(blocks_[rank], {grid, block, uint32_t(cluster_size), cluster * cluster_size + rank, 0,
                                  memory.local_frames(), kernel.local_bytes});
    }
    run_cluster();
    BlockTime time;
    for (const BarrierTime& barrier : barrier_times_) add(time, barrier.time);
    std::fill_n(&record.blocks[cluster * cluster_size], cluster_size, time);
    if (time.upper() > slowest) slowest = time.upper(), record.barriers = barrier_times_;
  }
  for (size_t i = 0; i < kernel.barrier_lines.size(); ++i) record.barriers[i].line = kernel.barrier_lines[i];
  record.barriers.back().line = "the end";
  std::erase_if(record.barriers, [](const BarrierTime& barrier) { return !barrier.visits; });
}

void Machine::set_bytes(void* address, int byte, size_t count) {
  launches.emplace_back();
  if (!count) return;
  Region* const region = memory.find(uintptr_t(address));
  if (!region || !region->holds(uintptr_t(address) + count - 1)) {
    throw std::runtime_error("a memset of " + std::to_string(count) + " bytes is out of bounds");
  }
  clock.start_launch();
  const uint32_t offset = uintptr_t(address) - region->begin;
  if (settings.checks) record(*region, {Access::kWrite, 0, 1, &offset, uint32_t(count), false}, clock);
  memset(address, byte, count);
}

void Machine::forget_memory() {
  memory.forget_all();
  clock = {};
}

void Machine::prepare_warps(Block& block, uint32_t threads) {
  block.warps.resize((threads + kLanes - 1) / kLanes);
  const size_t rows = block.warps.size() * kernel_->rows;
  if (block.registers.size() < rows) block.registers.resize(rows), block.ready.resize(rows);
  for (size_t index = 0; index < block.warps.size(); ++index) {
    Warp& warp = block.warps[index];
    warp.banks[0] = &block.registers[index * kernel_->rows];
    warp.banks[1] = const_cast<Row*>(kernel_->constants.data());
    warp.ready = &block.ready[index * kernel_->rows];
    warp.machine = this;
    warp.index = index;
  }
}

void Machine::start_block(Block& block, Position position) {
  block.index = position.block_index;
  block.cache = &caches_[block.index % caches_.size()];
  if (block.warps.size() >= kWarpsOfLoneBlock) block.cache->clear();
  // Without the checks nothing would report what the poison shows, and most blocks may return at once.
  if (settings.checks) memory.poison_shared();
  // Skipping ahead makes every result of the last block ready, so that nothing needs clearing.
  now_ += cycles(1e6);
  for (Warp& warp : block.warps) {
    position.first_thread = warp.index * kLanes;
    warp.live =
        kAllLanes >> (kLanes - std::min<uint64_t>(kLanes, position.block.count() - position.first_thread));
    warp.group_count = 1;
    warp.groups[0] = {0, warp.live, false};
    for (const SpecialRegister& special : kernel_->special_registers) {
      special.fill(warp.banks[0] + special.row, position);
    }
  }
}

void Machine::run_cluster() {
  barrier_times_.assign(kernel_->barrier_lines.size() + 1, {});
  for (;;) {
    std::shuffle(cluster_.begin(), cluster_.end(), random);
    const Ticks start = now_;
    Ticks end = start;
    const Instruction* barrier = nullptr;
    for (Block* block : cluster_) {
      now_ = start;
      take_turn(*block);
      end = std::max(end, now_);
      if (barrier && block->stop && block->stop != barrier) {
        throw std::runtime_error("the blocks of a cluster meet in different barriers, at " +
                                 kernel_->barrier_lines[barrier->immediate] + " and " +
                                 kernel_->barrier_lines[block->stop->immediate]);
      }
      if (block->stop) barrier = block->stop;
    }
    account_for_turns();
    now_ = end + kClusterBarrier;
    if (!barrier) return;
    const double wait = double(kClusterBarrier) / kTicksPerCycle;
    add(barrier_times_[barrier->immediate].time, {wait, wait});
    clock.synchronise_cluster();
    // The caches are not coherent, so a block sees the others' writes only by forgetting what it has read.
    for (Block* block : cluster_) block->cache->clear();
  }
}

// Runs a block to the cluster's next barrier, or to its end.
void Machine::take_turn(Block& block) {
  clock.start_turn();
  memory.enter_block(&block - blocks_);
  cache = block.cache;
  block.intervals.clear();
  try {
    for (;;) {
      block.stop = run_to_barrier(block);
      block.intervals.emplace_back(block.stop ? block.stop->immediate : barrier_times_.size() - 1,
                                   time_of_interval(block));
      if (!block.stop || block.stop->is_cluster_barrier) return;
      release(block, *block.stop);
    }
  } catch (const LocatedFault& located) {
    throw std::runtime_error(located.fault.what + " (" + kernel_->source_lines[located.instruction] +
                             ", block " + std::to_string(block.index) + ", thread " +
                             std::to_string(located.warp * kLanes + located.fault.lane) + " of " +
                             demangled(kernel_->symbol) + ")");
  }
}

// A cluster is as slow as its slowest block, between each two of its barriers.
void Machine::account_for_turns() {
  const auto upper = [](const Block* block) {
    double sum = 0;
    for (const auto& [barrier, time] : block->intervals) sum += time.upper();
    return sum;
  };
  for (const auto& [barrier, time] : std::ranges::max(cluster_, {}, upper)->intervals) {
    ++barrier_times_[barrier].visits;
    add(barrier_times_[barrier].time, time);
  }
}

// Returns null if all warps have ended. As on a card, a barrier does not wait for those that have.
const Instruction* Machine::run_to_barrier(Block& block) {
  runnable_.clear();
  for (Warp& warp : block.warps) {
    warp.barrier = nullptr;
    warp.branch_time = warp.time = now_;
    warp.issue = warp.memory_issue = 0;
    if (warp.live) runnable_.push_back(&warp);
  }
  const Instruction* barrier = nullptr;
  while (!runnable_.empty()) {
    std::swap(runnable_[random() % runnable_.size()], runnable_.back());
    Warp& warp = *runnable_.back();
    if (!run_warp(warp)) continue;
    runnable_.pop_back();
    if (!warp.barrier) continue;
    if (barrier && barrier != warp.barrier) {
      const std::string& other = kernel_->barrier_lines[barrier->immediate];
      throw LocatedFault{{"the warps of a block meet in different barriers, one at " + other},
                         warp.index,
                         int(warp.barrier - kernel_->code.data())};
    }
    barrier = warp.barrier;
  }
  return barrier;
}

BlockTime Machine::time_of_interval(const Block& block) {
  Ticks latency = 0, memory_issue = 0, schedulers[kSchedulers] = {};
  for (const Warp& warp : block.warps) {
    latency = std::max(latency, warp.time - now_);
    schedulers[warp.index % kSchedulers] += warp.issue;
    memory_issue += warp.memory_issue;
  }
  const Ticks issue = std::max(memory_issue, *std::max_element(schedulers, schedulers + kSchedulers));
  const Ticks lower = std::max(latency, issue) + kBarrier;
  now_ += lower;
  const auto in_cycles = [](Ticks ticks) { return double(ticks) / kTicksPerCycle; };
  return {in_cycles(lower), in_cycles(latency + kBarrier), in_cycles(issue), in_cycles(memory_issue)};
}

void Machine::release(Block& block, const Instruction& barrier) {
  clock.synchronise_block();
  if (!barrier.result_count) return;
  barrier_votes = barrier_voters = 0;
  for (const Warp& warp : block.warps) {
    barrier_votes += std::popcount(warp.live & true_lanes(warp[barrier.operands[barrier.operand_count - 1]]));
    barrier_voters += std::popcount(warp.live);
  }
  for (Warp& warp : block.warps) barrier.run(warp, barrier, warp.live);
}

}  // namespace emulator
