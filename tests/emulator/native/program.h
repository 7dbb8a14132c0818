// A kernel's PTX, decoded into the form that the interpreter runs.
#pragma once

#include <cstdint>
#include <deque>
#include <stdexcept>
#include <string>
#include <vector>

namespace emulator {

inline constexpr int kLanes = 32;

using Mask = uint32_t;  // a bit for each lane of a warp
inline constexpr Mask kAllLanes = 0xffffffff;

// Modelled time. Every cost is a whole number of twentieths of a cycle.
using Ticks = int64_t;
inline constexpr int kTicksPerCycle = 20;
constexpr Ticks cycles(double count) { return Ticks(count * kTicksPerCycle + 0.5); }

// A register of one warp. A 64-bit register is two rows, with the low words first.
struct alignas(64) Row {
  uint32_t lanes[kLanes];
};

// What a kernel did wrong. The interpreter adds where it happened.
struct Fault {
  std::string what;
  int lane = 0;
};

struct Operand {
  uint16_t row = 0;
  bool is_constant = false;  // whether `row` counts in the kernel's constants or in the warp's registers
  bool is_wide = false;
};

// Nothing writes the first row of registers, so it is always ready. Nothing reads the two after it.
inline constexpr uint16_t kIdleRow = 0, kDiscardRow = 1, kFirstFreeRow = 3;

enum class Flow : uint8_t { kNext, kAtomic, kBranch, kIndexedBranch, kExit, kCollective, kBarrier };

struct Warp;
struct Instruction;

// Executes an instruction for the `active` lanes, and returns how long memory took to answer.
using Handler = Ticks (*)(Warp& warp, const Instruction& instruction, Mask active);

struct Instruction {
  static constexpr int kMostOperands = 6;

  Handler run = nullptr;
  Operand operands[kMostOperands];  // the results come first
  Operand guard;
  uint16_t awaited[kMostOperands] = {};  // the rows that it reads
  uint16_t latency = 0, issue = 0;       // in ticks
  Flow flow = Flow::kNext;
  uint8_t operand_count = 0, result_count = 0, awaited_count = 0;
  bool is_guarded = false, is_guard_negated = false;
  bool flushes_subnormals = false;
  bool is_volatile = false;
  bool is_cluster_barrier = false;
  // Added to an address; or a branch's target, an indexed branch's table, or a barrier's number.
  int32_t immediate = 0;
};

struct Extent {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t count() const { return uint64_t(x) * y * z; }
};

// Where a warp is in its launch.
struct Position {
  Extent grid, block;
  uint32_t cluster_size;  // in blocks, along x
  uint32_t block_index, first_thread;
  uint64_t local_memory, local_bytes;  // the block's frames, and the size of each
};

// A register such as %tid.x, which is filled when a warp starts.
struct SpecialRegister {
  uint16_t row;
  void (*fill)(Row* rows, const Position& position);
};

struct Span {
  uint32_t offset, bytes;
};

// Shared addresses start here, as on a card that keeps the first kilobyte for itself.
inline constexpr uint32_t kSharedOrigin = 1024;
inline constexpr size_t kMostParameterBytes = 4096;

struct Kernel {
  std::string symbol;
  std::vector<Instruction> code;
  std::vector<std::string> source_lines;  // of each instruction
  std::vector<std::string> barrier_lines;
  std::vector<std::vector<int>> branch_tables;
  std::vector<Row> constants;
  std::vector<SpecialRegister> special_registers;
  std::vector<Span> parameters;
  std::vector<Row> parameter_space{kMostParameterBytes / sizeof(Row)};
  struct Table {
    std::vector<Row> storage;
    size_t bytes;
  };
  std::deque<Table> tables;  // the module's constant arrays that it uses
  uint32_t rows = kFirstFreeRow, most_threads = 1024, static_shared = 0, local_bytes = 0;
};

}  // namespace emulator
