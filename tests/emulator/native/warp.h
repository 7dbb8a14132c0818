// A warp's state, and access to its registers in loops that the compiler vectorises.
#pragma once

#include <array>
#include <bit>
#include <type_traits>

#include "program.h"

#ifdef __AVX512F__
#include <immintrin.h>
#endif

#define EMULATOR_INLINE [[gnu::always_inline]] inline

namespace emulator {

class Machine;

// Lanes of one warp that are at the same instruction.
struct Group {
  int next;
  Mask lanes;
  bool is_waiting;
};

struct Warp {
  Row* banks[2];  // its registers, then the kernel's constants
  Ticks* ready;   // when each row's value arrives
  Machine* machine;
  int index;
  Mask live;
  int group_count;
  Group groups[kLanes];
  const Instruction* barrier;  // the one that it has reached, if any
  // When its last branch was resolved, and when its last instruction was issued.
  Ticks branch_time, time;
  // Since the last barrier: its use of its scheduler, and of the multiprocessor's one load and store unit.
  Ticks issue, memory_issue;

  Row* operator[](Operand operand) const { return banks[operand.is_constant] + operand.row; }
};

inline constexpr auto kLaneBits = [] {
  std::array<Mask, kLanes> bits{};
  for (int lane = 0; lane < kLanes; ++lane) bits[lane] = 1u << lane;
  return bits;
}();

EMULATOR_INLINE int first_lane(Mask lanes) { return std::countr_zero(lanes); }

template <typename Visit>
EMULATOR_INLINE void for_each_lane(Mask lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1) visit(first_lane(lanes));
}

template <typename Test>
EMULATOR_INLINE Mask lanes_where(Test test) {
#ifdef __AVX512F__
  // The compiler does not see that one instruction gathers the bits of sixteen lanes.
  Row passes;
  for (int lane = 0; lane < kLanes; ++lane) passes.lanes[lane] = test(lane);
  const __m512i low = _mm512_load_si512(passes.lanes), high = _mm512_load_si512(passes.lanes + 16);
  return Mask(_mm512_test_epi32_mask(high, high)) << 16 | _mm512_test_epi32_mask(low, low);
#else
  Mask lanes = 0;
  for (int lane = 0; lane < kLanes; ++lane) lanes |= kLaneBits[lane] & -Mask(test(lane));
  return lanes;
#endif
}

EMULATOR_INLINE Mask true_lanes(const Row* predicate) {
  return lanes_where([&](int lane) { return predicate->lanes[lane] & 1; });
}

template <typename T>
EMULATOR_INLINE T read(const Row* rows, int lane) {
  const uint32_t low = rows[0].lanes[lane];
  if constexpr (sizeof(T) == 8) {
    return std::bit_cast<T>(uint64_t(rows[1].lanes[lane]) << 32 | low);
  } else if constexpr (sizeof(T) == 4) {
    return std::bit_cast<T>(low);
  } else {
    return T(std::is_same_v<T, bool> ? low & 1 : low);
  }
}

EMULATOR_INLINE void write_row(Row& row, const Row& values, Mask active) {
  if (active == kAllLanes) {
    row = values;
    return;
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    const uint32_t taken = -uint32_t((active & kLaneBits[lane]) != 0);
    row.lanes[lane] = (values.lanes[lane] & taken) | (row.lanes[lane] & ~taken);
  }
}

// Sets the active lanes of a register to `value_of(lane)`, which is called for all lanes.
template <typename ValueOf>
EMULATOR_INLINE void write(const Warp& warp, Operand result, Mask active, ValueOf value_of) {
  using T = decltype(value_of(0));
  Row low, high;
  for (int lane = 0; lane < kLanes; ++lane) {
    const T value = value_of(lane);
    if constexpr (sizeof(T) == 8) {
      low.lanes[lane] = uint32_t(std::bit_cast<uint64_t>(value));
      high.lanes[lane] = uint32_t(std::bit_cast<uint64_t>(value) >> 32);
    } else if constexpr (sizeof(T) == 4) {
      low.lanes[lane] = std::bit_cast<uint32_t>(value);
    } else {
      low.lanes[lane] = uint32_t(value);
    }
  }
  Row* const rows = warp.banks[0] + result.row;
  write_row(rows[0], low, active);
  if constexpr (sizeof(T) < 8) {
    // Loads and conversions may have a wider register than their type, which they extend into.
    if (!result.is_wide) return;
    for (int lane = 0; lane < kLanes; ++lane) {
      high.lanes[lane] = std::is_signed_v<T> ? int32_t(low.lanes[lane]) >> 31 : 0;
    }
  }
  write_row(rows[1], high, active);
}

}  // namespace emulator
