// A GPU on the host: a fibre per thread, run in a seeded random order, one block at a time.
//
// It checks logic, indexing and synchronisation. It says nothing of speed, or of what nvcc makes of the code.
// A fault ends the launch with a std::runtime_error. One call may be in progress at a time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace flemme::emulator {

// These two are shared with tests/emulator.py.
struct Settings {
  int64_t seed = 0;
  int64_t shared_limit = 227 * 1024, multiprocessors = 132;  // an H100
  int64_t error = 0;                                         // what the runtime's calls return
};

struct Counters {
  int64_t launches = 0;
  int64_t distances = 0, boxes = 0;  // tests, by every lane of every block
  // Of each launch's busiest block, summed over the launches.
  int64_t busiest_steps = 0, busiest_tests = 0;
};

extern Settings settings;
extern Counters counters;

struct Launch {
  const void* kernel;
  void (*run)(const void* call);
  const void* call;
  size_t call_bytes;
  unsigned blocks, threads;
  size_t shared;
};

enum class Collective { kSync, kBallot, kShuffle, kMin };

// For the host.
void run_grid(const Launch& launch);
void allow_shared(const void* kernel, int bytes);
void set_bytes(void* address, int byte, size_t count);

// For a thread of a kernel.
unsigned thread_index();
unsigned block_index();
unsigned block_size();
char* shared_bytes();
void block_barrier(int line);
uint64_t warp_collective(Collective kind, unsigned mask, uint64_t value, int source);
void before_atomic(void* address, size_t bytes);
void count_step();
void count_distances(int count);
void count_boxes(int count);

}  // namespace flemme::emulator
