#include "emulator/machine.h"

#include <cstring>
#include <deque>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>

#include "emulator/accesses.h"
#include "emulator/fibres.h"

// The linker's marks for this module, which holds the kernels' constants.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], _end[];

namespace flemme::emulator {

Settings settings;
Counters counters;
Memory memory;

namespace {

constexpr unsigned kWarp = 32, kMostThreads = 1024;
constexpr size_t kDefaultShared = 48 * 1024;

struct Thread {
  Fibre fibre;
  unsigned index;
  // Its part in the collective that it waits in.
  Collective kind;
  unsigned mask;
  int source;
  uint64_t value, result;
};

struct Warp {
  unsigned waiting = 0;
  uint32_t barrier = 0;
};

struct Block {
  unsigned index = 0, live = 0;
  std::vector<unsigned> runnable, at_barrier;
  int barrier_line = 0;
  Warp warps[kMostThreads / kWarp];
  int64_t steps = 0, tests = 0;
};

std::deque<Thread> pool;
Thread* threads[kMostThreads];
Thread* current = nullptr;
Block block;
Launch launch;
Moment moment{1, 1, 1, 0, 0, 0};
std::minstd_rand random_order;
std::map<const void*, size_t> allowed_shared;
std::unique_ptr<char, void (*)(void*)> shared{nullptr, free};
std::string fault;

[[noreturn]] void fail(const std::string& what) {
  fault =
      what + " (block " + std::to_string(block.index) + ", thread " + std::to_string(current->index) + ")";
  Fibre::leave();
}

Thread& pick_runnable() {
  std::swap(block.runnable[uint64_t(random_order()) * block.runnable.size() >> 31], block.runnable.back());
  current = threads[block.runnable.back()];
  block.runnable.pop_back();
  return *current;
}

// Returns once the current thread has been made runnable and is picked.
void wait() {
  if (block.runnable.empty()) fail("deadlock: every thread waits for one that will not come");
  Thread& self = *current;
  self.fibre.switch_to(pick_runnable().fibre);
}

// As on a GPU, a barrier does not wait for threads that have returned.
void release_barrier_if_full() {
  if (block.at_barrier.size() < block.live) return;
  block.runnable.swap(block.at_barrier);
  moment.block_barrier = ++moment.now;
}

void thread_body() {
  launch.run(launch.call);
  if (--block.live == 0) Fibre::leave();
  release_barrier_if_full();
  wait();
}

void complete_collective(Thread** lanes, unsigned mask, Collective kind) {
  unsigned votes = 0;
  int least = INT32_MAX;
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    const int lane = __builtin_ctz(rest);
    if (lanes[lane]->kind != kind || lanes[lane]->mask != mask)
      fail("the lanes of a warp meet in different collectives");
    votes |= unsigned(lanes[lane]->value != 0) << lane;
    least = std::min(least, int(lanes[lane]->value));
  }
  for (unsigned rest = mask; rest; rest &= rest - 1) {
    Thread& lane = *lanes[__builtin_ctz(rest)];
    if (kind == Collective::kShuffle && !(mask >> lane.source & 1))
      fail("a shuffle reads a lane outside its mask");
    lane.result = kind == Collective::kShuffle  ? lanes[lane.source]->value
                  : kind == Collective::kBallot ? votes
                                                : least;
    block.runnable.push_back(lane.index);
  }
}

void run_block(unsigned index) {
  block = Block{};
  block.index = index, block.live = launch.threads;
  moment.block_start = ++moment.now;
  memset(shared.get(), 0xff, launch.shared);
  memory.declare(shared.get(), launch.shared, false);
  for (unsigned t = 0; t < launch.threads; ++t) {
    threads[t]->fibre.restart(thread_body);
    block.runnable.push_back(t);
  }
  pick_runnable().fibre.run();
  current = nullptr;
  memory.forget(shared.get());
  if (!fault.empty()) throw std::runtime_error(std::exchange(fault, {}));
}

}  // namespace

void run_grid(const Launch& given) {
  const size_t shared_limit =
      allowed_shared.count(given.kernel) ? allowed_shared[given.kernel] : kDefaultShared;
  if (!given.blocks || given.blocks > INT32_MAX || !given.threads || given.threads > kMostThreads ||
      given.shared > std::min<size_t>(shared_limit, settings.shared_limit)) {
    throw std::runtime_error("a launch outside the device's limits");
  }
  launch = given;
  shared.reset(static_cast<char*>(malloc(launch.shared + 1)));
  for (unsigned t = pool.size(); t < launch.threads; ++t) (threads[t] = &pool.emplace_back())->index = t;
  random_order.seed(settings.seed + 1);
  std::vector<unsigned> order(launch.blocks);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random_order);

  ++counters.launches;
  moment.launch_start = ++moment.now;
  std::pair<int64_t, int64_t> busiest;
  const auto cycles = [](std::pair<int64_t, int64_t> work) { return 600 * work.first + work.second / 10; };
  for (unsigned index : order) {
    run_block(index);
    if (cycles({block.steps, block.tests}) > cycles(busiest)) busiest = {block.steps, block.tests};
  }
  counters.busiest_steps += busiest.first, counters.busiest_tests += busiest.second;
}

void allow_shared(const void* kernel, int bytes) { allowed_shared[kernel] = bytes; }

void set_bytes(void* address, int byte, size_t count) {
  ++counters.launches;
  moment.launch_start = moment.block_start = ++moment.now;
  if (const char* problem = memory.check(address, count, Access::kWrite, moment))
    throw std::runtime_error(problem);
  memset(address, byte, count);
}

unsigned thread_index() { return current->index; }
unsigned block_index() { return block.index; }
unsigned block_size() { return launch.threads; }
char* shared_bytes() { return shared.get(); }

void block_barrier(int line) {
  if (!block.at_barrier.empty() && line != block.barrier_line)
    fail("the threads of a block meet in different barriers");
  block.barrier_line = line;
  block.at_barrier.push_back(current->index);
  release_barrier_if_full();
  wait();
}

uint64_t warp_collective(Collective kind, unsigned mask, uint64_t value, int source) {
  Thread& self = *current;
  const unsigned lane = self.index % kWarp;
  if (!(mask >> lane & 1)) fail("a lane is missing from its own mask");
  self.kind = kind, self.mask = mask, self.value = value, self.source = source;
  Warp& warp = block.warps[self.index / kWarp];
  warp.waiting |= 1u << lane;
  if ((warp.waiting & mask) == mask) {
    warp.waiting &= ~mask;
    complete_collective(&threads[self.index - lane], mask, kind);
    // Shuffles and votes promise nothing about memory.
    if (kind == Collective::kSync && mask == 0xffffffff) warp.barrier = ++moment.now;
  }
  wait();
  return self.result;
}

void before_access(const void* address, size_t bytes, size_t alignment, Access access) {
  if (!current || current->fibre.owns(address)) return;
  const bool is_constant =
      uintptr_t(address) - uintptr_t(launch.call) < launch.call_bytes ||
      uintptr_t(address) - uintptr_t(__ehdr_start) < uintptr_t(_end) - uintptr_t(__ehdr_start);
  if (is_constant && access == Access::kRead) return;
  moment.thread = current->index;
  moment.warp_barrier = block.warps[current->index / kWarp].barrier;
  const char* const problem =
      uintptr_t(address) & (alignment - 1) ? "misaligned" : memory.check(address, bytes, access, moment);
  if (!problem) return;
  const size_t offset = uintptr_t(address) - uintptr_t(shared.get());
  fail(std::string(access == Access::kRead ? "a read" : "a write") + " of " + std::to_string(bytes) +
       " bytes " +
       (offset <= launch.shared ? "at " + std::to_string(offset) + " of shared memory" : "of global memory") +
       " is " + problem);
}

void before_atomic(void* address, size_t bytes) {
  block.runnable.push_back(current->index);
  wait();
  before_access(address, bytes, bytes, Access::kAtomic);
}

void count_step() { block.steps += current->index == 0; }
void count_distances(int count) { block.tests += count, counters.distances += count; }
void count_boxes(int count) { block.tests += count, counters.boxes += count; }

}  // namespace flemme::emulator
