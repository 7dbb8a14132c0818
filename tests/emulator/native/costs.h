// The cycle model's constants, for an H100. Only a measurement on a card may change them.
#pragma once

#include <algorithm>

#include "program.h"

namespace emulator {

inline constexpr int kSchedulers = 4;

inline constexpr Ticks kBranchTaken = cycles(10), kBranchNotTaken = cycles(5), kBarrier = cycles(30);
inline constexpr Ticks kClusterBarrier = cycles(200);  // on top of kBarrier
inline constexpr Ticks kSharedLatency = cycles(25), kGenericSharedLatency = cycles(32);
inline constexpr Ticks kL1Latency = cycles(35), kL2Latency = cycles(270);
inline constexpr Ticks kSharedAtomic = cycles(50), kGenericSharedAtomic = cycles(150),
                       kGlobalAtomic = cycles(300);
// The load and store unit serves one cache line, one access to shared memory or one shuffle at a time.
inline constexpr Ticks kMemoryIssue = cycles(1);

// In cycles: until the result can be used, not counting memory; and until the scheduler is free again.
struct Cost {
  double latency, issue;
};

// `parts` is an opcode, split at its dots. What ptxas folds into its neighbours costs little or nothing.
Cost cost_of(const std::vector<std::string>& parts);

// One multiprocessor's L1 cache, direct-mapped. It has what shared memory leaves of 256 KB.
class L1Cache {
 public:
  static constexpr int kLineBytes = 128;

  void reset(size_t shared_bytes) {
    size_t shared_kilobytes = 228;
    for (size_t choice : {196, 164, 132, 100, 64, 32}) {
      if (choice * 1024 >= shared_bytes + kSharedOrigin) shared_kilobytes = choice;
    }
    lines_.assign((256 - shared_kilobytes) * 1024 / kLineBytes, 0);
  }

  void clear() { std::fill(lines_.begin(), lines_.end(), 0); }

  // Only loads bring a line in.
  Ticks latency(uint64_t line, bool is_load) {
    uint64_t& held = lines_[(line * 0x9e3779b97f4a7c15 >> 32) * lines_.size() >> 32];
    const Ticks latency = held == line ? kL1Latency : kL2Latency;
    if (is_load) held = line;
    return latency;
  }

 private:
  std::vector<uint64_t> lines_;
};

}  // namespace emulator
